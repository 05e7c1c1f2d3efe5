import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import nbformat
import numpy as np
import onnx

from tests.browser.server import once_listening
from tests.models import model
from workbench.bundled import NOTEBOOKS
from workbench.cli import jupyter


def test_the_course_is_copied_and_edits_are_kept(tmp_path):
    tour = jupyter.copy_course(tmp_path / "course")
    assert tour.read_bytes() == (NOTEBOOKS / "01_tour.ipynb").read_bytes()
    tour.write_text("edited")
    (last := max(tour.parent.glob("*.ipynb"))).unlink()
    assert jupyter.copy_course(tmp_path / "course").read_text() == "edited"
    assert last.exists()


def test_a_models_notebook_opens_it_from_anywhere_and_keeps_its_edits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = Path("Ann's é.onnx"), Path("calibration.npy"), None, None
    onnx.save(model("(float[1,4] x) => (float[1,4] y) { y = MatMul (x, w) }", w=(4, 4)), files[0])
    np.save(files[1], np.eye(4, dtype=np.float32))
    notebook = jupyter.notebook_for(tmp_path / "course", *files)
    (cell,) = nbformat.read(notebook, 4).cells
    notebook.write_text("edited")
    assert jupyter.notebook_for(tmp_path / "course", *files).read_text() == "edited"

    monkeypatch.chdir(notebook.parent)
    exec(cell.source, names := {})
    assert (names["bench"].name, len(names["bench"].calibration)) == ("Ann's é", 4)


def test_the_command_serves_the_tour_and_asks_for_no_news(tmp_path):
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    environment = os.environ | dict.fromkeys(folders, str(tmp_path))
    options = "--no-browser", "--allow-root", "--ip", "127.0.0.1"
    command = Path(sys.executable).with_name("workbench"), "lab", *options
    log = tmp_path / "server.log"
    with log.open("w") as file:
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=file, stderr=file)
    try:
        info = once_listening(server, tmp_path)

        def get(path):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"{info['url']}{path}?token={info['token']}") as response:
                return json.load(response)

        assert get("api/contents/01_tour.ipynb")["content"]["cells"]
        assert "/lab/tree/01_tour.ipynb?token=" in log.read_text()
        assert get("lab/api/news") == {"news": []}
        assert get("lab/api/update") == {"notification": None}
    finally:
        server.terminate()
        server.wait()
