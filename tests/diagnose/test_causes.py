"""Each cause, planted in a healthy model, comes first, and its fix recovers the loss."""

import numpy as np
import pytest
from onnxruntime.quantization import CalibrationMethod, QuantFormat, QuantType

from tests.diagnose import planting as p
from tests.diagnose.planting import DEFAULT, bench, imported
from tests.models import kernels, run, sqnr
from workbench.diagnose import as_imported
from workbench.diagnose.causes.saturation import emulated
from workbench.diagnose.emulation import cpu_saturates
from workbench.diagnose.experiment import Experiment

SPREAD = np.geomspace(1, 100, p.WIDTH)
UNGUARDED = DEFAULT.disable("saturation_guard", "smooth")
POOL = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>"


@pytest.fixture(autouse=True)
def _even_timing(monkeypatch):
    monkeypatch.setattr(Experiment, "race", p.timing(float_ms=1, integer_ms=1))


def first_finding(planted, cause, node):
    finding = planted.diagnose().iloc[0]
    assert finding.cause == cause
    assert node in finding.nodes[:3]
    return finding


def keeping(share, **options):
    return DEFAULT.enable("activation_ranges", method="percentile", percentile=share, **options)


def cases(*rows):
    return [pytest.param(cause, *rest, id=f"{cause}, {how}") for cause, how, *rest in rows]


# fmt: off
LOSSES = cases(
    ("uneven_channels", "recipe", "first", p.convnet(SPREAD),
        lambda m: bench(m, DEFAULT.disable("equalize"))),
    ("uneven_channels", "MatMul", "first", p.perceptron(np.geomspace(1, 100, 64)),
        lambda m: bench(m, DEFAULT.disable("equalize", "smooth"))),
    ("uneven_channels", "file", "first", p.convnet(SPREAD), imported),
    ("uneven_channels", "QOperator", "first_quant", p.convnet(SPREAD),
        lambda m: imported(m, quant_format=QuantFormat.QOperator)),
    ("outliers", "recipe", "h", p.attention(50), lambda m: bench(m, DEFAULT.disable("smooth"))),
    ("outliers", "data", "first", p.convnet(), lambda m: bench(m, calibrating=p.spiked)),
    ("outliers", "file", "h", p.attention(50),
        lambda m: imported(m, nodes_to_quantize=["q", "k", "v", "y"])),
    ("outliers", "rounded gains", "h", p.attention(200, masked=0.0),
        lambda m: imported(m, per_channel=False)),
    ("outliers", "file and data", "first", p.convnet(),
        lambda m: imported(m, calibrating=p.spiked)),
    ("clipping", "recipe", "first", p.convnet(), lambda m: bench(m, keeping(95))),
    ("clipping", "one tensor", "second", p.convnet(),
        lambda m: bench(m, keeping(90, tensors=["b"]))),
    ("clipping", "file", "first", p.convnet(), lambda m: imported(
        m, calibrate_method=CalibrationMethod.Percentile, extra_options={"CalibPercentile": 95})),
    ("per_tensor_weights", "recipe", "first", p.with_dead_channel(),
        lambda m: bench(m, DEFAULT.disable("channel_scales"))),
    ("per_tensor_weights", "file", "first", p.with_dead_channel(),
        lambda m: imported(m, per_channel=False)),
    ("mixed_ranges", "recipe", "both", p.joined(50),
        lambda m: bench(m, DEFAULT.disable("equalize").enable("concat_scales", max_ratio=1000))),
    ("mixed_ranges", "file", "both", p.joined(50), imported),
    ("quantized_mask", "recipe", "masked", p.attention(masked=-1000.0),
        lambda m: bench(m, DEFAULT.enable("every_op_qdq"))),
    ("quantized_mask", "file", "masked", p.attention(), imported),
    ("quantized_mask", "infinite", "masked", p.attention(masked=-np.inf), imported),
    ("runtime_mismatch", "axis", "third", p.convnet(), lambda m: imported(m, p.along_inputs("w3"))),
)
# fmt: on


