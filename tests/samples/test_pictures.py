import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.models import model, step_of
from workbench.errors import WorkbenchError
from workbench.samples import Input, images, load_samples

GREY = (np.arange(24, dtype=np.uint8) * 10).reshape(4, 6)
RED = Image.new("RGB", (6, 4), (255, 51, 0))


def load(data, shape=("n", 3, "h", "w"), dtype=np.float32):
    return load_samples(data, [Input("x", np.dtype(dtype), shape)], role="evaluation")


def save(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        RED.save(folder / name, "PNG")


def test_every_kind_of_file_gives_the_same_pixels(tmp_path):
    picture = Image.fromarray(GREY)
    for mode in ("L", "LA", "RGB", "RGBA", "P"):
        picture.convert(mode).save(tmp_path / f"été {mode}.PNG")
    picture.convert("CMYK").save(tmp_path / "print.tif")
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    for stray in ("notes.txt", "Thumbs.db", "._deep.png"):
        (tmp_path / stray).write_text("stray")

    samples = load(images(tmp_path))
    assert (len(samples), samples.labels, samples.warnings) == (8, None, [])
    for feed in samples:
        np.testing.assert_allclose(feed["x"], np.broadcast_to(GREY / 255, (1, 3, 4, 6)), 1e-6)


@pytest.mark.parametrize(
    ("model", "size", "expected"),
    [
        (("n", 3, 8, 5), None, (1, 3, 8, 5)),
        ((1, 8, 5, 3), None, (1, 8, 5, 3)),
        (("n", 1, "h", "w"), 7, (1, 1, 7, 7)),
        (("n", 3, 8, "w"), None, (1, 3, 8, 12)),
        ((3, "h", "w"), (2, 9), (3, 2, 9)),
        ((2, 3, 8, 8), None, (2, 3, 8, 8)),
    ],
)
def test_layout_and_size_follow_the_model(tmp_path, model, size, expected):
    save(tmp_path, "a.png", "b.png")
    assert load(images(tmp_path, size), model)[0]["x"].shape == expected


@pytest.mark.parametrize(
    ("options", "dtype", "expected"),
    [
        ({"mean": (0.5, 0.2, 0.1), "std": 0.5}, np.float32, [1, 0, -0.2]),
        ({"mean": 127.5, "std": 127.5}, np.float32, [1, -0.6, -1]),
        ({"bgr": True}, np.float32, [0, 0.2, 1]),
        ({}, np.uint8, [255, 51, 0]),
    ],
)
def test_values(tmp_path, options, dtype, expected):
    save(tmp_path, "a.png")
    x = load(images(tmp_path, **options), dtype=dtype)[0]["x"]
    np.testing.assert_allclose(x[0, :, 0, 0], expected, atol=1e-6)


def test_resize_crops_the_centre(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    (x,) = images(tmp_path, 2, resize=4)
    np.testing.assert_allclose(x[0, 0] * 255, GREY[1:3, 2:4], 1e-6)


def test_subfolders_give_labels_past_a_broken_picture(tmp_path):
    save(tmp_path, "dog/1.png", "cat/2.png", "cat/more/3.png", ".cache/4.png", "preview.png")
    (tmp_path / "cat/1.jpg").write_text("half a download")
    (tmp_path / "bird").mkdir()
    samples = load(images(tmp_path))
    assert samples.labels.tolist() == [0, 0, 1]
    assert all(name in " ".join(samples.warnings) for name in ("1.jpg", "preview.png", "bird"))
    assert load(images(tmp_path, classes=["dog", "bird", "cat"])).labels.tolist() == [2, 2, 0]
    with pytest.raises(WorkbenchError, match="Did you mean 'cats'"):
        images(tmp_path, classes=["dog", "cats"])


def test_numbered_subfolders_are_their_own_labels(tmp_path):
    save(tmp_path, "2/a.png", "10/a.png")
    assert sorted(load(images(tmp_path)).labels) == [2, 10]


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("missing", {}, "no such folder"),
        ("empty", {}, "no pictures"),
        ("full", {"size": 0}, "size must be"),
        ("full", {"size": 9}, r"shape \(1, 3, 9, 9\), but the model takes \[1, 3, 8, 8\]"),
        ("full", {"std": (1, 0, 1)}, "std must not be zero"),
        ("full", {"mean": (0.5, 0.5)}, "1 or 3 values"),
    ],
)
def test_bad_arguments(tmp_path, folder, options, message):
    save(tmp_path, "full/a.png")
    (tmp_path / "empty").mkdir()
    with pytest.raises(WorkbenchError, match=message):
        load(images(tmp_path / folder, **options), (1, 3, 8, 8))


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("unit.tif", np.float32(GREY / 255), {}),
        ("bytes.tif", np.float32(GREY), {}),
        ("whole.tif", np.int32(GREY), {}),
        ("deep.pgm", GREY.astype(np.uint16) * 257, {}),
        ("twelve bits.tif", np.int32(GREY) * 16, {"white": 255 * 16}),
    ],
)
def test_a_picture_of_any_depth_keeps_its_greys(tmp_path, name, values, options):
    Image.fromarray(values).save(tmp_path / name)
    (feed,) = load(images(tmp_path, **options))
    np.testing.assert_allclose(feed["x"], np.broadcast_to(GREY / 255, (1, 3, 4, 6)), atol=1e-6)


