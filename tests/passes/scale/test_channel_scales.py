import numpy as np
import pytest

from tests.models import declined, feeds, model, sqnr, step_of
from tests.passes.place.placing import quantize, without

UNGUARDED = without("saturation_guard")
#: By output channel, then by input channel.
WEIGHT = np.array([[1.27, -0.5], [0.1, -2.54], [0, 0]])


def quantized(node, x, y, w, recipe=UNGUARDED):
    proto = model(f"(float[{x}] x) => (float[{y}] y) {{ y = {node} (x, w) }}", w=w)
    result = quantize(proto, data := feeds(proto, 8), recipe)
    assert sqnr(proto, result.model, data, optimize=False) > 25
    return result


@pytest.mark.parametrize(
    "layer",
    [
        ("Conv", "1,2,4,4", "1,3,4,4", WEIGHT[..., None, None]),
        ("ConvTranspose", "1,2,4", "1,3,4", WEIGHT.T[..., None]),
        ("Gemm <transB = 1>", "4,2", "4,3", WEIGHT),
        ("Gemm", "4,2", "4,3", WEIGHT.T),
        ("MatMul", "1,4,2", "1,4,3", WEIGHT.T),
    ],
    ids=lambda layer: layer[0],
)
def test_each_output_channel_has_its_step_and_an_empty_one_the_widest(layer):
    assert step_of(quantized(*layer), "w") == pytest.approx([0.01, 0.02, 0.02])


def test_when_off_a_weight_has_one_step():
    result = quantized("MatMul", "4,2", "4,3", WEIGHT.T, UNGUARDED.disable("channel_scales"))
    assert step_of(result, "w") == pytest.approx([0.02])


def test_a_stack_of_matrices_keeps_one_step():
    result = quantized("MatMul", "2,4,2", "2,4,3", np.stack([WEIGHT.T] * 2))
    assert "stack of matrices" in declined(result, "channel_scales")["y"]
    assert step_of(result, "w") == pytest.approx([0.02])
