import numpy as np
import pytest

import workbench as wb
from tests.measure.pairs import compared, noisy, normal
from tests.models import feeds, model
from workbench.measure.gates import Gates

VALUES = normal(64, 1, 10)
LAYER = model("(float[n,8] x) => (float[n,5] y) { y = MatMul (x, w) }", w=(8, 5))


@pytest.mark.parametrize(("decibels", "status"), [(21, "good"), (19, "doubtful"), (11, "damaged")])
def test_the_status_follows_the_noise(decibels, status):
    comparison = compared(VALUES, noisy(VALUES, decibels))
    assert comparison.verdict.status == status
    assert f"{decibels}.0 dB" in comparison.verdict.reasons[0]
    assert any(status in warning for warning in comparison.warnings) == (status != "good")


def test_clean_logits_that_decide_otherwise_are_damaged():
    close = 100 + VALUES / 100
    comparison = compared(close, close[..., ::-1], "classes", labels=close.argmax(-1))
    assert comparison.accuracy.worst_sqnr > 60
    assert comparison.verdict.status == "damaged"
    assert "The top-1 goes from 100.0 to 0.0" in comparison.verdict.reasons[0]


def test_ruined_scores_beside_clean_boxes_are_damaged():
    wanted = np.random.default_rng(0).random((16, 1, 50, 5)) * [600, 600, 600, 600, 1]
    comparison = compared(wanted, wanted * [1, 1, 1, 1, 0])
    assert comparison.accuracy.worst_sqnr > 60
    assert comparison.verdict.status == "damaged"


def test_values_that_are_no_numbers_are_damage():
    original, other = (
        model(f"(float[1,10] x) => (float[1,10] y) {{ a = {op} (x)  y = Sqrt (a) }}")
        for op in ("Relu", "Identity")
    )
    data = np.abs(VALUES)
    data[5, 0, 0] = -1
    assert wb.compare(original, other, data).verdict.status == "damaged"


def test_three_samples_are_too_few_and_a_fall_to_a_third_is_not_called_no_change():
    wanted = np.eye(3)[:, None]
    comparison = compared(wanted, wanted[[0, 0, 0]], labels=[0, 1, 2])
    assert comparison.verdict.status == "unknown"
    assert "top-1 100.0 → 33.3 (too few samples to tell" in str(comparison.accuracy)


def test_a_float_model_at_chance_leaves_it_unknown():
    comparison = compared(VALUES, VALUES, labels=np.arange(64) % 10)
    assert comparison.verdict.status == "unknown"
    assert "at chance" in comparison.warnings[0]
    assert "at chance" in Gates().failures(comparison)[0]


def test_blank_data_shows_nothing():
    result = wb.quantize(LAYER, np.zeros((32, 8), np.float32))
    assert result.verdict.status == "unknown"
    assert "blank" in result.warnings[0]


def test_raw_bytes_are_doubted():
    result = wb.quantize(
        LAYER, np.random.default_rng(0).integers(256, size=(32, 8), dtype=np.uint8)
    )
    assert result.verdict.status == "doubtful"
    assert "Raw uint8" in result.warnings[0]


def test_without_data_or_a_reference_it_is_unknown():
    quantized = wb.quantize(LAYER, feeds(LAYER)).model
    for data in (None, feeds(LAYER)):
        assert wb.Workbench(quantized, None, data).run().verdict.status == "unknown"


def test_a_simulated_target_has_no_speed():
    verdict = wb.quantize(LAYER, feeds(LAYER), wb.Recipe("tensorrt")).verdict
    assert (verdict.status, verdict.speed) == ("good", None)


@pytest.mark.parametrize(
    ("gates", "message"),
    [
        (Gates(min_sqnr=20), None),
        (Gates(min_sqnr=29.9), "may be under 29.9. More samples would tell"),
        (Gates(min_sqnr=35), "which is under 35"),
        (Gates(max_drop=0.01), "No drop can be established"),
        (Gates(min_speedup=100), "The speed-up is"),
    ],
)
def test_a_gate_is_met_only_by_a_whole_interval(gates, message):
    failures = gates.failures(compared(VALUES, noisy(VALUES, 30)))
    assert [message in each for each in failures] == [True] * bool(message)


def test_a_notebook_shows_an_error_as_its_message(capsys):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_cell("import workbench as wb\nwb.example('mobilnet')")
    (line,) = capsys.readouterr().out.splitlines()
    assert "Did you mean 'mobilenet'" in line
