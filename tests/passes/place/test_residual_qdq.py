import pytest

import workbench as wb
from tests.models import declined, feeds, kernels, model
from tests.passes.place.placing import placed, without

BLOCK = "h = Conv (x, w); c = Conv (h, v); {skip}; s = Add (c, k); r = Relu (s); y = Conv (r, w)"
SKIPS = ["k = Identity (h)", "k = Conv (h, w)"]


@pytest.mark.parametrize("skip", SKIPS)
def test_a_block_is_integer_from_end_to_end(skip):
    result = placed(BLOCK.format(skip=skip))
    assert set(kernels(result).values()) == {"QLinearConv", "QLinearAdd"}
    assert (result.kernels.kernel == "QuantizeLinear").sum() == 1


@pytest.mark.parametrize("skip", SKIPS)
def test_when_off_the_add_does_not_fuse_by_accident(skip):
    result = placed(BLOCK.format(skip=skip), without("residual_qdq"))
    assert not result.kernels.query("node == 's'").integer.any()


def test_an_add_that_broadcasts_is_no_residual():
    body = "c = Conv (x, w); mean = GlobalAveragePool (c); s = Add (c, mean); y = Conv (s, v)"
    assert placed(body).steps["residual_qdq"].changes.empty


def test_a_transformers_residual_stays_float():
    body = "h = MatMul (x, m); s = Add (h, x); y = Softmax (s)"
    assert "ends in float" in declined(placed(body, x="4,8", rank=2), "residual_qdq")["s"]


def test_a_stream_that_a_conv_only_starts_stays_float():
    """As in a vision transformer: the patches are embedded, and each block ends in a MatMul."""
    proto = model(
        """(float[1, 3, 16] x) => (float[1, 16, 32] y) {
            patches = Conv(x, embed)  tokens = Transpose<perm = [0, 2, 1]>(patches)
            normal = LayerNormalization(tokens, gain)  block = MatMul(normal, w)
            stream = Add(tokens, block)  y = LayerNormalization(stream, gain) }""",
        embed=(32, 3, 1),
        gain=(32,),
        w=(32, 32),
    )
    scales = wb.quantize(proto, feeds(proto), wb.Recipe().disable("protect_sensitive")).scales
    assert set(scales.tensor[scales.kind == "activation"]) == {"x", "patches", "normal"}
