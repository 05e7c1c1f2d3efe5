import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, model, run
from tests.passes.place.placing import placed, quantized, without

UNEVEN = np.diag([640.0] * 4 + [1] * 4).reshape(8, 8, 1, 1)
FEED = {"x": np.random.default_rng(0).uniform(-1, 1, (1, 8, 6, 6)).astype(np.float32)}


def error_of_quiet_channels(result):
    return np.abs(run(result.model, [FEED]).reshape(8, 6, 6) - FEED["x"][0])[4:].max()


def test_a_head_with_boxes_and_scores_gives_float():
    result = placed("y = Conv (x, uneven)", uneven=UNEVEN)
    assert quantized(result) == {"x"}
    assert "weight" in set(result.scales.kind)
    assert error_of_quiet_channels(result) < 0.05


def test_when_off_the_scores_are_lost():
    result = placed("y = Conv (x, uneven)", without("protect_outputs"), uneven=UNEVEN)
    assert error_of_quiet_channels(result) > 0.5


def test_an_even_head_keeps_its_integer_kernel():
    assert quantized(placed("y = Conv (x, w)")) == {"x", "y"}


def test_a_tensor_that_a_layer_reads_is_not_its_business():
    result = placed("c = Conv (x, uneven); y = Conv (c, w)", uneven=UNEVEN)
    assert "c" in quantized(result)


@pytest.mark.parametrize(
    ("given", "made", "weight"),
    [
        ("[1, 16, 2048]", "[1, 1, 2048]", (1, 16, 1)),
        ("[1, 16, 32, 32]", "[1, 3, 32, 32]", (3, 16, 1, 1)),
    ],
    ids=["sound", "picture"],
)
def test_the_last_conv_of_a_signal_keeps_all_its_levels(given, made, weight):
    proto = model(
        f"(float{given} x) => (float{made} y) {{ c = Conv(x, w)  y = Tanh(c) }}", w=weight
    )
    data = feeds(proto, 8)
    assert len(np.unique(run(wb.quantize(proto, data).model, data))) > 2000
