import numpy as np
import pytest

import workbench as wb
from tests.models import declined, feeds, kernels, model, ops, sqnr
from tests.passes.prepare.preparing import prepared


def upsampling(settings, kernel, outputs=6, after="Relu (t)"):
    body = f"t = ConvTranspose <{settings}> (x, w, b)  y = {after}"
    text = f"(float[N,8,5,4] x) => (float[N,6,?,?] y) {{ {body} }}"
    return model(text, w=(8, outputs, *kernel), b=(6,))


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (upsampling("strides = [2,2]", (2, 2)), "Conv Relu DepthToSpace"),
        (upsampling("strides = [3,3], group = 2", (3, 3), 3), "Conv Relu DepthToSpace"),
        (upsampling("strides = [2,2]", (4, 2), after="Tanh (t)"), "Conv DepthToSpace Tanh"),
        (upsampling("strides = [2,2], pads = [2,2,2,2]", (6, 6)), "Conv Relu DepthToSpace"),
        (upsampling("strides = [2,2], pads = [1,1,1,1]", (4, 4)), "Conv Relu DepthToSpace Slice"),
        (
            upsampling("strides = [2,2], pads = [3,0,1,2], output_padding = [1,1]", (4, 4)),
            "Conv Relu DepthToSpace Slice",
        ),
        (upsampling("pads = [1,0,1,2]", (3, 3)), "Conv Relu"),
    ],
)
def test_it_computes_the_same_from_as_many_weights(proto, expected):
    result = prepared(proto, "subpixel_conv")
    assert ops(result.model) == expected.split()
    assert result.size < result.float_size + 300


@pytest.mark.parametrize(
    ("settings", "kernel", "reason"),
    [
        ("strides = [2,2]", (3, 3), "does not divide"),
        ("strides = [2,1]", (2, 2), "not the same"),
        ("strides = [2,2], dilations = [2,2]", (2, 2), "dilations"),
        ("strides = [2,2], output_padding = [1,1]", (2, 2), "size of its own"),
    ],
)
def test_others_stay(settings, kernel, reason):
    result = prepared(upsampling(settings, kernel), "subpixel_conv")
    assert reason in declined(result, "subpixel_conv")["t"]


def test_a_depthwise_one_stays():
    body = "y = ConvTranspose <strides = [2,2], group = 8> (x, w)"
    proto = model(f"(float[1,8,4,4] x) => (float[1,8,?,?] y) {{ {body} }}", w=(8, 1, 4, 4))
    assert "depthwise" in declined(prepared(proto, "subpixel_conv"), "subpixel_conv")["y"]


def test_in_integers_it_takes_any_batch_and_size():
    body = "t = ConvTranspose <strides = [2,2]> (x, w)  r = Relu (t)  y = Conv (r, v)"
    proto = model(
        f"(float[N,8,H,W] x) => (float[N,8,?,?] y) {{ {body} }}", w=(8, 8, 2, 2), v=(8, 8, 1, 1)
    )
    x = np.random.default_rng(0).normal(size=(16, 8, 5, 3)).astype(np.float32)
    quantized = wb.quantize(proto, [{"x": x}]).model
    assert sqnr(proto, quantized, [{"x": x[:0]}, {"x": x[:3, :, :2]}]) > 28


def test_a_float16_weight_that_stays_float_is_stored_as_it_came():
    half = np.random.default_rng(0).normal(size=(8, 6, 4, 4)).astype(np.float16)
    body = "w = Cast <to = 1> (half)  y = ConvTranspose <strides = [2,2]> (x, w)"
    proto = model(f"(float[1,8,5,4] x) => (float[1,6,?,?] y) {{ {body} }}", half=half)
    assert prepared(proto, "fold_constants", "subpixel_conv").size < 1.2 * half.nbytes


def test_it_runs_in_integers_and_channels_are_equalized_across_it():
    random, uneven = np.random.default_rng(0), np.geomspace(0.01, 1, 16)[:, None, None]
    proto = model(
        """(float[1,16,6,6] x) => (float[1,16,12,12] y) {
            t = ConvTranspose <strides = [2,2], pads = [1,1,1,1]> (x, w)
            r = Relu (t)  y = Conv (r, v) }""",
        w=random.normal(size=(16, 16, 4, 4)) * uneven,
        v=random.normal(size=(16, 16, 1, 1)) / uneven,
    )
    result = wb.quantize(proto, data := feeds(proto))
    assert kernels(result)["t"] == "QLinearConv"
    assert list(result.kernels.kernel).count("QuantizeLinear") == 1
    assert "DepthToSpace" not in set(result.kernels.kernel)
    assert sqnr(result.model, wb.quantize(result.model).model, data) > 100
    assert sqnr(proto, result.model, data) > 28


def test_it_is_skipped_where_the_layer_will_compute_in_float():
    proto, w8 = upsampling("strides = [2,2]", (2, 2)), wb.Recipe().enable("formats", default="w8")
    for result in (wb.quantize(proto), wb.quantize(proto, feeds(proto), w8)):
        assert "ConvTranspose" in ops(result.model)
        assert list(result.formats.format) == ["w8"]
