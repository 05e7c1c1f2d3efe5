import numpy as np
import pytest

import workbench as wb
from tests.models import declined, feeds, model, run
from tests.passes.place.placing import quantize, without
from tests.passes.repair.layers import layer

UNGUARDED = without("saturation_guard", "activation_ranges", "subpixel_conv")


def rounded_down(*shape):
    """Return `[output, …]` weights with the step 0.01, in which all but one lose 0.004."""
    weight = np.full(shape, 0.004)
    weight.reshape(len(weight), -1)[:, 0] = 1.27
    return weight


def mean_errors(proto, data, quantize=quantize):
    """Return the mean error of the output, with the pass and without it."""
    results = (quantize(proto, data, r) for r in (UNGUARDED, UNGUARDED.disable("bias_correction")))
    return [np.mean(run(each.model, data, optimize=False) - run(proto, data)) for each in results]


def around_two(proto):
    return [{"x": 2 + feed["x"] / 2} for feed in feeds(proto)]


def test_a_bias_worked_out_by_hand():
    proto = layer("Gemm <transB = 1>", "1,6", w=rounded_down(1, 6), b=[1.0])
    on, off = mean_errors(proto, [{"x": np.full((1, 6), 2.55, np.float32)}])
    assert (on, off) == pytest.approx((0, -5 * 0.004 * 2.55), abs=1e-4)


@pytest.mark.parametrize(
    "proto",
    [
        layer("Conv", "1,8,8,8", w=rounded_down(4, 8, 3, 3), b=(4,)),
        layer("Conv", "1,8,8,8", w=rounded_down(4, 8, 3, 3)),
        layer("Conv <group = 2>", "1,8,8,8", w=rounded_down(4, 4, 3, 3), b=(4,)),
        layer("Conv <group = 8>", "1,8,8,8", w=rounded_down(8, 1, 3, 3), b=(8,)),
        layer(
            "ConvTranspose <strides = [2, 2]>",
            "1,8,8,8",
            w=rounded_down(4, 8, 2, 2).swapaxes(0, 1),
            b=(4,),
        ),
        model(
            "(float[1,9,16] x) => (float[1,9,4] y) { h = MatMul (x, w)  y = Add (h, b) }",
            w=rounded_down(4, 16).T,
            b=(4,),
        ),
    ],
    ids=["conv", "no bias", "grouped", "depthwise", "transposed", "matmul and add"],
)
def test_the_mean_error_goes(proto):
    on, off = mean_errors(proto, around_two(proto))
    assert off < -0.05
    assert abs(on) < abs(off) / 20


def test_it_allows_for_a_smoothed_input():
    gains = np.geomspace(1, 50, 16).astype(np.float32)
    w = np.random.default_rng(0).standard_normal((1, 16)) / gains
    proto = layer("Gemm <transB = 1>", "512,16", w=w, b=[0.0])
    data = [{"x": feed["x"] * gains} for feed in around_two(proto)]
    assert "smoothed" in set(wb.quantize(proto, data).steps["smooth"].changes.action)
    on, off = mean_errors(proto, data, wb.quantize)
    assert abs(on) < abs(off) / 5


def test_a_matmul_is_given_no_bias_that_it_lacks():
    proto = layer("MatMul", "1,4,16", w=(16, 4))
    assert "would cost time" in declined(quantize(proto, feeds(proto)), "bias_correction")["y"]


def test_a_bias_inside_a_fused_operator_is_corrected():
    body = "h = MatMul (x, w)  y = com.microsoft.BiasGelu (h, b)"
    proto = model(
        f"(float[1,9,16] x) => (float[1,9,4] y) {{ {body} }}", w=rounded_down(4, 16).T, b=[9.0] * 4
    )
    proto.opset_import.add(domain="com.microsoft", version=1)
    on, off = mean_errors(proto, around_two(proto))
    assert off < -0.05
    assert abs(on) < abs(off) / 20
