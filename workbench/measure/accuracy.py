"""How close a model's outputs are to the float model's, and to the labels."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.graph.graph import Array
from workbench.measure.intervals import Interval, difference, interval
from workbench.measure.outputs.figures import PERPLEXITY, SQNR, Figure
from workbench.measure.outputs.output import Output

#: Fewer samples than this say nothing of others, and their intervals are too narrow.
LEAST_SAMPLES = 8
TOO_FEW = "too few samples to tell"
#: A change of this share of a metric is too large to be called none, whatever its interval.
_NOTABLE = 0.05


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    @staticmethod
    def of(values: Array) -> "Estimate":
        """Take the value from the first entry, and the interval from the resamples after it."""
        return Estimate(float(values[0]), *interval(values[1:]))


@dataclass(frozen=True)
class OutputAccuracy:
    """One output against the float model's."""

    output: Output = field(compare=False)
    figure: Figure
    estimate: Estimate
    #: None for decisions that stand beside float outputs.
    sqnr: Estimate | None
    #: The SQNR without padding, of what varies between samples, and of the smallest values.
    real_sqnr: float | None = None
    varying_sqnr: float | None = None
    narrow_sqnr: float | None = None
    #: The share of samples whose length changed, and by how much on average.
    resized: float = 0.0
    length_change: float = 0.0
    #: For a sound, how many times the power of the float model's its pauses have.
    pause_power: float = 0.0
    #: The share of whole answers, such as translations, that are the float model's.
    unchanged: Estimate | None = None

    def __str__(self) -> str:
        return written(self.figure, self.estimate)


def written(figure: Figure, estimate: Estimate) -> str:
    """Put a figure with its interval into words."""
    value, low, high = map(figure.write, estimate)
    if estimate.value == math.inf and figure.higher_is_better:
        return f"{figure.title} exact"
    return f"{figure.title} {value}{figure.unit} ({low} to {high})"


@dataclass(frozen=True)
class Accuracy:
    """A metric for the float model and the quantized one. Intervals are 95%, and paired."""

    figure: Figure = field(repr=False)
    reference: float
    quantized: float
    #: Of `delta`.
    interval: Interval
    #: The share of decisions that are the float model's; None if the model makes none.
    agreement: float | None
    #: Of `worst_sqnr`.
    sqnr_interval: Interval
    samples: int
    by_output: tuple[OutputAccuracy, ...] = field(repr=False)
    #: Whether another runtime stood in for the target.
    simulated: bool = False
    #: If the float model is no better than guessing at the labels, what guessing would score.
    chance: float | None = None
    #: For a language model: the mean KL from float in nats, and both models' perplexity.
    divergence: float | None = None
    perplexity: tuple[float, float] | None = None
    #: What was made of the labels, if that is not what they say.
    notes: tuple[str, ...] = ()
    #: `[resample, (metric, worst SQNR)]`, for pairing with another result.
    replicates: Array = field(default_factory=lambda: np.empty((0, 2)), repr=False, compare=False)
    #: `feed`, `row`, `sqnr` and `agreement` of each sample.
    by_sample: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False, compare=False)
    #: Each sample's noise over the signal of all of them, summed over the outputs.
    sample_noise: Array = field(default_factory=lambda: np.empty(0), repr=False, compare=False)

    @property
    def metric(self) -> str:
        return self.figure.name

    @property
    def higher_is_better(self) -> bool:
        return self.figure.higher_is_better

    @property
    def against_float(self) -> bool:
        """Whether the metric is closeness to the float model, which has nothing to score itself."""
        return self.figure.exact is not None

    @property
    def delta(self) -> float:
        return float(difference(self.quantized, self.reference))

    @property
    def drop(self) -> float:
        """How much worse the metric got, whichever way is better."""
        return -self.delta if self.higher_is_better else self.delta

    @property
    def drop_interval(self) -> Interval:
        low, high = self.interval
        return (-high, -low) if self.higher_is_better else (low, high)

    @property
    def estimate(self) -> Estimate:
        """The quantized model's metric, with the uncertainty of its difference from float."""
        if math.isfinite(self.reference):
            return Estimate(self.quantized, *(self.reference + end for end in self.interval))
        return Estimate(self.quantized, *interval(self.replicates[:, 0]))

    @property
    def sqnr(self) -> dict[str, float]:
        """In dB, by output."""
        return {each.output.name: each.sqnr.value for each in self.by_output if each.sqnr}

    @property
    def worst_sqnr(self) -> float:
        return min(self.sqnr.values())

    @property
    def unchanged(self) -> float | None:
        """For an encoder with its decoder, the share of answers that are the float model's."""
        return next((each.unchanged.value for each in self.by_output if each.unchanged), None)

    @property
    def outputs(self) -> pd.DataFrame:
        """For each output, the kind that it is taken for and why, its figure, and its SQNR."""
        return pd.DataFrame(
            {
                "output": each.output.name,
                "kind": each.output.kind,
                "metric": each.figure.name,
                **each.estimate._asdict(),
                "sqnr": each.sqnr.value if each.sqnr else math.nan,
                "resized": each.resized,
                "length_change": each.length_change,
                "reason": each.output.reason,
            }
            for each in self.by_output
        )

    def format(self, value: float, sign: str = "") -> str:
        """Write a value of the metric: a share in percent, or any other as it is."""
        return self.figure.write(value, sign)

    def unclear(self, delta: float, bounds: Interval) -> str | None:
        """Return why a change of the metric cannot be stated, if it cannot."""
        if self.samples >= LEAST_SAMPLES and not bounds[0] <= 0 <= bounds[1]:
            return None
        scale = 1 if self.figure.share else abs(self.quantized)
        few = self.samples < LEAST_SAMPLES or abs(delta) > _NOTABLE * scale
        return TOO_FEW if few else "no measurable change"

    @property
    def change(self) -> str:
        """The metric's change in words, with its interval."""
        low, high = (self.format(end, "+") for end in self.interval)
        words = self.unclear(self.delta, self.interval) or self.format(self.delta, "+")
        return f"{words}; {low} to {high}"

    def __str__(self) -> str:
        if self.against_float and self.metric != "agreement":
            few = ", from too few samples" * (self.samples < LEAST_SAMPLES)
            text = written(self.figure, self.estimate) + few
        else:
            text = (
                f"{self.figure.title} {self.format(self.reference)} → {self.format(self.quantized)}"
            )
            text += f" ({self.change})"
        if self.unchanged is not None:
            text += f", {round(self.unchanged * self.samples)} of {self.samples} answers unchanged"
        elif self.perplexity and self.figure is not PERPLEXITY:
            text += ", perplexity {:.4g} → {:.4g}".format(*self.perplexity)
        if np.isfinite(self.worst_sqnr) and self.figure is not SQNR and self.divergence is None:
            margin = (self.sqnr_interval[1] - self.sqnr_interval[0]) / 2
            text += f", {self.worst_sqnr:.1f}{f' ± {margin:.1f}' if 0 < margin < np.inf else ''} dB"
        if resized := max(each.resized for each in self.by_output):
            text += f", another length in {resized:.0%} of samples"
        return text + (", simulated" if self.simulated else "")
