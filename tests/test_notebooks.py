"""Every notebook runs, so what it asserts holds, and its exercise tells right from wrong."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
DOWNLOADS = "11_your_model"

#: Near misses and ways round each exercise. The code that an exercise starts with is wrong too.
WRONG = {
    "01_tour": "check(wb.Recipe().disable('pool_qdq', 'compute_qdq'))",
    "02_steps": "check(keep=1.0, bits=6)",
    "03_channels": "check(filters.max(axis=(1, 2, 3)) / 127)",
    "04_ranges": "check(start)",
    "05_residuals": "check([])",
    "06_concat": "check(plain)",
    "07_branches": "check(wb.Recipe().enable('keep_float', op_types=['Conv']))",
    "08_quantized": "check(TEXT.replace('coarse = {0.5}', 'coarse = {0.02}'))",
    "09_debugging": "check(wb.Recipe())",
    "10_speed": "check('head/fc')",
    "11_your_model": "check('*/MatMul')",
    "12_your_pass": "check(WidenUneven())",
    "13_budget": "check(mobile.run().layers.tensor)",
    "14_language": "check(lambda p, q: softmax(q) @ np.log(softmax(q) / softmax(p)))",
    "15_formats": "check(results['w4'].formats.node)",
}

#: In place of a cell that is tagged `download`: a tiny decoder that knows the commonest words.
STAND_IN = f"""
import collections, pathlib, pydoc_data.topics, sys, tempfile
sys.path.append({str(FOLDER.parent)!r})
from tests import decoders
words = collections.Counter(" ".join(pydoc_data.topics.topics.values()).split())
decoders.WORDS[3:] = [word for word, _ in words.most_common(decoders.VOCABULARY - 3)]
temporary = tempfile.TemporaryDirectory()
folder = decoders.exported(pathlib.Path(temporary.name), blocks=1)
"""


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


def execute(notebook, folder):
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    # An error in a slider's callback goes to the widget, and does not fail its cell.
    for saved in notebook.metadata.get("widgets", {}).values():
        for widget in saved["state"].values():
            outputs = widget["state"].get("outputs", ())
            assert not [output for output in outputs if output["output_type"] == "error"]
    assert not list(folder.iterdir()), "the notebook left files behind"


def require_hub():
    """Skip without the extra or the hub, unless the run must not go without them."""
    if os.environ.get("WORKBENCH_REQUIRE_NETWORK") == "1":
        return
    reason = 'it needs the course extra: pip install "quant-workbench[course]"'
    hub = pytest.importorskip("huggingface_hub", reason=reason)
    try:
        for file in "tokenizer.json", "onnx/model.onnx":
            hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", file)
    except OSError as error:
        pytest.skip(f"it needs the Hugging Face hub: {error}")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_lesson_runs_and_checks_its_exercise(name, tmp_path, monkeypatch):
    if name == DOWNLOADS:
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        require_hub()
    notebook = read(name)
    for cell in notebook.cells:
        if "download" in cell.metadata.get("tags", ()):
            cell.source = STAND_IN
    (code,) = re.findall(r"```python\n(.*?)```", tagged(notebook, "solution").source, re.DOTALL)
    wrong, solution = map(nbformat.v4.new_code_cell, (WRONG[name], code))
    notebook.cells += [wrong, solution]

    execute(notebook, tmp_path)

    assert printed(tagged(notebook, "exercise")).startswith("Not yet:")
    assert printed(wrong).startswith("Not yet:")
    assert printed(solution).startswith("Right:")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_stored_without_outputs(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_index_lists_every_notebook_and_links_lead_somewhere():
    def links(text):
        return re.findall(r"\]\((\w+)\.ipynb\)", text)

    assert links((FOLDER / "README.md").read_text(encoding="utf-8")) == NOTEBOOKS
    for name in NOTEBOOKS:
        assert {link for cell in read(name).cells for link in links(cell.source)} <= {*NOTEBOOKS}
