import numpy as np
import pytest

import workbench as wb
from tests.models import declined, feeds, kernels, model, ops, sqnr

GAINS = np.geomspace(0.02, 5, 8)


def uneven(body, gains=GAINS):
    """Return a model in which `w` makes channels of very different ranges, and `v` undoes that."""
    w, u, v = np.random.default_rng(0).standard_normal((3, 8, 8, 1, 1)) / 3
    made, undone = gains.reshape(8, 1, 1, 1), 1 / gains.reshape(8, 1, 1)
    return model(
        f"(float[1,8,8,8] x) => (float[1,8,?,?] y) {{ h = Conv (x, w, b)  {body} }}",
        w=w * made,
        b=0.1 * gains,
        u=u * made,
        v=v * undone,
        wide=np.concatenate([v * undone] * 2, axis=1),
        zero=0.0,
        six=6.0,
    )


def with_and_without(proto, recipe=None):
    """Return the two results, and the dB that the pass gains on data that it has not seen."""
    recipe = (recipe or wb.Recipe()).disable("smooth", "protect_sensitive")
    bench, unseen = wb.Workbench(proto, feeds(proto)), feeds(proto, 8, seed=2)
    on, off = bench.run(recipe), bench.run(recipe.disable("equalize"))
    return on, off, sqnr(proto, on.model, unseen) - sqnr(proto, off.model, unseen)


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv (h, v)",
        "r = Relu (h)  y = Conv (r, v)",
        "r = LeakyRelu (h)  y = Conv (r, v)",
        "r = Clip (h, zero, six)  y = Conv (r, v)",
        "p = MaxPool <kernel_shape = [2, 2]> (h)  y = Conv (p, v)",
        "p = AveragePool <kernel_shape = [2, 2]> (h)  y = Conv (p, v)",
        "k = Conv (x, u)  s = Add (h, k)  y = Conv (s, v)",
        "k = Conv (x, u)  j = Concat <axis = 1> (h, k)  y = Conv (j, wide)",
    ],
)
def test_it_gains_accuracy_and_adds_no_work(body):
    on, off, gain = with_and_without(uneven(body))
    assert gain > 10
    assert ops(on.model) == ops(off.model)


@pytest.mark.parametrize("gate", ["r = HardSwish (h)", "s = Sigmoid (h)  r = Mul (h, s)"])
def test_it_reaches_across_a_gate_and_stays_integer(gate):
    on, _, gain = with_and_without(uneven(f"{gate}  y = Conv (r, v)"))
    assert gain > 10
    assert all(kernel.startswith("QLinear") for kernel in kernels(on).values())


def test_across_a_gate_it_must_gain_min_gain():
    recipe = wb.Recipe().enable("equalize", min_gain=100)
    on, off, _ = with_and_without(uneven("r = HardSwish (h)  y = Conv (r, v)"), recipe)
    assert on.fingerprint == off.fingerprint
    assert "would gain" in declined(on, "equalize")["h"]


def test_narrow_channels_get_more_levels():
    on, off, _ = with_and_without(uneven("r = Relu (h)  y = Conv (r, v)"))
    assert off.channels("r").levels.min() < 4
    assert on.channels("r").levels.min() > 64


def test_an_output_inside_the_region_keeps_its_values():
    proto = uneven("y = Conv (h, v)")
    proto.graph.output.append(
        model("(float[1] x) => (float[1,8,8,8] h) {h = Neg (x)}").graph.output[0]
    )
    on, _, _ = with_and_without(proto)
    assert "equalized" in set(on.steps["equalize"].changes.action)
    assert min(on.accuracy.sqnr.values()) > 28


def test_it_stops_at_an_integer_node_that_no_factor_passes():
    on, off, _ = with_and_without(uneven("m = Mul (h, h)  y = Conv (m, v)"))
    assert on.fingerprint == off.fingerprint
    assert "m cannot absorb a factor" in declined(on, "equalize").values()


def test_channels_that_seldom_fire_are_not_stretched_to_the_few_peaks_that_were_seen():
    proto = model(
        "(float[1, 64] x) => (float[1, 64] y) { h = Gemm(x, w, b) r = Relu(h) y = Gemm(r, v) }",
        w=(64, 64),
        v=(64, 64),
        b=np.full(64, -1.5),
    )
    recipe = wb.Recipe().disable("protect_sensitive")
    result = wb.quantize(proto, feeds(proto), recipe, evaluation=feeds(proto, 200, seed=2))
    assert "would gain" in declined(result, "equalize")["h"]
    assert result.accuracy.worst_sqnr > 25
