from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from tests.calibration.watching import statistics_of
from workbench.calibration.ranges import choose_range
from workbench.formats.grid import Grid
from workbench.formats.integer import UINT8
from workbench.plan.quantizer import Method, RangeRule

RANDOM = np.random.default_rng(0)
LAPLACE = RANDOM.laplace(size=(50, 2500, 8)).astype(np.float32)
UNIFORM = RANDOM.uniform(-1, 3, (20, 500, 8)).astype(np.float32)

NORMAL, OTHER = np.random.default_rng(1).standard_normal((2, 20, 2000, 8), np.float32)
#: Values whose histogram is far from smooth, though none of them is wild.
UNEVEN = {
    "a plain background": np.where(OTHER < 1.3, np.float32(0.05), NORMAL),
    "hard-swish": (3 * NORMAL - 3) * np.clip(NORMAL / 2, 0, 1),
    "a mask that is mostly off": 1 / (1 + np.exp(8 - 4 * NORMAL)),
    "narrow channels": NORMAL * np.geomspace(0.01, 10, 8, dtype=np.float32),
    "far from zero": 5 + NORMAL / 10,
    "few samples": LAPLACE[:4, :40],
}


@pytest.fixture(scope="module")
def laplace():
    return statistics_of(LAPLACE)["x"]


def chosen(summary, method, percentile=99.999, bits=8):
    return choose_range(summary, RangeRule(method, percentile), replace(UINT8, bits=bits))


def squared_error(values, low, high):
    grid = Grid.covering(UINT8, low, high)
    return np.mean(np.square(grid.dequantize(grid.quantize(values)) - values, dtype=float))


def test_minmax_keeps_all_that_was_seen(laplace):
    assert chosen(laplace, "minmax") == (LAPLACE.min(), LAPLACE.max())


def test_average_keeps_the_mean_of_each_feeds_extremes():
    summary = statistics_of(np.array([[[-1, 2]], [[-3, 10]]]))["x"]
    assert chosen(summary, "average") == (-2, 6)


@pytest.mark.parametrize("percentile", [90, 99.9, 99.999, 100])
def test_percentile_is_numpys_even_far_in_the_tails(laplace, percentile):
    expected = np.percentile(LAPLACE.astype(float), [100 - percentile, percentile])
    assert chosen(laplace, "percentile", percentile) == pytest.approx(expected, rel=0.02)


def test_percentile_follows_channels_that_are_rescaled(laplace):
    factor = np.geomspace(0.25, 4, 8).astype(np.float32)
    expected = np.percentile(LAPLACE / factor, [0.1, 99.9])
    assert chosen(laplace.divided(factor), "percentile", 99.9) == pytest.approx(expected, rel=0.1)


def test_mse_is_near_the_best_of_a_search_and_beats_minmax(laplace):
    error = squared_error(LAPLACE, *chosen(laplace, "mse"))
    assert error < squared_error(LAPLACE, *chosen(laplace, "minmax"))
    assert error < 1.1 * min(squared_error(LAPLACE, -end, end) for end in range(7, 15))


def test_mse_clips_less_with_more_bits(laplace):
    assert chosen(laplace, "mse", bits=16)[1] > chosen(laplace, "mse")[1]


def test_entropy_ignores_one_wild_value():
    values = RANDOM.standard_normal((20, 2000, 8))
    values[0, 0, 0] = 40
    low, high = chosen(statistics_of(values)["x"], "entropy")
    assert low < -3
    assert 3 < high < 10


@pytest.mark.parametrize("rescaled", [False, True])
@pytest.mark.parametrize("kind", UNEVEN)
def test_entropy_does_not_clip_the_signal_to_resolve_an_uneven_histogram(kind, rescaled):
    values = UNEVEN[kind]
    summary = statistics_of(values)["x"]
    summary = summary.divided(np.ones(8, np.float32)) if rescaled else summary
    largest = np.abs(values).max()
    low, high = chosen(summary, "entropy")
    assert np.mean((values < low) | (values > high)) < 3e-5
    assert squared_error(values, low, high) < (2 * largest / 255) ** 2 / 4


@pytest.mark.parametrize("method", ["entropy", "mse"])
@pytest.mark.parametrize("kind", UNEVEN)
def test_sixteen_bits_leave_no_reason_to_clip(kind, method):
    values = UNEVEN[kind]
    low, high = chosen(statistics_of(values)["x"], method, bits=16)
    assert low <= values.min() < values.max() <= high


@pytest.mark.parametrize("method", get_args(Method))
def test_values_without_tails_are_not_clipped(method):
    assert chosen(statistics_of(UNIFORM)["x"], method) == pytest.approx((-1, 3), abs=0.06)


def test_headroom_loses_less_than_minmax_on_data_that_was_not_seen():
    summary = statistics_of(LAPLACE[:, :1])["x"]
    headroom, minmax = (squared_error(LAPLACE, *chosen(summary, m)) for m in ("headroom", "minmax"))
    assert headroom < minmax / 2


@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.parametrize("values", [[0, 0], [3, 3], [0, 1e-30], [-2, -1], [0, 1e20]])
def test_degenerate_values_give_a_finite_range(method, values):
    low, high = chosen(statistics_of(np.array([[values]]))["x"], method)
    assert -np.inf < low <= high < np.inf
