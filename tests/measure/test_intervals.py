import numpy as np
import pytest

from workbench.measure.intervals import decibels, difference, interval, pareto, resamples


def test_an_interval_holds_the_truth_about_95_times_in_100():
    draws, trials = (
        np.array(list(resamples(100))),
        np.random.default_rng(1).standard_normal((400, 100)),
    )
    found = [interval(values[draws].mean(axis=1)) for values in trials]
    assert np.mean([low <= 0 <= high for low, high in found]) == pytest.approx(0.95, abs=0.035)


def test_decibels_at_the_edges():
    signal, noise = np.array([100, 1, 0, 1, 0]), np.array([1, 0, 0, np.nan, 1])
    assert decibels(signal, noise).tolist() == [20, np.inf, np.inf, -np.inf, -np.inf]


def test_two_exact_results_do_not_differ():
    assert difference(np.array([np.inf, np.inf, 3]), np.array([np.inf, 1, 1])).tolist() == [
        0,
        np.inf,
        2,
    ]


def test_the_front_keeps_ties_and_drops_what_is_beaten():
    assert pareto([1, 2, 2, 2, 3], [1, 5, 5, 4, 5]).tolist() == [True, True, True, False, False]
