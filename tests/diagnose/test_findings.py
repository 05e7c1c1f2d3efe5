"""What the table holds for healthy models, for several causes at once, and with little to go on."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

import workbench as wb
from tests.diagnose import planting as p
from tests.diagnose.planting import DEFAULT, bench, imported
from workbench.diagnose.experiment import Experiment

UNEVEN = p.convnet(np.geomspace(1, 100, p.WIDTH))
CALIBRATION, EVALUATION = p.data(UNEVEN)
HEALTHY = {
    "convnet": p.convnet(),
    "uneven": UNEVEN,
    "joined": p.joined(50),
    "detector": p.detector(),
    "classifier": p.classifier(),
    "attention": p.attention(50),
    "branching": p.branching(),
}


@pytest.fixture(autouse=True)
def _even_timing(monkeypatch):
    monkeypatch.setattr(Experiment, "race", p.timing(float_ms=1, integer_ms=1))


@pytest.mark.parametrize("name", HEALTHY)
def test_the_default_recipe_leaves_nothing_to_find(name):
    findings = bench(HEALTHY[name]).diagnose()
    assert findings.empty
    assert list(findings.columns[:5]) == ["cause", "nodes", "evidence", "fix", "gain"]


@pytest.mark.parametrize("name", ["resnet", "mobilenet", "early_exit"])
def test_the_examples_get_no_alarming_finding(name):
    assert set(wb.example(name).diagnose().severity) <= {"low"}


def test_a_sound_file_leaves_nothing_to_find():
    assert imported(p.convnet()).diagnose().empty


def test_nor_does_a_float_result():
    assert bench(UNEVEN, DEFAULT.enable("keep_float", patterns=["*"])).diagnose().empty


def test_fixes_applied_in_turn_mend_causes_that_hide_one_another():
    clipping = DEFAULT.enable("activation_ranges", method="percentile", percentile=99)
    planted, causes = bench(UNEVEN, clipping.disable("equalize", "residual_qdq")), []
    for _ in range(2):
        finding = planted.diagnose().iloc[0]
        causes.append(finding.cause)
        planted.recipe = finding.fix
    assert causes == ["clipping", "float_fallback"]
    assert planted.diagnose().empty
    assert planted.run().accuracy.worst_sqnr > planted.run(DEFAULT).accuracy.worst_sqnr - 1


def test_a_damaged_model_has_its_accuracy_explained_before_its_speed():
    findings = imported(UNEVEN, activation_type=QuantType.QInt8).diagnose()
    assert list(findings.cause) == ["uneven_channels", "float_fallback"]


def test_giving_up_on_integers_comes_after_mending_them(monkeypatch):
    monkeypatch.setattr(Experiment, "race", p.timing(float_ms=1, integer_ms=3))
    findings = bench(p.convnet(), DEFAULT.disable("residual_qdq")).diagnose()
    assert list(findings.cause) == ["float_fallback", "slower_in_integers"]


def test_a_gain_comes_with_its_interval():
    finding = bench(UNEVEN, DEFAULT.disable("equalize")).diagnose().iloc[0]
    assert finding.verdict.startswith(f"SQNR better by {finding.gain:.1f} dB (")
    assert finding.fix == DEFAULT


def test_a_simulated_target_gets_no_finding_about_speed():
    recipe = wb.Recipe("tensorrt").disable("equalize", "smooth", "residual_qdq")
    assert list(bench(UNEVEN, recipe).diagnose().cause) == ["uneven_channels"]


@pytest.fixture(scope="module")
def file():
    return p.by_onnxruntime(UNEVEN, CALIBRATION)


def test_a_file_without_its_original_is_still_mended(file):
    finding = wb.Workbench(file, CALIBRATION).diagnose().iloc[0]
    assert finding.cause == "uneven_channels"
    assert finding.gain > 10


def test_without_calibration_a_cause_has_no_fix(file):
    finding = wb.Workbench(file, None, EVALUATION).diagnose().iloc[0]
    assert (finding.cause, finding.fix) == ("uneven_channels", None)
    assert "calibration samples" in finding.advice


def test_without_any_data_a_file_is_refused(file):
    with pytest.raises(wb.WorkbenchError, match="needs data"):
        wb.Workbench(file).diagnose()


UNPROTECTED = DEFAULT.disable("protect_sensitive")


def test_with_no_named_cause_the_budget_answers_and_mends_two_layers_together():
    planted = bench(p.cancelling(), UNPROTECTED)
    finding = planted.diagnose().iloc[0]
    assert (finding.cause, finding.severity) == ("largest_errors", "high")
    assert set(finding.nodes) <= {"c", "d"}
    assert "Ruled out: " in finding.evidence
    assert "saturation" in finding.evidence
    before, after = planted.run(), planted.run(finding.fix)
    assert after.accuracy.worst_sqnr > 25
    assert finding.gain == pytest.approx(after.compare(before).sqnr_delta, abs=0.1)
    assert list(after.formats.format[::3]) == ["w8a8", "w8a8"]


def test_a_format_that_is_too_coarse_is_answered_too():
    finding = bench(p.perceptron(), DEFAULT.enable("formats", default="w4")).diagnose().iloc[0]
    assert finding.cause == "largest_errors"
    assert "Weights hold 100%" in finding.evidence
    assert finding.gain > 6


@pytest.mark.parametrize("recipe", [DEFAULT, UNPROTECTED], ids=["protected", "plain"])
def test_a_spike_is_found_with_no_evaluation_data(recipe):
    proto = p.convnet()
    finding = wb.Workbench(proto, p.spiked(p.data(proto)[0]), recipe=recipe).diagnose().iloc[0]
    assert finding.cause == "outliers"
    assert "feed 3 reaches 150" in finding.evidence
    assert recipe == DEFAULT or finding.gain > 6


def test_no_fix_is_offered_whose_gain_was_not_measured(monkeypatch):
    monkeypatch.setattr(Experiment, "race", p.timing(float_ms=1, integer_ms=1, fixed=1))
    finding = bench(p.convnet(), DEFAULT.disable("residual_qdq")).diagnose().iloc[0]
    assert (finding.cause, finding.fix) == ("float_fallback", None)
    assert finding.verdict.startswith("no measurable change in speed")


def test_findings_come_as_they_are_found():
    result = bench(UNEVEN, DEFAULT.disable("equalize", "residual_qdq")).run()
    stages = [list(table.cause) for table in result.diagnose_stages()]
    assert stages[0] == ["uneven_channels"]
    assert stages[-1] == ["uneven_channels", "float_fallback"]


def test_at_the_time_limit_it_says_what_it_did_not_look_for():
    planted = bench(UNEVEN, DEFAULT.disable("equalize"))
    (finding,) = planted.diagnose(time_limit=1e-9).itertuples()
    assert finding.cause == "time_limit"
    assert "uneven_channels" in finding.evidence
    with pytest.raises(wb.WorkbenchError, match="more than 0 seconds"):
        planted.diagnose(time_limit=0)
