import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import nbformat
import onnx
import pytest
from PIL import Image

from tests.browser.server import once_listening
from tests.models import model
from workbench import cli
from workbench.bundled import NOTEBOOKS
from workbench.cli import jupyter


def test_the_course_is_copied_and_edits_are_kept(tmp_path):
    tour = jupyter.copy_course(tmp_path / "course")
    assert tour.read_bytes() == (NOTEBOOKS / "01_tour.ipynb").read_bytes()
    tour.write_text("edited")
    (last := max(tour.parent.glob("*.ipynb"))).unlink()
    assert jupyter.copy_course(tmp_path / "course").read_text() == "edited"
    assert last.exists()


@pytest.fixture
def classifier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """(float[1,3,8,8] x) => (float[1,4] y) { f = Flatten (x)  y = MatMul (f, w) }"""
    onnx.save(model(text, w=(192, 4)), path := Path("Ann's é.onnx"))
    return path


def notebook_of(monkeypatch, *arguments):
    """Return the notebook that `workbench lab` opens."""
    opened = []
    monkeypatch.setattr(jupyter, "launch", lambda path, options: opened.append(path.absolute()))
    cli.app(["lab", *map(str, arguments)], standalone_mode=False)
    return opened[0]


def run_cells(notebook, monkeypatch):
    monkeypatch.chdir(notebook.parent)
    names = {}
    for cell in nbformat.read(notebook, 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    return names


def test_a_models_notebook_opens_its_pictures_from_anywhere(classifier, monkeypatch):
    Path("photos").mkdir()
    for shade in range(4):
        Image.new("RGB", (9, 9), (255, 60 * shade, 0)).save(f"photos/{shade}.png")
    options = "--calibration", "photos", "--mean", "0.5", "--std", "0.25"
    bench = run_cells(notebook_of(monkeypatch, classifier, *options), monkeypatch)["bench"]
    assert (bench.name, len(bench.calibration)) == ("Ann's é", 4)
    assert bench.calibration[0]["x"][0, :, 0, 0].tolist() == [2, -2, -2]


def test_a_notebook_without_data_says_what_the_model_takes(classifier, monkeypatch):
    notebook = notebook_of(monkeypatch, classifier)
    assert "It takes 'x': float32, [1, 3, 8, 8]" in notebook.read_text("utf-8")
    assert set(run_cells(notebook, monkeypatch)["bench"].run().formats.format) == {"w8"}


def test_a_models_notebook_keeps_its_edits(classifier, monkeypatch):
    notebook_of(monkeypatch, classifier).write_text("edited")
    assert notebook_of(monkeypatch, classifier).read_text() == "edited"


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
        assert "yarn" not in log.read_text()  # a package.json above the environment can break it
        assert get("lab/api/news") == {"news": []}
        assert get("lab/api/update") == {"notification": None}
    finally:
        server.terminate()
        server.wait()