@pytest.mark.filterwarnings("ignore:invalid value")  # of the file with an infinite step
@pytest.mark.parametrize(("cause", "node", "model", "plant"), LOSSES)
def test_a_fix_recovers_lost_accuracy(cause, node, model, plant):
    planted, evaluation = plant(model), p.data(model)[1]
    finding = first_finding(planted, cause, node)
    results = planted.run(), planted.run(finding.fix), bench(model).run()
    broken, mended, healthy = (sqnr(model, result.model, evaluation) for result in results)
    assert (finding.kind, finding.severity) == ("accuracy", "high")
    assert mended - broken > 0.8 * (healthy - broken) > 5
    assert finding.gain == pytest.approx(mended - broken, abs=0.1)


@pytest.mark.parametrize(
    ("model", "plant"),
    [
        (p.detector(), imported),
        (p.regressor(), lambda m: bench(m, DEFAULT.disable("protect_outputs", "equalize"))),
    ],
    ids=["Concat", "one Conv"],
)
def test_mixed_ranges_in_an_output_are_found_though_sqnr_hides_them(model, plant):
    planted, evaluation = plant(model), p.data(model)[1]
    finding = first_finding(planted, "mixed_ranges", "y")
    exact, broken, mended = (
        run(each, evaluation).reshape(-1, 12, 24, 24)[:, 4:]
        for each in (model, planted.run().model, planted.run(finding.fix).model)
    )
    assert np.abs(mended - exact).mean() < np.abs(broken - exact).mean() / 10


def test_lengths_that_change_are_mended_before_the_rounding_and_not_after_it():
    planted = bench(p.stretching())
    (finding,) = planted.diagnose().query("kind == 'accuracy'").itertuples()
    assert (finding.cause, finding.severity) == ("changed_lengths", "medium")
    assert finding.nodes[:2] == ["length", "h"]
    assert planted.run().accuracy.outputs.resized[0] > 0
    mended = planted.run(finding.fix)
    assert mended.accuracy.outputs.resized[0] == 0
    assert list(mended.formats.format) == ["float", "w8a8"]


def test_two_pairs_that_the_runtime_merges_are_a_mismatch():
    model = p.convnet()
    planted, evaluation = imported(model, p.second_pair("second", 0.3, 0)), p.data(model)[1]
    finding = first_finding(planted, "runtime_mismatch", "first")

    def gap(result):
        optimized, literal = (sqnr(model, result.model, evaluation, on) for on in (True, False))
        return abs(optimized - literal)

    assert gap(planted.run()) > 4
    assert gap(planted.run(finding.fix)) < 0.5


@pytest.mark.parametrize(
    "plant",
    [lambda m: bench(m, UNGUARDED), lambda m: imported(m, reduce_range=False)],
    ids=["recipe", "file"],
)
def test_saturation_is_found_on_any_cpu(plant):
    planted = plant(p.perceptron(each=lambda weight: np.sign(weight) / 6))
    finding = first_finding(planted, "saturation", "first")
    assert finding.gain > 15
    assert ("emulated" in finding.verdict) == ("emulated" in finding.evidence) != cpu_saturates()
    assert "saturation" not in set(planted.diagnose(finding.fix).cause)


@pytest.mark.skipif(not cpu_saturates(), reason="only such a CPU can check the emulation")
@pytest.mark.parametrize("model", [p.convnet(), p.perceptron(each=np.sign)], ids=["Conv", "MatMul"])
def test_the_emulation_matches_a_cpu_that_saturates(model):
    planted = bench(model, UNGUARDED)
    case = Experiment(planted.run())
    assert case.baseline.worst_sqnr < case.as_written.worst_sqnr - 1
    assert emulated(case, case.result).worst_sqnr == pytest.approx(
        case.baseline.worst_sqnr, abs=0.1
    )


