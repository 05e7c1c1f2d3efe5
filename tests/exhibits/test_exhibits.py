import io
import wave

import numpy as np
import pytest
from PIL import Image, ImageColor

import workbench as wb
from tests import decoders
from tests.exhibits import pairs
from tests.models import feeds, model
from tests.widgets.networks import lopsided, residual, uncured
from workbench.exhibits import canvas, exhibited
from workbench.exhibits.sounds import wav

ORANGE, BLUE = map(ImageColor.getrgb, (canvas.ORANGE, canvas.BLUE))


def content(result, number=0):
    (output,) = exhibited(result, number).outputs
    return output.content


def extent(panel, colour):
    """Return the left, top, right and bottom of a colour, as shares of a panel."""
    rows, columns = np.nonzero((panel == colour).all(axis=2))
    height, width, _ = panel.shape
    ends = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    return pytest.approx(np.divide(ends, (width, height) * 2), abs=0.01)


def texts(passages):
    return {title: "".join(span.text for span in spans) for title, spans in passages.texts.items()}


def test_classes_have_both_models_probabilities_and_the_label():
    compared = pairs.classifier(labels=[0, 7, 0])
    assert compared.worst_samples["sample"][0] == 1
    (output,) = exhibited(compared, 1).outputs
    first, second, *_, last = output.content.rows
    assert (first.name, second.name, last.name, last.is_label) == (
        "class 0", "class 2", "class 7", True,
    )  # fmt: skip
    others = np.exp(2) + 6
    assert second.shares == pytest.approx([np.exp(s) / (others + np.exp(s)) for s in (1.5, 2.5)])
    assert output.content.note == "The float model chooses class 0, and the quantized one class 2."
    assert output.summary == "classes: agreement 0.0%, SQNR 8.0 dB"
    assert content(compared, 0).note == "Both choose class 0."


def test_pictures_and_classes_go_by_the_names_of_their_files_and_folders(tmp_path):
    for number, name in enumerate("abcdefghij"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (16, 16), (20 * number, 9, 99)).save(tmp_path / name / f"{name}.png")
    bench = wb.Workbench(residual(), wb.images(tmp_path))
    sample = exhibited(bench.run(), 3)
    assert sample.title == "Sample 3, d.png"
    assert [row.name for row in sample.outputs[0].content.rows if row.is_label] == ["d"]
    assert bench.evaluation[4:].names[0] == "e.png"


def test_a_masks_difference_is_where_one_model_alone_marks_the_picture():
    sample = exhibited(pairs.segmenter(), 0)
    mask = sample.outputs[0].content
    assert mask.note == "32 of 256 pixels differ: 0 lost and 32 new."
    assert extent(mask.panels["Difference"], BLUE) == (8 / 16, 0, 10 / 16, 1)
    assert not (mask.panels["Difference"] == ORANGE).all(axis=2).any()
    assert sample.outputs[0].summary.startswith("mask: IoU 75.0%")
    assert not sample.inputs


def test_a_mask_of_classes_names_them_and_loses_no_changed_pixel():
    text = "(float[1, 3, 1600, 40] x) => (float[1, 3, 1600, 40] y) { y = Add(x, b) }"
    scores, shift = np.zeros((2, 1, 3, 1600, 40), np.float32)
    scores[:, 0], scores[:, 2, :400], shift[0, 1, 801, 1] = 2, 5, 9
    mask = content(pairs.compared(text, [scores], "mask", {"b": 0 * shift}, {"b": shift}))
    assert list(mask.legend) == ["class 0", "class 2", "class 1", "another class"]
    changed = ImageColor.getrgb(mask.legend["another class"])
    assert extent(mask.panels["Difference"], changed) == (0, 0.5, 0.1, 0.5)  # and a pixel more


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [5, 4, 0, 1, 2, 3]])
def test_boxes_are_found_among_the_columns_and_those_without_a_match_stand_out(order):
    boxes = content(pairs.detector(order))
    assert extent(boxes.panels["Float"], ORANGE) == (0.05, 0.1, 0.9, 0.7)
    assert extent(boxes.panels["Difference"], ORANGE) == (0.6, 0.1, 0.9, 0.5)
    assert extent(boxes.panels["Difference"], BLUE) == (0.5, 0.55, 0.8, 0.95)
    assert "1 lost and 1 new" in boxes.note


def test_two_pictures_are_on_one_scale_and_their_difference_is_magnified():
    pictures = content(pairs.restorer())
    ours, theirs, difference = pictures.panels.values()
    assert (theirs[0, -1] - ours[0, -1]).tolist() == pytest.approx([25.5] * 3, abs=1)
    assert extent(difference, difference[0, -1]) == (15 / 16, 0, 1, 1 / 16)
    assert "10.0%" in pictures.note


