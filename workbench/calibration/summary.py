"""What is known of one activation, in memory that does not grow with the data."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from workbench.formats.format import Format
from workbench.graph.graph import Array

#: The sample holds about this many values of each tensor, and the tails this many of each channel.
SAMPLE_VALUES = 32_768
PEAKS = 16

#: The number of values of the sample, at each end, that the peaks stand in for.
_TAIL = 4
#: A peak that is clipped weighs as much as this many values: its neighbours go with it.
_CLUSTER = 3
#: The farthest peaks lie about this much further out than an exponential tail would put them.
_HEAVIER = 1.25
#: The tail is not trusted to predict a peak that comes in fewer than one of this many feeds.
_RAREST = 10_000
#: A tensor is sparse if this share of its channels seldom fire.
_SPARSE = 0.125
#: With this many bits, up to one is spent on peaks that no tail predicts, while the range stays
#: within this many times the RMS. An NPU's layers may keep only 12 of those bits.
_PLENTY, _CREST = 16, 128


@dataclass(frozen=True, eq=False)
class Summary:
    """The statistics of one tensor."""

    #: The channel axis, counted from the end, and the numbers of values in a channel and of feeds.
    axis: int
    count: int
    feeds: int
    #: For each channel, the most extreme of the feeds' minima and maxima: `[peak, channel]`.
    lows: Array
    highs: Array
    mean: Array
    #: Uniformly drawn positions, with the value of every channel: `[position, channel]`.
    sample: Array
    #: The means of each feed's minimum and maximum.
    average_low: float
    average_high: float
    #: Counts by the top 16 bits of each value, if they were asked for.
    histogram: Array | None = None
    #: What the values can never pass: the same for all channels, or one for each.
    bounds: tuple[Array | float, Array | float] = (-math.inf, math.inf)
    #: Whether a pass has divided the channels by factors of their own.
    rescaled: bool = False

    @property
    def low(self) -> Array:
        """Each channel's exact minimum."""
        return np.asarray(self.lows.min(axis=0))

    @property
    def high(self) -> Array:
        return np.asarray(self.highs.max(axis=0))

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self.lows.min()), float(self.highs.max())

    @property
    def span(self) -> float:
        """The width of the range, with zero in it."""
        low, high = self.extremes
        return max(high, 0) - min(low, 0)

    @property
    def sparse(self) -> bool:
        """Whether many of its channels are zero in most feeds, as a network's last features are.

        The few peaks of such a channel say little of its next one.
        """
        fired = np.count_nonzero(np.maximum(self.highs, -self.lows) > 0, axis=0)
        rare = fired[fired > 0] < min(PEAKS, self.feeds / 2)
        return bool(rare.size and rare.mean() > _SPARSE)

    def likely_extremes(self, format: Format) -> tuple[Array, Array]:
        """Return bounds for each channel, with zero between them, that allow for unseen data."""
        low, high = -self._with_room(-self.lows, format), self._with_room(self.highs, format)
        return low.clip(self.bounds[0], 0), high.clip(0, self.bounds[1])

    def likely_range(self, format: Format) -> tuple[float, float]:
        """Return such bounds for the whole tensor.

        The peaks of all channels together give a steadier tail than any one channel's, unless a
        factor that was chosen from those very peaks has evened them out.
        """
        lows, highs = self.likely_extremes(format)
        low, high = float(lows.min()), float(highs.max())
        if not self.rescaled:
            below, above = (
                self._with_room(peaks.reshape(-1, 1), format).item()
                for peaks in (-self.lows, self.highs)
            )
            low, high = max(low, -below), min(high, above)
        if format.bits < _PLENTY or low == high:
            return low, high
        usual = math.sqrt(np.square(self.sample, dtype=np.float64).mean())
        spare = min(max(_CREST * usual / max(-low, high), 1), 2)
        least, most = float(np.min(self.bounds[0])), float(np.max(self.bounds[1]))
        return max(spare * low, min(least, low)), min(spare * high, max(most, high))

    def _with_room(self, peaks: Array, format: Format) -> Array:
        """Return each column's highest peak, plus the room that is worth its rounding error.

        Peaks are taken to have an exponential tail, whose scale β is their mean excess. Room of
        `k β` cuts the expected clipping error by `e^k`, and the fewer values have been seen, the
        more that weighs against rounding them all more coarsely.
        """
        count = self.count * self.channels / peaks.shape[1]
        peaks = np.sort(np.maximum(peaks, 0), axis=0)[-max(2, min(PEAKS, len(peaks) // 2)) :]
        top, excess = peaks[-1], (peaks[1:] - peaks[0]).sum(axis=0) / max(len(peaks) - 1, 1)
        odds = _CLUSTER / format.noise(1.0) / count * excess / np.maximum(top, 1e-30)
        odds = np.minimum(odds, _RAREST / self.feeds)
        return np.asarray(top + _HEAVIER * excess * np.log(np.maximum(odds, 1)))

    def clipped(self, low: float, high: float) -> Summary:
        """Return the statistics of the tensor's values, cut off at these bounds."""
        if (low, high) == (-math.inf, math.inf):
            return self
        return replace(
            self,
            lows=self.lows.clip(low, high),
            highs=self.highs.clip(low, high),
            sample=self.sample.clip(low, high),
            average_low=min(max(self.average_low, low), high),
            average_high=min(max(self.average_high, low), high),
            bounds=(low, high),
        )

    def divided(self, factor: Array) -> Summary:
        """Return the statistics of the tensor divided by a positive factor for each channel."""
        (least, most), lows, highs = self.extremes, self.lows / factor, self.highs / factor
        return replace(
            self,
            lows=lows,
            highs=highs,
            mean=self.mean / factor,
            sample=self.sample / factor,
            average_low=self.average_low * float(lows.min()) / (least or 1),
            average_high=self.average_high * float(highs.max()) / (most or 1),
            histogram=None,
            bounds=(self.bounds[0] / factor, self.bounds[1] / factor),
            rescaled=True,
        )

    def quantiles(self) -> tuple[Array, Array]:
        """Return sorted values, and the share of all values that is at or below each.

        They come from the histogram if there is one, and otherwise from the sample.
        """
        if self.histogram is None:
            return self.sampled_quantiles()
        order = np.r_[0xFFFF:0x7FFF:-1, 0:0x8000].astype(np.uint32)  # ascending as floats
        bins = order[self.histogram[order] > 0]
        ends = np.stack([bins << 16, (bins << 16) | 0xFFFF], axis=1).view(np.float32)
        ends[bins & 0x7FFF == 0] = 0
        counts = self.histogram[bins]
        below = np.cumsum(counts)
        shares = np.stack([below - counts, below], axis=1) / below[-1]
        return np.sort(ends, axis=1).ravel().clip(*self.extremes), shares.ravel()

    def sampled_quantiles(self) -> tuple[Array, Array]:
        """Like `quantiles`, from the sample, whose thin tails the channels' peaks fill in."""
        values, total = np.sort(self.sample, axis=None), self.count * self.channels
        shares = np.arange(1, len(values) + 1) / len(values)
        if len(values) >= total:
            return values, shares
        values, shares = values[_TAIL:-_TAIL], shares[_TAIL:-_TAIL]
        lows = np.sort(self.lows[self.lows < values[0]])
        highs = np.sort(self.highs[self.highs > values[-1]])
        beyond = _TAIL * total / self.sample.size
        below, above = _ranks(len(lows), beyond), _ranks(len(highs), beyond)[::-1] - 1
        return np.r_[lows, values, highs], np.r_[below / total, shares, 1 - above / total]


def _ranks(peaks: int, values: float) -> Array:
    """Estimate the ranks of the peaks among the `values` most extreme values.

    The first peak is the first value. Further down, ever more values hide behind a larger one
    of the same channel and feed.
    """
    return np.arange(1, peaks + 1) ** (math.log(values) / math.log(max(peaks, 2)))


def holds_mask(low: float, high: float) -> bool:
    """Tell whether a range is that of an additive mask, or otherwise beyond any grid."""
    return not (low > -1e30 and high < 1e30) or (low <= -9999 and high <= -low / 20)
