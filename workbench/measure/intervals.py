"""Uncertainty by the bootstrap."""

from collections.abc import Iterator

import numpy as np

from workbench.graph.graph import Array

Interval = tuple[float, float]

RESAMPLES = 200


def resamples(count: int) -> Iterator[Array]:
    """Yield indices drawn with replacement. They never vary, so results can be paired."""
    random = np.random.default_rng(0)
    return (random.integers(count, size=count) for _ in range(RESAMPLES))


def resampled_sums(values: Array) -> Array:
    """Sum `[sample, column]` over all the samples, in row 0, and then over each resample."""
    count, finite = len(values), np.isfinite(values).all()

    def total(draw: Array) -> Array:
        return np.asarray(
            np.bincount(draw, minlength=count) @ values if finite else values[draw].sum(0)
        )

    with np.errstate(invalid="ignore"):
        return np.array([values.sum(axis=0), *map(total, resamples(count))])


def interval(replicates: Array) -> Interval:
    """Return the 95% interval."""
    low, high = np.quantile(replicates, (0.025, 0.975), method="nearest")
    return float(low), float(high)


def decibels(signal: Array | float, noise: Array | float) -> Array:
    """Return the signal-to-noise ratio: infinite with no noise, and −inf with noise that is NaN."""
    with np.errstate(all="ignore"):
        ratio = np.where(noise == 0, np.inf, 10 * np.log10(np.divide(signal, noise)))
    return np.where(np.isnan(ratio), -np.inf, ratio)


def difference(after: Array | float, before: Array | float) -> Array:
    """Subtract, taking two equal infinities as no change."""
    with np.errstate(invalid="ignore"):
        return np.where(np.equal(after, before), 0.0, np.subtract(after, before))


def pareto(cost: Array, gain: Array) -> Array:
    """Tell, for each point, whether no other is as good in both and better in one."""
    cost, gain = np.asarray(cost), np.asarray(gain)
    as_good = (cost <= cost[:, None]) & (gain >= gain[:, None])
    better = (cost < cost[:, None]) | (gain > gain[:, None])
    return np.asarray(~(as_good & better).any(axis=1))
