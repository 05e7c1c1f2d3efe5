"""The difference between two settings."""

from dataclasses import dataclass

from workbench.measure.accuracy import LEAST_SAMPLES, TOO_FEW, Accuracy
from workbench.measure.intervals import Interval, difference, interval
from workbench.measure.latency import speed_in_words
from workbench.measure.outputs.figures import SQNR, Figure


@dataclass(frozen=True)
class Comparison:
    """What changed from an earlier result to a later one, with paired 95% intervals."""

    before: Accuracy
    after: Accuracy
    #: How many times faster the later one is; None for a target that cannot be timed.
    speedup: float | None = None
    speedup_interval: Interval | None = None
    #: Whether the two are the same model, so that nothing can have changed.
    identical: bool = False

    @property
    def metric_delta(self) -> float:
        return float(difference(self.after.quantized, self.before.quantized))

    @property
    def sqnr_delta(self) -> float:
        return float(difference(self.after.worst_sqnr, self.before.worst_sqnr))

    @property
    def metric_interval(self) -> Interval:
        return interval(difference(self.after.replicates[:, 0], self.before.replicates[:, 0]))

    @property
    def sqnr_interval(self) -> Interval:
        return interval(difference(self.after.replicates[:, 1], self.before.replicates[:, 1]))

    def __str__(self) -> str:
        if self.identical:
            return "no change: it is the same model"
        after, parts = self.after, []
        if after.figure is not SQNR:
            if unclear := after.unclear(self.metric_delta, self.metric_interval):
                word = "for" if unclear == TOO_FEW else "in"
                parts.append(f"{unclear} {word} {after.figure.title}")
            else:
                parts.append(moved(after.figure, self.metric_delta, self.metric_interval))
        low, high = self.sqnr_interval
        if after.samples < LEAST_SAMPLES:
            parts.append(f"{moved(SQNR, self.sqnr_delta)}, from too few samples")
        elif low <= 0 <= high or abs(self.sqnr_delta) < 0.05:
            parts.append("no measurable change in SQNR")
        else:
            parts.append(moved(SQNR, self.sqnr_delta, (low, high)))
        if self.speedup and self.speedup_interval:
            parts.append(speed_in_words(self.speedup, self.speedup_interval))
        return ", ".join(parts)


def moved(figure: Figure, delta: float, bounds: Interval | None = None) -> str:
    """Say which way a figure moved, since a sign does not tell whether that is good."""
    sign = -1 if delta < 0 else 1
    way = "better" if (sign > 0) == figure.higher_is_better else "worse"
    amount = figure.write(abs(delta)) + (" points" if figure.share else figure.unit)
    ends = " to ".join(map(figure.write, sorted(sign * end for end in bounds or ())))
    return f"{figure.title} {way} by {amount}" + f" ({ends})" * bool(ends)
