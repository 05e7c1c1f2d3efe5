"""Operators without an integer kernel, whose weights shrink all the same."""

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.models import declined, feeds, model, sqnr

APART = np.array([1, 0.01])[:, None, None]
RANDOM = np.random.default_rng(0)


def contrib(proto):
    proto.opset_import.add(domain="com.microsoft", version=1)
    return proto


MODELS = {
    "lstm": model(
        "(float[5,1,64] x) => (float[5,1,1,64] y, float[1,1,64] h) "
        "{ y, h = LSTM <hidden_size = 64> (x, w, r) }",
        w=RANDOM.normal(size=(1, 256, 64)) / 8,
        r=RANDOM.normal(size=(1, 256, 64)) / 8,
    ),
    "gru, both ways": model(
        "(float[5,1,64] x) => (float[5,2,1,64] y) "
        '{ y = GRU <hidden_size = 64, direction = "bidirectional"> (x, w, r) }',
        w=RANDOM.normal(size=(2, 192, 64)) / 8 * APART,
        r=RANDOM.normal(size=(2, 192, 64)) / 8 * APART,
    ),
    "einsum over heads": model(
        '(float[4,2,64] x) => (float[4,2,48] y) { y = Einsum <equation = "bhi,hio->bho"> (x, w) }',
        w=(2, 64, 48),
    ),
    "attention": contrib(
        model(
            "(float[1,6,64] x) => (float[1,6,64] y) "
            "{ y = com.microsoft.Attention <num_heads = 4> (x, w, b) }",
            w=(64, 192),
            b=(192,),
        )
    ),
}
LEFT = model("(float[64,4] x) => (float[48,4] y) { y = MatMul (w, x) }", w=(48, 64))


@pytest.mark.parametrize("with_data", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_by_default_they_take_a_quarter(name, with_data):
    proto, data = MODELS[name], feeds(MODELS[name], 4)
    result = wb.quantize(proto, data if with_data else None)
    assert list(result.formats.format) == ["w8"]
    assert result.size < 0.29 * result.float_size
    assert sqnr(proto, result.model, data) > 38
    assert not {"Cast", "DequantizeLinear"} & set(result.kernels.kernel)


@pytest.mark.parametrize("proto", [*MODELS.values(), LEFT], ids=[*MODELS, "on the left"])
def test_they_can_have_four_bits_with_a_short_last_block(proto):
    for block in (16, 256):
        result = wb.quantize(proto, None, wb.Recipe().enable("formats", default="w4", block=block))
        onnx.checker.check_model(result.model, full_check=True)
        assert result.size < 0.21 * result.float_size
        assert sqnr(proto, result.model, feeds(proto, 4)) > 15


@pytest.mark.parametrize("name", ["w8", "w4"])
def test_a_model_that_cannot_reach_opset_21_has_blocks_all_the_same(name):
    body = "n = GroupNormalization <num_groups = 2> (x, g, g)  y = MatMul (n, w)"
    proto = model(f"(float[1,4,64] x) => (float[1,4,8] y) {{ {body} }}", 18, g=(2,), w=(64, 8))
    result = wb.quantize(proto, None, wb.Recipe().enable("formats", default=name, block=16))
    assert (list(result.formats.format), result.model.opset_import[0].version) == (["w8"], 18)
    assert sqnr(proto, result.model, feeds(proto, 4)) > 40


@pytest.mark.parametrize("with_data", [True, False])
@pytest.mark.parametrize("product", ["MatMul (column, x)", "MatMul (t, row)"])
def test_the_angles_of_rotary_positions_stay_exact(product, with_data):
    frequencies = np.geomspace(1, 1e-4, 32)
    proto = model(
        f"(float[1,9] x) => (float[?,?] y) {{ t = Transpose (x)  a = {product}  y = Sin (a) }}",
        column=frequencies[:, None],
        row=frequencies[None],
    )
    data = [{"x": np.float32([100 * np.arange(9)])}]
    assert sqnr(proto, wb.quantize(proto, data if with_data else None).model, data) > 100


def test_a_weight_on_the_left_has_8_bits_beside_16_bit_activations():
    result = wb.quantize(LEFT, feeds(LEFT), wb.Recipe().enable("formats", default="w8a16"))
    assert list(result.formats.format) == ["w8a16"]


def test_4_bit_codes_raise_the_ir_version_even_if_the_opset_stays():
    proto = model("(float[1,64] x) => (float[1,8] y) { y = MatMul (x, w) }", 21, w=(64, 8))
    assert (
        wb.quantize(proto, None, wb.Recipe().enable("formats", default="w4")).model.ir_version == 10
    )


def test_each_direction_has_steps_of_its_own():
    steps = wb.quantize(MODELS["gru, both ways"]).scales.query("tensor == 'w'").step.to_numpy()
    assert steps[:192].min() > 20 * steps[192:].max()


@pytest.mark.parametrize(
    "name", ["smooth", "adaptive_rounding", "bias_correction", "saturation_guard"]
)
def test_the_passes_that_help_layers_decline_them(name):
    result = wb.quantize(MODELS["lstm"], feeds(MODELS["lstm"], 2), wb.Recipe().enable(name))
    assert "LSTM is not one product" in declined(result, name)["y"]
