"""Ways to choose the range that an activation's codes cover."""

import numpy as np

from workbench.calibration.summary import Summary
from workbench.formats.format import Format
from workbench.graph.graph import Array
from workbench.plan.quantizer import Method, RangeRule

#: The methods that look at the histogram of all values.
NEED_HISTOGRAM: frozenset[Method] = frozenset({"percentile", "entropy"})
#: The largest share of the values other than 0 that `entropy` may clip.
_MOST_CLIPPED = 1e-5


def choose_range(summary: Summary, rule: RangeRule, format: Format) -> tuple[float, float]:
    """Return the lowest and the highest value to keep."""
    low, high = summary.extremes
    if low == high:
        return low, high
    match rule.method:
        case "minmax":
            return low, high
        case "headroom":
            return summary.likely_range(format)
        case "average":
            return summary.average_low, summary.average_high
        case "percentile":
            values, shares = summary.quantiles()
            ends = np.interp([1 - rule.percentile / 100, rule.percentile / 100], shares, values)
            return max(low, float(ends[0])), min(high, float(ends[1]))
        case "entropy":
            levels = format.levels // 2 if low < 0 < high else format.levels
            threshold = _least_divergence(*summary.quantiles(), max(-low, high), levels)
            return max(low, -threshold), min(high, threshold)
        case "mse":
            return _least_squared_error(*summary.sampled_quantiles(), format)


def _least_squared_error(values: Array, shares: Array, format: Format) -> tuple[float, float]:
    """Trade the error of clipping against that of rounding, `step² / 12` for each value but 0."""
    values, weights = values.astype(np.float64), np.diff(shares, prepend=0)
    fractions = np.geomspace(1, 1 / 16, 49)
    lows, highs = min(values[0], 0) * fractions, max(values[-1], 0) * fractions
    below = _clipping_error(-values[::-1], weights[::-1], -lows)
    above = _clipping_error(values, weights, highs)
    rounding = weights[values != 0].sum() * format.noise(highs - lows[:, None])
    error = below[:, None] + above + rounding
    low, high = np.unravel_index(error.argmin(), error.shape)
    return float(lows[low]), float(highs[high])


def _clipping_error(values: Array, weights: Array, limits: Array) -> Array:
    """Return `Σ weight × (value − limit)²` over the sorted values above each limit."""
    start = np.searchsorted(values, limits.min(), "right")
    values, weights = values[start:], weights[start:]
    first = np.searchsorted(values, limits, "right")
    w, wx, wxx = (np.r_[np.cumsum((weights * values**n)[::-1])[::-1], 0][first] for n in range(3))
    return np.asarray(wxx - 2 * limits * wx + limits**2 * w)


def _least_divergence(values: Array, shares: Array, largest: float, levels: int) -> float:
    """Return the threshold at which quantized magnitudes diverge least (KL) from the real ones.

    Only thresholds far out in the tail compete. The divergence counts clipped values but not how
    far they move, and it falls with the step wherever the histogram is uneven within a level: at a
    repeated value, a narrow channel or a thin sample. Left alone, it would clip the signal to
    resolve those. With a level for every bin of the histogram, nothing is gained by clipping.
    """
    bins = 2048
    edges = np.linspace(0, largest, bins + 1)
    edges[0] = edges[1] / 1024  # zeros are exact on any grid
    mass = np.diff(np.interp(edges, values, shares) - np.interp(-edges, values, shares))

    def divergence(kept: int) -> float:
        real = np.r_[mass[: kept - 1], mass[kept - 1 :].sum()]
        level, used = np.arange(kept) * levels // kept, real > 0
        shared = np.bincount(level, mass[:kept]) / np.maximum(np.bincount(level, used), 1)
        quantized = np.maximum(shared[level][used], 1e-12)
        p, q = real[used] / real.sum(), quantized / quantized.sum()
        return float(p @ np.log(p / q))

    allowed = _MOST_CLIPPED * mass.sum()
    candidates = [kept for kept in range(bins, levels, -16) if mass[kept:].sum() < allowed]
    return largest * min(candidates, key=divergence, default=bins) / bins
