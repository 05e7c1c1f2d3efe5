"""Writing loses nothing of the user's, and working leaves their process as it was."""

import errno
import shutil
import stat
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from PIL import Image

import workbench as wb
from tests.models import feeds, model, sqnr
from workbench.io import write

TEXT = "(float[1,3,4,4] x) => (float[1,8] y) { f = Flatten (x)  y = MatMul (f, w) }"
NETWORK, OTHER = model(TEXT, w=(48, 8)), model(TEXT, w=np.eye(48, 8))
DATA = feeds(NETWORK, 8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = onnx.load_from_string(NETWORK.SerializeToString())
    onnx.save(copy, "model.onnx", save_as_external_data=True, location="weights.bin")
    Path("labels.txt").write_text("0\n" * 8)
    for name in ("arrays", "photos"):
        Path(name).mkdir()
    for number, feed in enumerate(DATA):
        np.save(f"arrays/{number}.npy", feed["x"])
        Image.new("RGB", (4, 4), (number, 9, 99)).save(f"photos/{number}.png")
    np.save("listed.npy", DATA[0]["x"])


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("verb", ["save", "report"])
@pytest.mark.parametrize(
    ("data", "name"),
    [
        ("arrays", "model.onnx"),
        ("arrays", "weights.bin"),
        ("arrays", "labels.txt"),
        ("arrays", "arrays/3.npy"),
        (["listed.npy"] * 8, "listed.npy"),
        ("photos", "photos/3.png"),
    ],
)
def test_no_input_is_overwritten_even_from_another_folder(tmp_path, monkeypatch, verb, data, name):
    data = wb.images(data) if data == "photos" else data
    result, before = wb.quantize("model.onnx", data, labels="labels.txt"), Path(name).read_bytes()
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(wb.WorkbenchError, match="one of the inputs"):
        getattr(result, verb)(tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_a_link_to_an_input_is_that_input():
    Path("link.onnx").symlink_to("model.onnx")
    with pytest.raises(wb.WorkbenchError, match="one of the inputs"):
        wb.quantize("model.onnx", DATA).save("link.onnx")


@pytest.mark.parametrize("verb", ["save", "report", "recipe"])
def test_a_file_keeps_its_permissions_and_a_link_stays_a_link(verb):
    (target := Path("arrays/private")).write_text("earlier")
    target.chmod(0o600)
    (link := Path("latest")).symlink_to(target)
    result = wb.quantize(NETWORK, DATA)
    (result.recipe.save if verb == "recipe" else getattr(result, verb))(link)
    assert link.is_symlink()
    assert target.read_bytes() != b"earlier"
    assert mode(target) == 0o600


def test_saving_again_keeps_the_data_that_a_copy_reads(monkeypatch):
    monkeypatch.setattr(write, "EXTERNAL_DATA_BYTES", 0)
    wb.quantize(NETWORK, DATA).save("int8.onnx")
    shutil.copy("int8.onnx", "backup")
    wb.quantize(OTHER, DATA).save("int8.onnx")
    assert sqnr(NETWORK, onnx.load("backup", format="protobuf"), DATA) > 30


def test_a_cache_is_private():
    wb.quantize(NETWORK, DATA, cache="cache")
    assert [mode(each) for each in ("cache", *Path("cache").iterdir())] == [0o700, 0o600]


def test_a_cache_that_cannot_be_written_is_named():
    with pytest.raises(wb.WorkbenchError, match=r"Cannot use .*labels\.txt/cache as a cache"):
        wb.quantize(NETWORK, DATA, cache="labels.txt/cache")


def test_a_full_temporary_disk_is_named(monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", full)
    with pytest.raises(wb.WorkbenchError, match=r"No space left on device.*TMPDIR"):
        wb.quantize(NETWORK, DATA)


def test_calibrating_in_stages_registers_no_allocator(monkeypatch):
    for name in ("create_and_register_allocator", "create_and_register_allocator_v2"):
        monkeypatch.setattr(
            ort, name, lambda *arguments: pytest.fail("an allocator was registered")
        )
    whole = wb.quantize(NETWORK, DATA).model
    monkeypatch.setattr("workbench.calibration.collect._LARGE", 1)
    monkeypatch.setattr("workbench.runtime.stages._STAGE_BYTES", 1)
    assert wb.quantize(NETWORK, DATA).model == whole


def test_an_array_may_be_shuffled_after_it_was_given():
    x, labels = np.concatenate([feed["x"] for feed in feeds(NETWORK, 32)]), np.arange(32) % 8
    expected = wb.quantize(NETWORK, x, labels=labels).accuracy
    bench = wb.Workbench(NETWORK, x, labels=labels)
    for each in (x, labels):
        np.random.default_rng(0).shuffle(each)
    assert bench.run().accuracy == expected
