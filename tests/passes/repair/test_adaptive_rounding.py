import numpy as np
import pytest

from tests.models import declined, feeds, sqnr
from tests.passes.place.placing import having, quantize
from tests.passes.repair.layers import largest_pair_sum, layer, weight_codes

ADAPTIVE = having("adaptive_rounding").disable("bias_correction")
#: With 16-bit activations, the error that is left is the weights'.
WEIGHTS_ONLY = ADAPTIVE.enable("activation_ranges", bits=16)


def correlated(proto, seed):
    """Return feeds that are mostly a mixture of three fixed patterns."""
    patterns = np.stack([feed["x"] for feed in feeds(proto, 3, seed=0)])
    mixes = np.random.default_rng(seed).standard_normal((32, 3), np.float32)
    noise = feeds(proto, 32, seed)
    return [
        {"x": np.tensordot(mix, patterns, 1) + feed["x"] / 20}
        for mix, feed in zip(mixes, noise, strict=True)
    ]


def test_inputs_that_always_agree_share_out_the_error():
    proto = layer("MatMul", "1,4", w=[[1.27], [0.004], [0.004], [0.004]])
    data = [{"x": np.float32([[0, n, n, n]])} for n in range(1, 5)]
    recipe = ADAPTIVE.disable("saturation_guard")
    assert sorted(weight_codes(quantize(proto, data, recipe)).ravel()) == [0, 0, 1, 127]
    nearest = quantize(proto, data, recipe.disable("adaptive_rounding"))
    assert weight_codes(nearest).ravel().tolist() == [127, 0, 0, 0]


@pytest.mark.parametrize(
    "proto",
    [
        layer("MatMul", "1,2,96", w=(96, 8)),
        layer("Gemm <transB = 1>", "1,32", w=(8, 32), b=(8,)),
        layer("Conv <pads = [1, 1, 1, 1]>", "1,8,2,2", w=(8, 8, 3, 3)),
        layer("Conv <group = 2, strides = [2, 2], dilations = [2, 1]>", "1,16,5,5", w=(8, 8, 3, 3)),
        layer('Conv <auto_pad = "SAME_UPPER">', "1,16,2", w=(8, 16, 2)),
        layer('Conv <auto_pad = "SAME_LOWER", strides = [2]>', "1,16,4", w=(8, 16, 3)),
        layer('Conv <auto_pad = "SAME_UPPER", strides = [2]>', "1,16,4", w=(8, 16, 3)),
    ],
    ids=["matmul", "gemm", "padded", "grouped", "even kernel", "same lower", "same upper"],
)
def test_the_output_error_falls_on_data_that_was_not_seen(proto):
    recipes = WEIGHTS_ONLY, WEIGHTS_ONLY.disable("adaptive_rounding")
    on, off = (quantize(proto, correlated(proto, 1), recipe).model for recipe in recipes)
    unseen = correlated(proto, 2)
    assert sqnr(proto, on, unseen, False) > sqnr(proto, off, unseen, False) + 5


def test_it_stays_within_the_guards_bound():
    proto = layer("MatMul", "1,64", w=np.random.default_rng(0).uniform(0.98, 1, (64, 32)))
    data = [{"x": np.minimum(np.abs(feed["x"]), 0.5)} for feed in correlated(proto, 1)]
    result = quantize(proto, data, ADAPTIVE)
    assert (weight_codes(result) != weight_codes(quantize(proto, data))).any()
    assert largest_pair_sum(result) <= 32767


def test_an_input_that_is_always_zero_leaves_the_nearest_codes():
    proto, zeros = layer("MatMul", "1,8", w=(8, 4)), [{"x": np.zeros((1, 8), np.float32)}]
    adaptive, nearest = quantize(proto, zeros, ADAPTIVE), quantize(proto, zeros)
    np.testing.assert_array_equal(weight_codes(adaptive), weight_codes(nearest))


def test_a_transposed_convolution_is_declined():
    proto = layer("ConvTranspose", "1,4,4", w=(4, 4, 2))
    assert (
        "only a plain"
        in declined(quantize(proto, feeds(proto), ADAPTIVE), "adaptive_rounding")["y"]
    )
