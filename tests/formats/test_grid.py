from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import model, run
from workbench.formats.grid import Grid
from workbench.formats.integer import INT8, UINT8, Integer

UINT16 = replace(UINT8, bits=16)
ENDS = st.floats(-1e6, 1e6, width=32)


@pytest.mark.parametrize(
    ("low", "high", "format", "step", "zero_point"),
    [
        (-1, 4.1, UINT8, 0.02, 50),
        (2, 5.1, UINT8, 0.02, 0),
        (-5.1, -2, UINT8, 0.02, 255),
        (-1, 4.1, Integer(symmetric=False), 0.02, -78),
        (-2.54, 1, INT8, 0.02, 0),
        (0, 65.535, UINT16, 0.001, 0),
        (0, 0, UINT8, 1 / 255, 0),
    ],
)
def test_the_grid_over_a_range(low, high, format, step, zero_point):
    grid = Grid.covering(format, low, high)
    assert (grid.step, grid.zero_point) == (pytest.approx(step), zero_point)


@settings(derandomize=True, deadline=None, database=None)
@given(ENDS, ENDS, st.sampled_from([UINT8, INT8, UINT16]))
def test_zero_is_exact_and_the_range_is_within_half_a_step(one, other, format):
    grid = Grid.covering(format, min(one, other), max(one, other))
    values = np.array([0, one, other, (one + other) / 2], np.float32)
    error = np.abs(grid.dequantize(grid.quantize(values)) - values)
    assert error[0] == 0
    assert error.max() <= 0.51 * grid.step


def test_halves_round_to_even_and_the_rest_saturates():
    values = np.array([0.25, 0.75, -0.25, -100, 1000], np.float32)
    assert Grid.of(UINT8, 0.5, 11).quantize(values).tolist() == [11, 13, 11, 0, 255]


def test_the_arithmetic_is_the_runtimes():
    grid = Grid(replace(UINT8, axis=1), np.float32([0.01, 0.02, 0.5]), np.uint8([0, 128, 255]))
    proto = model(
        """(float[4,3,50] x) => (float[4,3,50] y) {
            q = QuantizeLinear <axis = 1> (x, step, zero)
            y = DequantizeLinear <axis = 1> (q, step, zero) }""",
        step=grid.step,
        zero=grid.zero_point,
    )
    x = 2 * np.random.default_rng(0).standard_normal((4, 3, 50), np.float32)
    expected = run(proto, [{"x": x}], optimize=False)
    np.testing.assert_array_equal(grid.dequantize(grid.quantize(x)).ravel(), expected)
