"""Opening JupyterLab on the course, or on a user's model."""

import hashlib
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat

from workbench.bundled import NOTEBOOKS
from workbench.cli.notebook import notebook
from workbench.errors import WorkbenchError
from workbench.files import replacing
from workbench.io.load import load
from workbench.runtime.rollout import Rollout, inputs_of
from workbench.runtime.session import CPU

#: JupyterLab would otherwise ask the internet for news, updates and extensions.
_OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def copy_course(folder: Path) -> Path:
    """Copy the notebooks that are not there yet to a folder, and return the tour's path."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WorkbenchError(f"Cannot make {folder}: {error.strerror}. Use --folder.") from error
    for source in (*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("*.md")):
        if not (folder / source.name).exists():
            with replacing(folder / source.name) as draft:
                shutil.copyfile(source, draft)
    return folder / min(NOTEBOOKS.glob("*.ipynb")).name


def notebook_for(folder: Path, model: Path, arguments: dict[str, Any]) -> Path:
    """Return a notebook, beside the course, on a model and its data. An earlier one is kept."""
    file = load(model)
    arguments = {"model": str(file.folder or file.path), **arguments}
    copy_course(folder)
    path = folder / f"{file.name}-{hashlib.sha256(repr(arguments).encode()).hexdigest()[:6]}.ipynb"
    if not path.exists():
        inputs = Rollout.of(file, {}, CPU).wanted(inputs_of(file.normalized))
        needed = [each for each in inputs if not each.optional]
        with replacing(path) as draft:
            nbformat.write(notebook(file.name, needed, arguments, file.suffix), draft)
    return path


def launch(path: Path, options: list[str]) -> None:
    """Run JupyterLab in this process until it is shut down."""
    from jupyterlab.labapp import LabApp

    link = f"--LabApp.default_url=/lab/tree/{quote(path.name)}"  # the one that is printed
    LabApp.launch_instance(argv=[str(path.absolute()), link, *_OFFLINE, *options])
