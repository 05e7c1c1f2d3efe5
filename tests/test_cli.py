import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from PIL import Image

import workbench as wb
from tests.models import feeds, model, ops, run, sqnr
from tests.samples.words import encoder, tokenizer
from workbench import cli

NETWORK = model(
    """(float[1,8,6,6] x) => (float[1,5] y) {
        h = Conv (x, w)  r = Relu (h)  c = Conv (r, v)
        p = GlobalAveragePool (c)  f = Flatten (p)  y = MatMul (f, m) }""",
    w=(8, 8, 3, 3),
    v=(8, 8, 1, 1),
    m=(8, 5),
)
COLOURS = "red", "green", "blue"
INPUTS = "model.onnx --calibration calibration.npz"


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(NETWORK, "model.onnx")
    np.savez("calibration.npz", x=np.concatenate([feed["x"] for feed in feeds(NETWORK, 16)]))
    data = feeds(NETWORK, 24, seed=2)
    labels = run(NETWORK, data).reshape(24, 5).argmax(axis=1)
    np.savez("evaluation.npz", x=np.concatenate([feed["x"] for feed in data]), labels=labels)


@pytest.fixture
def workbench(monkeypatch, capsys):
    def call(arguments):
        monkeypatch.setattr(sys, "argv", ["workbench", *arguments.split()])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return Ran(ending.value.code, *capsys.readouterr())

    return call


def test_quantize_writes_the_model_and_says_how_it_turned_out(workbench):
    ran = workbench(f"quantize {INPUTS} --evaluation evaluation.npz -o out.onnx")
    assert (ran.status, ran.err) == (0, "")
    assert onnx.load("out.onnx") == wb.quantize("model.onnx", "calibration.npz").model
    assert "top-1 100.0 → " in ran.out
    assert "on 24 evaluation samples" in ran.out
    assert "3 of 3 weighted operators run in integers" in ran.out


def test_json_has_the_figures_of_the_file(workbench):
    summary = workbench(f"quantize {INPUTS} -o out.onnx --json").json
    measured = sqnr(NETWORK, onnx.load("out.onnx"), feeds(NETWORK, 16))
    assert summary["accuracy"]["sqnr"] == {"y": pytest.approx(measured, abs=0.01)}
    latency = summary["latency"]
    assert latency["speedup"] == pytest.approx(latency["float_ms"] / latency["quantized_ms"])
    assert {"h", "c", "y"} <= {row["node"] for row in summary["kernels"] if row["integer"]}


def test_json_has_null_for_what_is_infinite_or_not_measured(workbench):
    Path("float.toml").write_text('version = 1\npasses.keep_float.patterns = ["*"]')
    summary = workbench(f"quantize {INPUTS} -o out.onnx --recipe float.toml --json").json
    assert summary["accuracy"]["sqnr"] == {"y": None}
    assert "Nothing is quantized" in summary["warnings"][0]
    summary = workbench(f"quantize {INPUTS} -o out.onnx --no-measure --json").json
    assert summary["accuracy"] is summary["latency"] is summary["kernels"] is None


def test_switches_apply_on_top_of_a_recipe(workbench):
    wb.Recipe().enable("activation_ranges", method="mse").disable("pool_qdq").save("recipe.toml")
    switches = "--enable pool_qdq --disable equalize --disable smooth --target tensorrt"
    summary = workbench(
        f"quantize {INPUTS} -o out.onnx --recipe recipe.toml {switches} --json"
    ).json
    expected = wb.Recipe("tensorrt").enable("activation_ranges", method="mse")
    assert summary["recipe"] == expected.disable("equalize", "smooth").to_python()


def test_a_simulated_target_is_labelled_and_not_timed(workbench):
    out = workbench(f"quantize {INPUTS} -o out.onnx --target tensorrt").out
    assert "simulated, on 16 calibration samples" in out
    assert "latency  not measured" in out


def test_a_quantized_model_needs_no_data(workbench):
    wb.quantize("model.onnx", "calibration.npz").save("int8.onnx")
    assert workbench("quantize int8.onnx -o out.onnx").status == 0
    assert "QuantizeLinear" in ops(onnx.load("out.onnx"))


