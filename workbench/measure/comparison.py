"""The difference between two settings."""

from dataclasses import dataclass

from workbench.measure.accuracy import LEAST_SAMPLES, TOO_FEW, Accuracy
from workbench.measure.intervals import Interval, difference, interval
from workbench.measure.latency import speed_in_words
from workbench.measure.outputs.figures import SQNR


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
        written, (low, high) = self.after.format, self.metric_interval
        spread = f"({written(low, '+')} to {written(high, '+')})"
        if self.after.figure is SQNR:
            parts = []
        elif unclear := self.after.unclear(self.metric_delta, (low, high)):
            parts = [f"{unclear} {'for' if unclear == TOO_FEW else 'in'} {self.after.metric}"]
        else:
            parts = [f"{self.after.metric} {written(self.metric_delta, '+')} {spread}"]
        low, high = self.sqnr_interval
        if self.after.samples < LEAST_SAMPLES:
            parts.append(f"{self.sqnr_delta:+.1f} dB, from too few samples")
        elif low <= 0 <= high or abs(self.sqnr_delta) < 0.05:
            parts.append("no measurable change in SQNR")
        else:
            parts.append(f"{self.sqnr_delta:+.1f} dB ({low:+.1f} to {high:+.1f})")
        if self.speedup and self.speedup_interval:
            parts.append(speed_in_words(self.speedup, self.speedup_interval))
        return ", ".join(parts)
