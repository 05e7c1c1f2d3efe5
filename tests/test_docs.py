"""The manual's code runs, its links lead somewhere, and its reference is complete."""

import inspect
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

import workbench as wb
from tests import decoders
from workbench import cli, plots
from workbench.bundled import DATA

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = sorted({*MANUAL, ROOT / "CHANGELOG.md", *ROOT.glob("[a-z]*/README.md")})
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [match for match in FENCED.finditer(read(page)) if match[1] == language]


def prose(page):
    return FENCED.sub("", read(page))


def links(page):
    """Return the links that stay in the project."""
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def label(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the examples take a reader to have."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copy(DATA / "resnet.onnx", folder / "model.onnx")
    for role in ("calibration", "evaluation"):
        with np.load(DATA / f"fashion_{role}.npz") as arrays:
            image, labels = arrays["image"][:32] / np.float32(255), arrays["labels"][:32]
        np.savez(folder / f"{role}.npz", image=image, labels=labels)
    wb.quantize(folder / "model.onnx", folder / "calibration.npz").save(folder / "quantized.onnx")
    decoders.exported(folder / "smollm")
    decoders.exported(folder / "t5", translating=True)
    (folder / "paragraphs.txt").write_text("\n".join(decoders.sentences(8)))
    (folder / "photos").mkdir()
    Image.new("RGB", (320, 240), "teal").save(folder / "photos/0.png")
    return folder


@pytest.mark.parametrize("page", [page for page in MANUAL if blocks(page, "python")], ids=label)
def test_the_code_runs(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    given = {
        "model": "model.onnx",
        "calibration": "calibration.npz",
        "evaluation": "evaluation.npz",
    }
    names = {"__name__": "__main__", "wb": wb, "np": np, "bench": wb.Workbench(**given), **given}
    for block in blocks(page, "python"):
        padding = "\n" * read(page).count("\n", 0, block.start(2))  # for a traceback's line numbers
        exec(compile(padding + block[2], page, "exec"), names)


def test_the_recipe_file_opens(tmp_path):
    (block,) = blocks(ROOT / "docs/api.md", "toml")
    (tmp_path / "recipe.toml").write_text(block[2])
    assert not wb.Recipe.load(tmp_path / "recipe.toml").is_enabled("residual_qdq")


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_readme_links_to_every_page():
    assert set(map(label, MANUAL[1:])) <= set(links(ROOT / "README.md"))


def test_the_page_of_passes_is_current():
    page = runpy.run_path(str(ROOT / "docs/passes.py"))["page"]()
    assert read(ROOT / "docs/passes.md") == page, "run `python docs/passes.py`"


def test_the_reference_has_every_name_argument_and_option():
    commands = typer.main.get_command(cli.app).commands
    options = [o for c in commands.values() for p in c.params for o in p.secondary_opts or p.opts]
    expected = [
        *(f"wb.{name}" for name in wb.__all__),
        *(f"`{name}`" for name in inspect.signature(wb.Workbench).parameters),
        *(f"{name}(" for name in vars(wb.Workbench) if not name.startswith("_")),
        *(f"`{name}(" for name in plots.__all__),
        *(f"workbench {name} " for name in commands),
        *(option for option in options if option.startswith("--")),
    ]
    reference = read(ROOT / "docs/api.md") + read(ROOT / "docs/cli.md")
    assert [each for each in expected if each not in reference] == []