def test_diagnose_writes_a_fix_that_quantize_can_use(workbench):
    uneven = np.random.default_rng(0).standard_normal((8, 8, 1, 1))
    uneven[0] *= 300
    network = model(
        "(float[1,8,6,6] x) => (float[1,8,6,6] y) { h = Conv (x, w)  y = Conv (h, v) }",
        w=uneven,
        v=np.diag([1 / 300, *[1] * 7]).reshape(8, 8, 1, 1),
    )
    onnx.save(network, "model.onnx")
    (first, *_) = workbench(f"diagnose {INPUTS} --disable equalize -o fix.toml --json").json
    assert first["fix"] == wb.Recipe.load("fix.toml").to_python()
    assert f"1. {first['cause']}" in workbench(f"diagnose {INPUTS} --disable equalize").out

    workbench(f"quantize {INPUTS} --no-measure -o before.onnx --disable equalize")
    workbench(f"quantize {INPUTS} --no-measure -o after.onnx --recipe fix.toml")
    data = feeds(network, 16)
    before, after = (sqnr(network, onnx.load(f"{name}.onnx"), data) for name in ("before", "after"))
    assert after > before + 10


def test_tune_writes_a_model_within_the_budget_and_its_recipe(workbench):
    limits = "--min-sqnr 20 --time-limit 3"
    summary = workbench(f"tune {INPUTS} {limits} -o out.onnx --save-recipe best.toml --json").json
    assert sqnr(NETWORK, onnx.load("out.onnx"), feeds(NETWORK, 16)) >= 20
    assert wb.Recipe.load("best.toml").to_python() == summary["recipe"]
    assert "trials" in summary["conclusion"]


def test_report_writes_a_page(workbench):
    assert "wrote    page.html" in workbench(f"report {INPUTS} -o page.html").out
    assert "compute_qdq" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "command", [f"report {INPUTS}", "compare model.onnx model.onnx --evaluation evaluation.npz"]
)
def test_a_report_shows_the_samples_that_are_asked_for(workbench, command):
    workbench(f"{command} -o page.html --show-samples 2")
    assert Path("page.html").read_text(encoding="utf-8").count('alt="Sample ') == 2