def test_a_spectrogram_shows_an_added_tone_and_the_file_holds_the_wave():
    sounds = content(pairs.voice())

    def tones(side):
        loud = sounds.spectrograms[side][::-1, 360].sum(axis=1) > 600
        return set(np.round(np.flatnonzero(loud) / len(loud) * 4))

    assert (tones("Float"), tones("Quantized")) == ({1}, {1, 3})
    with wave.open(io.BytesIO(wav(sounds.waves["Float"]))) as file:
        heard = np.frombuffer(file.readframes(9999), np.int16) / 32767
    assert heard == pytest.approx(0.4 * np.sin(np.arange(8192) * np.pi / 4), abs=1e-4)


@pytest.mark.parametrize("translating", [False, True])
def test_a_language_model_writes_on_from_a_sample(translating, tmp_path):
    folder, sentences = decoders.exported(tmp_path, translating=translating), decoders.sentences(4)
    result = wb.Workbench(folder, evaluation=wb.texts(sentences, folder)).run()
    prompt = sentences[2] if translating else " ".join(sentences[2].split()[:6])
    wanted = result.generate(prompt, 64 if translating else 32)
    sample = exhibited(result, 2)
    assert texts(sample.outputs[0].content) == {
        "Prompt": prompt,
        "Float": wanted.reference,
        "Quantized": wanted.quantized,
    }
    assert not sample.inputs


def test_a_class_for_each_token_is_shown_beside_its_word():
    text = "(int64[1, t] input_ids) => (float[1, t, 2] y) { y = Gather(table, input_ids) }"
    table = np.tile([1.0, 0], (decoders.VOCABULARY, 1))
    other = table.copy()
    other[decoders.WORDS.index("w5")] = 0, 1
    data = wb.texts(["w4 w5"], decoders.tokenizer())
    sample = exhibited(pairs.compared(text, data, "classes", {"table": table}, {"table": other}), 0)
    assert sample.outputs[0].content.texts["Quantized"] == [(" w4/0", False), (" w5/1", True)]
    assert texts(sample.inputs[0].content) == {"Input": "w4 w5"}


def test_of_many_values_those_that_changed_most_are_drawn():
    text = "(float[1, 9000] x) => (float[1, 9000] y) { y = Add(x, b) }"
    data, shift = [np.arange(9000, dtype=np.float32)[None]], 5.0 * (np.arange(9000) == 4321)
    scatter = content(pairs.compared(text, data, "values", {"b": 0 * shift}, {"b": shift}))
    assert len(scatter.wanted) == 1000
    assert set(scatter.wanted[scatter.got != scatter.wanted]) == {4321}


def test_a_streaming_model_is_shown_on_its_own_state():
    text = """(float[1, 1] x, float[1, 1] sum) => (float[1, 1] next) {
        more = Mul(x, gain)
        next = Add(sum, more)
    }"""
    data, gains = [{"x": np.ones((1, 1))}] * 4, [{"gain": np.float32(n)} for n in (1, 2)]
    compared = pairs.compared(text, data, "values", *gains, state={"next": "sum"})
    assert texts(content(compared, 2)) == {"Float": " 3", "Quantized": " 6"}


def test_a_samples_error_is_its_own_even_in_a_fixed_batch():
    calibration = feeds(lopsided())
    batch = feeds(lopsided(), 1, seed=5)[0]["x"]
    batch[3, 0] = 60
    result = wb.Workbench(lopsided(), calibration, [batch]).run(uncured())
    usual, clipped = (result.sample_budget(number).iloc[0] for number in (2, 3))
    assert (usual.tensor, usual.clipping) == ("second", 0)
    assert clipped.clipping > 0.99


def test_two_files_part_where_they_do_on_one_sample():
    text = """(float[1, 4] x) => (float[1, 4] y) { a = Min(x, top)  b = Tanh(a)  y = Neg(b) }"""
    small, large = np.float32([[[0.1, 0.2, 0.3, 0.4]], [[0.1, 0.2, 0.3, 1.1]]])
    files = (model(text, top=np.float32(top)) for top in (9, 1))
    compared = wb.compare(*files, [small, large])
    assert compared.sample_layers(0).cumulative_sqnr.min() > 100
    assert compared.sample_layers(1).cumulative_sqnr.min() < 30


@pytest.mark.parametrize("number", [-1, 3, "0"])
def test_a_sample_that_is_not_there_is_refused(number):
    with pytest.raises(wb.WorkbenchError, match="a sample from 0 to 2"):
        exhibited(pairs.classifier(), number)


@pytest.mark.parametrize("shape", [(3, 20, 30), (1, 20, 30, 3), (1, 1, 20, 30), (20, 30)])
def test_a_picture_is_found_in_any_layout(shape):
    assert canvas.pixels_of(np.zeros(shape)).shape[:2] == (20, 30)


@pytest.mark.parametrize("shape", [(128,), (2, 1, 128), (1, 16, 20, 30)])
def test_other_arrays_are_not_taken_for_pictures(shape):
    assert canvas.pixels_of(np.zeros(shape)) is None