def test_a_32_bit_picture_with_no_known_white_is_refused(tmp_path):
    Image.fromarray(np.int32(GREY) * 16).save(tmp_path / "scan.tif")
    with pytest.raises(WorkbenchError, match=r"scan\.tif has 32-bit values from 0 to 3680"):
        load(images(tmp_path))


def test_resize_truncates_the_long_side_as_torchvision_does(tmp_path):
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 16), dtype=np.uint8))
    picture.save(tmp_path / "wide.png")  # 16 × 6 / 9 is 10.67
    expected = np.asarray(picture.resize((10, 6), Image.Resampling.BILINEAR))[1:5, 3:7]
    (feed,) = load(images(tmp_path, 4, resize=6))
    np.testing.assert_allclose(feed["x"][0, 0], expected / 255, atol=1e-6)


def test_resize_below_the_size_is_refused(tmp_path):
    save(tmp_path, "a.png")
    with pytest.raises(WorkbenchError, match="too small to crop 8 × 8"):
        load(images(tmp_path, 8, resize=6))


@pytest.mark.parametrize(
    "classes",
    [["owl", "dog", "cat"], {"cat": 2, "dog": 1}, {1: "dog", 2: "cat"}, {"1": "dog", "2": "cat"}],
)
def test_classes_may_be_a_list_or_a_dict_either_way_round(tmp_path, classes):
    save(tmp_path, "cat/a.png", "dog/b.png")
    assert load(images(tmp_path, classes=classes)).labels.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "val"], "look like splits"),
        ([*map(str, range(11)), "other"], "their order is unclear"),
        (["cat", "dog", "owl"], "3 class folders, but 'y' has 1000 classes"),
    ],
)
def test_folders_that_do_not_say_their_classes_are_refused(tmp_path, folders, message):
    save(tmp_path, *(f"{name}/a.png" for name in folders))
    text = "(float[1,3,4,6] x) => (float[1,1000] y) { f = Flatten (x)  y = MatMul (f, w) }"
    with pytest.raises(WorkbenchError, match=message):
        _ = wb.quantize(model(text, w=(72, 1000)), images(tmp_path)).accuracy


@pytest.mark.parametrize("batch", [1, 10])
def test_one_picture_without_its_preprocessing_ruins_no_range(batch):
    text = "(float[n,3,8,8] x) => (float[n,4,8,8] y) { y = Conv (x, w) }"
    proto, x = model(text, w=(4, 3, 1, 1)), np.random.default_rng(0).random((100, 3, 8, 8), "f")
    clean = wb.quantize(proto, np.delete(x, 77, axis=0))
    x[77] *= 255
    result = wb.quantize(proto, np.split(x, 100 // batch))
    assert step_of(result, "x") == pytest.approx(step_of(clean, "x"))
    assert "Skipped 1 of 100 samples" in result.warnings[0]
    assert "index 77" in result.warnings[0]