def test_passes_lists_each_with_its_state_for_the_target(workbench):
    listed = workbench("passes --target tensorrt --json").json
    assert [each["name"] for each in listed] == [each.name for each in wb.Recipe().passes]
    assert not next(each["enabled"] for each in listed if each["name"] == "saturation_guard")
    assert "max_ratio=2.0: Leave an input alone" in workbench("passes").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "quantize missing.onnx --calibration calibration.npz -o out.onnx",
            "Cannot read the model",
        ),
        ("quantize evaluation.npz --calibration calibration.npz -o out.onnx", "not an ONNX model"),
        ("quantize model.onnx --format w8a8 -o out.onnx", "needs calibration samples"),
        ("quantize model.onnx --format w5 -o out.onnx", "w8a8-token"),
        ("quantize model.onnx --custom-ops missing.so -o out.onnx", "missing.so"),
        ("quantize model.onnx --calibration missing.npz -o out.onnx", "missing.npz"),
        ("quantize model.onnx --calibration model.onnx -o out.onnx", "model.onnx"),
        (f"quantize {INPUTS} -o model.onnx", "one of the inputs"),
        (f"quantize {INPUTS} -o ./calibration.npz", "one of the inputs"),
        (f"quantize {INPUTS} -o recipe.toml --recipe recipe.toml", "one of the inputs"),
        (f"quantize {INPUTS} -o missing/out.onnx", "there is no folder missing"),
        (f"quantize {INPUTS} -o .", "it is a folder"),
        (f"quantize {INPUTS} -o out.onnx --enable residual", "Did you mean 'residual_qdq'"),
        (f"quantize {INPUTS} -o out.onnx --enable smooth --disable smooth", "both"),
        (f"quantize {INPUTS} -o out.onnx --recipe calibration.npz", "not a TOML file"),
        (f"quantize {INPUTS} -o out.onnx --recipe model.onnx", "does not say how it was made"),
        (f"quantize {INPUTS} -o out.onnx --shape 1,2", "Expected --shape INPUT=SIZES"),
        (f"quantize {INPUTS} -o out.onnx --cache model.onnx", "as a cache"),
        (f"quantize {INPUTS}", "Missing option"),
        (f"diagnose {INPUTS} -o model.onnx", "one of the inputs"),
        (f"report {INPUTS} -o calibration.npz", "one of the inputs"),
        (f"tune {INPUTS} -o out.onnx", "--max-drop"),
        (f"tune {INPUTS} -o out.onnx --max-drop 0.01 --save-recipe out.onnx", "a file each"),
        (f"tune {INPUTS} -o out.onnx --max-drop 0.01 --target tensorrt", "only simulated"),
        (f"quantize {INPUTS} -o out.onnx --size 224", "--size is for a folder of pictures"),
        (f"quantize {INPUTS} -o out.onnx --min-sqnr 20 --no-measure", "A gate needs measurements"),
        (f"quantize {INPUTS} -o out.onnx --kind y", "--kind OUTPUT=KIND"),
        ("compare model.onnx model.onnx", "--evaluation PATH"),
        ("compare model.onnx model.onnx --evaluation evaluation.npz -o model.onnx", "the inputs"),
        ("passes --target openvin", "Did you mean 'openvino'"),
        ("lab --calibration calibration.npz", "Name the model"),
        ("lab missing.onnx --calibration calibration.npz", "Cannot read the model"),
        ("lab --folder model.onnx", "Use --folder"),
    ],
)
def test_bad_input_ends_with_status_2_and_writes_nothing(workbench, arguments, message):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}

    wb.Recipe().save("recipe.toml")
    before, ran = files(), workbench(arguments)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert files() == before


def test_a_model_that_cannot_be_measured_is_still_written(workbench):
    np.savez("evaluation.npz", x=np.zeros((2, 8, 6, 6), np.float32), labels=["cat", "dog"])
    ran = workbench(f"quantize {INPUTS} --evaluation evaluation.npz -o out.onnx")
    assert ran.status == 2
    assert "Wrote out.onnx, but cannot measure it. Top-1 needs a class number" in ran.err
    assert "QuantizeLinear" in ops(onnx.load("out.onnx"))


def test_a_terminal_gets_a_progress_bar(workbench, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert workbench(f"quantize {INPUTS} -o out.onnx --no-measure --json").json["size"]
    assert "Calibrating   0%|" in terminal.getvalue()


def test_the_command_prints_to_a_pipe_in_any_locale():
    arguments = f"quantize {INPUTS} -o out.onnx --no-measure".split()
    command = Path(sys.executable).with_name("workbench")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    ran = subprocess.run([command, *arguments], env=environment, capture_output=True, check=True)
    assert "→" in ran.stdout.decode()
    assert ran.stderr == b""


def test_the_verdict_leads_the_summary_and_the_json(workbench):
    assert workbench(f"quantize {INPUTS} -o out.onnx").out.startswith("verdict  good, and ")
    summary = workbench(f"quantize {INPUTS} -o out.onnx --json").json
    assert next(iter(summary)) == "verdict"
    assert summary["verdict"]["status"] == "good"
    assert summary["accuracy"]["outputs"][0]["kind"] == "classes"


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("--min-sqnr 15", 0),
        ("--min-sqnr 90", 1),
        ("--max-drop 0.5", 0),
        ("--max-drop 0.001", 1),
        ("--min-speedup 0.01", 0),
        ("--min-speedup 100", 1),
        ("--min-speedup 0.01 --target tensorrt", 1),
    ],
)
def test_a_gate_that_is_missed_or_cannot_be_established_writes_no_model(workbench, gate, status):
    ran = workbench(f"quantize {INPUTS} --evaluation evaluation.npz -o out.onnx {gate}")
    assert ran.status == status
    assert Path("out.onnx").exists() == ("Failed: " not in ran.err) == (not status)


