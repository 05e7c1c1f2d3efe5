import numpy as np
import pytest

import workbench as wb
from tests.diagnose.planting import cancelling, convnet
from tests.models import declined, feeds, kernels, model, run, sqnr
from workbench.runtime.session import Session

OFF = wb.Recipe().disable("protect_sensitive")


@pytest.fixture(scope="module")
def bench():
    return wb.Workbench(cancelling(), feeds(cancelling()))


def closeness(result):
    return sqnr(cancelling(), result.model, feeds(cancelling(), seed=2))


def test_it_mends_the_layers_that_need_it_and_says_why(bench):
    result = bench.run()
    assert closeness(bench.run(OFF)) < 10 < 25 < closeness(result)
    assert {kernels(result)[node] for node in "ay"} == {"MatMulIntegerToFloat"}
    changes = result.steps["protect_sensitive"].changes
    assert "calibration samples come out at" in changes.reason[0]
    assert set(changes.node[1:]) == {"c", "d"}
    assert changes.reason[1:].str.contains("% of the error").all()


def test_a_healthy_model_is_left_as_it_is():
    healthy = wb.Workbench(convnet(), feeds(convnet()))
    assert healthy.run().fingerprint == healthy.run(OFF).fingerprint
    assert "meets the aim of 25" in declined(healthy.run(), "protect_sensitive")[""]


@pytest.mark.parametrize(("aim", "formats"), [(38, {"w8"}), (90, {"float"})])
def test_where_integers_cannot_reach_the_aim_it_gives_them_up(aim, formats):
    proto = model("(float[1, 16, 32] x) => (float[1, 16, 32] y) { y = Conv(x, w) }", w=(16, 16, 1))
    result = wb.quantize(proto, feeds(proto), wb.Recipe().enable("protect_sensitive", min_sqnr=aim))
    assert set(result.formats.format) == formats
    assert sqnr(proto, result.model, feeds(proto, seed=2)) > aim


def test_its_choices_stand_while_other_passes_are_switched_and_nothing_runs(bench, monkeypatch):
    chosen = list(bench.run().formats.format)
    monkeypatch.setattr(Session, "__call__", None)
    for name in ("smooth", "channel_scales", "bias_correction", "activation_ranges"):
        assert list(bench.run(bench.recipe.disable(name)).formats.format) == chosen


def test_it_does_not_hide_what_switching_another_pass_off_does():
    uneven = convnet(np.geomspace(1, 100, 32))
    each = wb.Workbench(uneven, feeds(uneven))
    assert each.run(each.recipe.disable("equalize", "smooth")).accuracy.worst_sqnr < 20


def test_a_format_that_was_asked_for_stays(bench):
    formats = bench.run(bench.recipe.enable("formats", nodes={"d": "w8a8"})).formats
    assert dict(zip(formats.node, formats.format, strict=True))["d"] == "w8a8"
    assert set(bench.run(bench.recipe.enable("formats", default="w8")).formats.format) == {"w8"}


def test_the_file_depends_on_nothing_but_the_model_the_calibration_data_and_the_recipe(bench):
    other = wb.quantize(cancelling(), feeds(cancelling()), evaluation=feeds(cancelling(), seed=5))
    assert other.fingerprint == bench.run().fingerprint


@pytest.mark.usefixtures("openvino_in_float32")
@pytest.mark.parametrize("target", ["openvino", "tensorrt"])
def test_it_protects_on_every_target(target):
    result = wb.quantize(cancelling(), feeds(cancelling()), wb.Recipe(target))
    assert sqnr(cancelling(), result.model, feeds(cancelling(), seed=2), optimize=False) > 25
    assert "w8a8" in set(result.formats.format)
    if target == "openvino":
        pytest.importorskip("openvino")
    assert result.accuracy.worst_sqnr > 25


def test_an_aim_of_ones_own_is_strict():
    recipe = wb.Recipe().enable("protect_sensitive", min_sqnr=30)
    assert recipe["protect_sensitive"].enough == 30
    assert recipe.enable("protect_sensitive", enough=20)["protect_sensitive"].min_sqnr == 30


def test_lengths_that_a_model_chooses_do_not_pass_for_damage():
    """Now and then a length is rounded the other way, which changes every value after it."""
    proto = model(
        """(float[16, 64] x) => (float[?] y) {
            h = MatMul(x, w1)  squares = Mul(h, h)  long = ReduceSum<keepdims = 0>(squares)
            length = Ceil(long)  places = Range(zero, length, one)  phase = Mul(length, length)
            shifted = Add(places, phase)  y = Sin(shifted) }""",
        w1=(64, 64),
        zero=np.float32(0),
        one=np.float32(1),
    )
    result = wb.quantize(proto, feeds(proto))
    assert list(result.formats.format) == ["w8a8"]


def test_with_feeds_too_large_for_a_budget_the_weights_alone_are_quantized(monkeypatch):
    monkeypatch.setattr("workbench.runtime.trace._MOST_BYTES", 1000)
    result = wb.quantize(cancelling(), feeds(cancelling()))
    assert set(result.formats.format) == {"w8"}
    with pytest.raises(wb.WorkbenchError, match="Give smaller feeds"):
        _ = result.error_budget


def test_the_pauses_of_a_sound_stay_quiet():
    """A background that is far under a step is rounded up to one, which SQNR hardly sees."""
    proto = model(
        "(float[1, 8, 16384] x) => (float[1, 1, 16384] y) { h = Conv(x, a, b)  y = Conv(h, w, c) }",
        a=np.eye(8)[:, :, None],
        b=np.linspace(-0.1, 0.1, 8),
        w=np.full((1, 8, 1), 0.03) * np.linspace(1, 2, 8)[:, None],
        c=[-0.03 * np.linspace(1, 2, 8) @ np.linspace(-0.1, 0.1, 8)],
    )
    loudness = np.repeat(np.float32([1, 0.003]), [15360, 1024])
    data = [{"x": feed["x"] * loudness} for feed in feeds(proto, 4)]

    def rise(recipe):
        result = wb.quantize(proto, data, recipe, outputs={"y": "sound"})
        ours, theirs = (run(each, data[:1])[-1024:] for each in (result.model, proto))
        return abs(10 * np.log10(np.sum(ours**2) / np.sum(theirs**2)))

    assert rise(wb.Recipe()) < 1 < 3 < rise(OFF)
