from pathlib import Path

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.models import feeds, loaded, model, sqnr
from workbench.io import write
from workbench.runtime import session

TEXT = "(float[2,32] x) => (float[2,32] y) { y = MatMul (x, w) }"
FIRST, SECOND = model(TEXT, w=(32, 32)), model(TEXT, w=np.eye(32))


@pytest.fixture(params=["one file", "external data"])
def files(request, monkeypatch):
    """How many files a model takes. With the limit at 0, every model counts as huge."""
    if request.param == "external data":
        for module in (write, session):
            monkeypatch.setattr(module, "EXTERNAL_DATA_BYTES", 0)
    return 1 + (request.param == "external data")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_saved_model_loads_and_runs(tmp_path, files):
    wb.quantize(FIRST, feeds(FIRST)).save(path := tmp_path / "modèle int8.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert len(contents(tmp_path)) == files
    assert 30 < sqnr(FIRST, onnx.load(path), feeds(FIRST)) < 60


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("moment", ["write_bytes", "replace"])
def test_a_failed_save_leaves_the_earlier_model_whole(
    tmp_path, files, monkeypatch, failure, moment
):
    write.save(loaded(FIRST), path := tmp_path / "net.onnx")
    before, original = contents(tmp_path), getattr(Path, moment)

    def fail(self, argument):
        if self.name == path.name:
            raise failure
        return original(self, argument)

    monkeypatch.setattr(Path, moment, fail)
    with pytest.raises(wb.WorkbenchError if isinstance(failure, OSError) else KeyboardInterrupt):
        write.save(loaded(SECOND), path)
    assert contents(tmp_path) == before


def test_saving_again_leaves_no_stale_data_of_ours(tmp_path, files):
    (tmp_path / "net.onnx.data").write_bytes(b"the user's")
    for proto in (FIRST, SECOND, SECOND):
        write.save(loaded(proto), tmp_path / "net.onnx")
    assert len(contents(tmp_path)) == files + 1
    assert sqnr(SECOND, onnx.load(tmp_path / "net.onnx"), feeds(SECOND, 2)) > 100


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(wb.WorkbenchError, match=r"Cannot write .*nowhere"):
        write.save(loaded(FIRST), tmp_path / "nowhere" / "net.onnx")


def test_the_fingerprint_follows_the_weights():
    first, again, second = (write.fingerprint(loaded(proto)) for proto in (FIRST, FIRST, SECOND))
    assert first == again != second


def test_a_constant_is_stored_in_the_innermost_scope_that_all_its_readers_see():
    text = """(float[2] x, bool flag) => (float[2] y) {
        y = If (flag) <
            then_branch = a () => (float[2] out) { h = Add (x, both) out = Add (h, own) },
            else_branch = b () => (float[2] out) { out = Add (x, both) }> }"""
    graph = write.to_proto(loaded(model(text, both=(2,), own=(2,)))).graph
    scopes = [graph, *(attribute.g for attribute in graph.node[0].attribute)]
    assert [[t.name for t in scope.initializer] for scope in scopes] == [["both"], ["own"], []]