def test_compare_measures_any_file_and_has_the_gates(workbench):
    wb.quantize("model.onnx", "calibration.npz").save("int8.onnx")
    command = "compare model.onnx int8.onnx --evaluation calibration.npz"
    summary = workbench(f"{command} --json -o page.html").json
    measured = sqnr(NETWORK, onnx.load("int8.onnx"), feeds(NETWORK, 16))
    assert summary["accuracy"]["sqnr"] == {"y": pytest.approx(measured, abs=0.01)}
    assert "int8.onnx" in Path("page.html").read_text("utf-8")
    assert workbench(f"{command} --min-sqnr 90").status == 1


def test_tune_fails_on_too_few_samples(workbench):
    ran = workbench(f"tune {INPUTS} --evaluation evaluation.npz --max-drop 0.01 -o out.onnx")
    assert (ran.status, Path("out.onnx").exists()) == (1, False)
    assert "too few samples" in ran.err


@pytest.fixture
def photos():
    """A model that tells which colour is strongest, and pictures of each."""
    text = "(float[1,3,8,8] x) => (float[1,3] y) { c = Conv (x, w)  y = Flatten (c) }"
    onnx.save(model(text, w=np.eye(3)[..., None, None] * np.ones((8, 8))), "colours.onnx")
    Path("photos").mkdir()
    rows, random = ["file;label"], np.random.default_rng(0)
    for number in range(30):
        pixels = random.integers(100, size=(12, 12, 3), dtype=np.uint8)
        pixels[..., number % 3] += 120
        Image.fromarray(pixels).save(f"photos/{number}.jpg")
        rows.append(f"{number}.jpg;{COLOURS[number % 3]}")
    Path("labels.csv").write_text("\n".join(rows))
    labelled = f"--labels labels.csv --classes {','.join(COLOURS)}"
    return f"quantize colours.onnx --calibration photos {labelled} -o out.onnx --resize 10"


def test_pictures_with_their_preprocessing_and_labels(workbench, photos):
    accuracy = workbench(f"{photos} --mean 0.5 --std 0.25 --json").json["accuracy"]
    assert (accuracy["metric"], accuracy["quantized"], accuracy["samples"]) == ("top-1", 1, 30)


def test_pictures_so_prepared_that_the_float_model_guesses_write_no_model(workbench, photos):
    ran = workbench(f"{photos} --mean 0.9,0,0.9")
    assert (ran.status, Path("out.onnx").exists()) == (1, False)
    assert "at chance" in ran.err


def test_texts_with_a_tokenizer_and_a_metric(workbench):
    onnx.save(encoder(), "encoder.onnx")
    tokenizer().save("tokenizer.json")
    Path("texts.txt").write_text("\n".join(["a good film", "bad", "not a bad film"] * 4))
    data = "--calibration texts.txt --tokenizer tokenizer.json --metric cosine"
    accuracy = workbench(f"quantize encoder.onnx {data} -o out.onnx --json").json["accuracy"]
    assert (accuracy["metric"], accuracy["samples"]) == ("cosine", 12)
    assert 0.999 < accuracy["quantized"] < 1


def test_with_no_data_it_writes_a_file_and_claims_nothing(workbench):
    said = workbench("quantize model.onnx -o out.onnx --json").json
    assert (said["verdict"]["status"], said["accuracy"]) == ("unknown", None)
    assert said["formats"] == {"w8": 3}
    assert sqnr(NETWORK, onnx.load("out.onnx"), feeds(NETWORK)) > 35


def test_with_no_data_no_gate_is_passed(workbench):
    assert workbench("quantize model.onnx --min-sqnr 20 -o out.onnx").status == 1
    assert not Path("out.onnx").exists()


def test_a_format_is_chosen_for_every_layer(workbench):
    assert "formats  3 w8a16" in workbench(f"quantize {INPUTS} --format w8a16 -o out.onnx").out
