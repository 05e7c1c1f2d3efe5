import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import model, run
from workbench.formats.grid import Grid

ENDS = st.floats(-1e6, 1e6, width=32)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "symmetric", "step", "zero_point"),
    [
        (-1, 4.1, np.uint8, False, 0.02, 50),
        (2, 5.1, np.uint8, False, 0.02, 0),
        (-5.1, -2, np.uint8, False, 0.02, 255),
        (-1, 4.1, np.int8, False, 0.02, -78),
        (-2.54, 1, np.int8, True, 0.02, 0),
        (0, 65.535, np.uint16, False, 0.001, 0),
        (0, 0, np.uint8, False, 1 / 255, 0),
    ],
)
def test_the_grid_over_a_range(low, high, dtype, symmetric, step, zero_point):
    grid = Grid.covering(low, high, dtype, symmetric)
    assert (grid.step, grid.zero_point, grid.dtype) == (pytest.approx(step), zero_point, dtype)


@settings(derandomize=True, deadline=None, database=None)
@given(ENDS, ENDS, st.sampled_from([(np.uint8, False), (np.int8, True), (np.uint16, False)]))
def test_zero_is_exact_and_the_range_is_within_half_a_step(one, other, kind):
    grid = Grid.covering(min(one, other), max(one, other), *kind)
    values = np.array([0, one, other, (one + other) / 2], np.float32)
    error = np.abs(grid.dequantize(grid.quantize(values)) - values)
    assert error[0] == 0
    assert error.max() <= 0.51 * grid.step


def test_halves_round_to_even_and_the_rest_saturates():
    values = np.array([0.25, 0.75, -0.25, -100, 1000], np.float32)
    assert Grid.of(0.5, np.uint8, 11).quantize(values).tolist() == [11, 13, 11, 0, 255]


def test_the_arithmetic_is_the_runtimes():
    grid = Grid(np.float32([0.01, 0.02, 0.5]), np.uint8([0, 128, 255]), axis=1)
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
