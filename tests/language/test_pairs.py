"""An encoder with its decoder."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from typer.testing import CliRunner

import workbench as wb
from tests import decoders
from workbench import cli
from workbench.io.load import load

SENTENCES = decoders.sentences(10, 6)
FILES = "encoder_model.onnx", "decoder_model_merged.onnx"
PLAIN = wb.Recipe().disable("protect_sensitive")


@pytest.fixture(autouse=True)
def short_answers(monkeypatch):
    monkeypatch.setattr("workbench.runtime.rollout.LONGEST_ANSWER", 12)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return decoders.exported(tmp_path_factory.mktemp("pair") / "translator.v1", translating=True)


def translations(folder):
    """Return what the two files write for each sentence, without the product."""
    encoder, found = ort.InferenceSession(folder / FILES[0]), []
    read = decoders.reader(onnx.load(folder / FILES[1]))
    for source in decoders.sequences(10, 6)[:, None]:
        (states,) = encoder.run(None, {"input_ids": source, "attention_mask": np.ones_like(source)})
        ids = [0]
        while len(ids) <= 12 and ids[-1] != 1:
            ids.append(read(ids, encoder_hidden_states=states)[-1].argmax())
        found.append(ids[1:])
    return found


def test_the_verdict_rests_on_what_the_saved_files_write(folder, tmp_path):
    result = wb.quantize(folder, wb.texts(SENTENCES, folder), PLAIN.enable("formats", default="w4"))
    result.save(tmp_path / "small")
    exact, rounded = translations(folder), translations(tmp_path / "small")
    same = sum(a == b for a, b in zip(exact, rounded, strict=True))
    assert same < 8
    assert result.accuracy.unchanged == same / 10
    assert f"Only {10 * same}.0% of the answers" in " ".join(result.warnings)
    assert result.generate(SENTENCES[4], 12).ids == (exact[4], rounded[4])
    assert list(result.token_table(4).token) == exact[4]
    again = wb.compare(folder, tmp_path / "small", wb.texts(SENTENCES, folder))
    assert again.accuracy.divergence == pytest.approx(result.accuracy.divergence)


def test_each_file_keeps_its_interface_and_is_quantized(folder, tmp_path):
    result = wb.quantize(folder, decoders.sequences(10, 6), PLAIN)
    result.save(tmp_path)
    for name in FILES:
        onnx.checker.check_model(tmp_path / name, full_check=True)
        ours, theirs = (onnx.load(each / name).graph for each in (tmp_path, folder))
        assert (ours.input, ours.output) == (theirs.input, theirs.output)
        assert (tmp_path / name).stat().st_size < 0.5 * (folder / name).stat().st_size
    assert {file.name for file in tmp_path.iterdir()} == {file.name for file in folder.iterdir()}
    assert result.name == "translator.v1"


def test_the_decoder_stores_its_tied_table_once_and_the_size_is_that_of_both_files(tmp_path):
    result = wb.quantize(decoders.exported(tmp_path / "tied", translating=True, tied=True))
    result.save(tmp_path)
    stored = [load(tmp_path / name).graph.constants.values() for name in FILES]
    assert [sum(a.size == 96 * 64 for a in arrays) for arrays in stored] == [1, 1]
    assert sum(a.nbytes for arrays in stored for a in arrays) == pytest.approx(result.size, 0.01)


def test_the_encoders_errors_count_in_the_answers(folder):
    result = wb.quantize(folder, wb.texts(SENTENCES, folder), PLAIN)
    budget = result.error_budget
    assert budget.share[budget.node.str.startswith("encoder/")].sum() > 0.01


def test_changed_answers_get_a_finding_though_the_divergence_is_small(folder):
    bench = wb.Workbench(folder, wb.texts(decoders.sentences(24, 6), folder))
    result = bench.run(PLAIN)
    assert (result.accuracy.divergence < 0.016, result.accuracy.unchanged < 0.8) == (True, True)
    assert "largest_errors" in list(result.diagnose().cause)


def test_whole_answers_are_protected_more_than_their_divergence_asks(folder):
    bench = wb.Workbench(folder, wb.texts(SENTENCES, folder))
    plain, protected = bench.run(PLAIN), bench.run()
    assert protected.accuracy.divergence < plain.accuracy.divergence / 2 < 0.005
    layers = protected.formats[protected.formats.op == "MatMul"]
    cached, prompt = (layers[layers.node.str.contains(p)].format for p in ("/c_", "/p_"))
    assert list(cached) == list(prompt)


def test_a_batch_of_sources_is_answered_one_by_one(folder):
    ids = decoders.sequences(10, 6)
    bench = wb.Workbench(folder, [ids[:4], ids[4:]])
    answers = [feed["decoder_input_ids"][0, 1:].tolist() for feed in bench.calibration]
    assert answers == [each[:-1] for each in translations(folder)]


def test_nothing_of_the_users_is_written_over(folder, tmp_path):
    result, before = wb.quantize(folder), [(folder / name).read_bytes() for name in FILES]
    with pytest.raises(wb.WorkbenchError, match="is one of the inputs"):
        result.save(folder)
    with pytest.raises(wb.WorkbenchError, match="Name a folder"):
        result.save(tmp_path / "small.onnx")
    (tmp_path / "config.json").write_text("mine")
    result.save(tmp_path)
    assert (tmp_path / "config.json").read_text() == "mine"
    assert [(folder / name).read_bytes() for name in FILES] == before


def test_what_is_missing_is_named(tmp_path):
    folder = decoders.exported(tmp_path / "pair", translating=True)
    with pytest.raises(wb.WorkbenchError, match="give the folder of both"):
        wb.quantize(folder / FILES[1], wb.texts(SENTENCES, folder))
    (folder / "config.json").write_text("{")
    with pytest.raises(wb.WorkbenchError, match="Cannot read the settings"):
        wb.quantize(folder)
    (folder / "config.json").unlink()
    with pytest.raises(wb.WorkbenchError, match="decoder_start_token_id"):
        wb.quantize(folder, wb.texts(SENTENCES, folder))
    with pytest.raises(wb.WorkbenchError, match="Name the model's file"):
        wb.quantize(tmp_path)


def test_the_command_goes_from_a_text_file_to_a_folder(folder, tmp_path):
    (tmp_path / "lines.txt").write_text("\n".join(SENTENCES))
    data = ["--calibration", tmp_path / "lines.txt", "--tokenizer", folder]
    arguments = ["quantize", folder, *data, "--format", "w8", "-o", tmp_path, "--json"]
    done = CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)
    summary = json.loads(done.stdout)
    assert [row["phase"] for row in summary["latency"]["phases"]] == ["prompt", "token"]
    same = [a == b for a, b in zip(translations(folder), translations(tmp_path), strict=True)]
    assert summary["accuracy"]["unchanged"] == np.mean(same)