# fmt: off
FALLBACKS = cases(
    ("float_fallback", "int8 file", "second",
        lambda: imported(p.convnet(), activation_type=QuantType.QInt8)),
    ("float_fallback", "kept float", "second",
        lambda: bench(p.convnet(), DEFAULT.enable("keep_float", nodes=["second"]))),
    ("float_fallback", "residual", "sum",
        lambda: bench(p.convnet(), DEFAULT.disable("residual_qdq"))),
    ("float_fallback", "pool", "pool", lambda: bench(p.classifier(), DEFAULT.disable("pool_qdq"))),
    ("float_fallback", "left out", "second",
        lambda: imported(p.convnet(), nodes_to_quantize=["first"])),
    ("requantizing", "recipe", "middle",
        lambda: bench(p.sandwich("LeakyRelu"), DEFAULT.disable("elementwise_qdq"))),
    ("requantizing", "file", "middle",
        lambda: imported(p.sandwich(POOL), p.own_step("middle", 1.1))),
)
# fmt: on


@pytest.mark.parametrize(("cause", "node", "plant"), FALLBACKS)
def test_a_fix_brings_a_node_into_integers(cause, node, plant):
    planted = plant()
    finding = first_finding(planted, cause, node)
    before, after = (
        planted.run(r).kernels for r in (as_imported(planted.project, planted.recipe), finding.fix)
    )
    assert finding.kind == "speed"
    assert not before.integer[before.node == node].any()
    assert after.integer[after.node == node].any()


@pytest.mark.parametrize(
    "plant",
    [lambda m: bench(m, DEFAULT.disable("concat_scales")), imported],
    ids=["recipe", "file"],
)
def test_a_concat_of_unequal_scales_is_requantizing(plant):
    planted = plant(p.joined(1.3))
    finding = first_finding(planted, "requantizing", "both")
    for recipe, count in (None, 2), (finding.fix, 1):
        steps = planted.run(recipe).scales.query("tensor in ['left', 'right']").step
        assert steps.nunique() == count


@pytest.mark.parametrize("plant", [bench, imported])
def test_a_model_that_float_beats_is_returned_to_float(plant, monkeypatch):
    monkeypatch.setattr(Experiment, "race", p.timing(float_ms=1, integer_ms=3))
    planted = plant(p.sandwich("Relu"))
    finding = planted.diagnose().iloc[0]
    assert (finding.cause, finding.severity, finding.gain) == ("slower_in_integers", "high", 3)
    assert "3.00× slower" in finding.evidence
    assert "QLinearConv" not in kernels(planted.run(finding.fix)).values()


MINMAX = DEFAULT.enable("activation_ranges", method="minmax")
# fmt: off
DATA = cases(
    ("little_data", "one sample", 0, lambda: bench(p.convnet(), calibrating=lambda c: c[:1])),
    ("little_data", "one sequence", 10, lambda: bench(p.attention(), calibrating=lambda c: c[:1])),
    ("little_data", "two", 2, lambda: bench(p.attention(), MINMAX, lambda c: c[:2])),
    ("unlike_data", "too small", 20, lambda: bench(p.convnet(), calibrating=p.scaled(0.2))),
    ("unlike_data", "too large", 20, lambda: bench(p.convnet(), calibrating=p.scaled(255))),
    ("unlike_data", "shifted", 5, lambda: bench(p.convnet(), calibrating=p.scaled(1, shift=3))),
    ("unlike_data", "file", 20, lambda: imported(p.convnet(), calibrating=p.scaled(0.2))),
)
# fmt: on


@pytest.mark.parametrize(("cause", "least_gain", "plant"), DATA)
def test_unfit_data_gets_advice_and_its_measured_gain(cause, least_gain, plant):
    finding = plant().diagnose().iloc[0]
    assert (finding.cause, finding.kind, finding.fix) == (cause, "data", None)
    assert finding.advice.startswith("Calibrate on")
    assert finding.gain > least_gain


def test_a_branch_that_calibration_never_takes_is_named():
    planted = bench(p.branching(), calibrating=lambda c: [f for f in c if f["x"].mean() < 0])
    finding = first_finding(planted, "branch_not_taken", "y/then_branch/rare")
    assert (finding.fix, finding.severity) == (None, "medium")
