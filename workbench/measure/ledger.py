"""The sums of every sample so far, and the `Accuracy` that they come to."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from workbench.graph.graph import Array
from workbench.measure.accuracy import Accuracy, Estimate, OutputAccuracy
from workbench.measure.intervals import RESAMPLES, decibels, difference, interval, resampled_sums
from workbench.measure.outputs import tallies
from workbench.measure.outputs.figures import (
    AGREEMENT,
    DIVERGENCE,
    MATCHED,
    OF_KIND,
    PERPLEXITY,
    RATIO,
    SQNR,
    TOP_1,
    TOP_5,
    UNCHANGED,
    Figure,
)
from workbench.measure.outputs.kinds import Example
from workbench.measure.outputs.output import Output
from workbench.measure.scoring import FLOAT, Key, Scoring
from workbench.memo import cached_property

#: A sample is huge if its values have this many times the power of nine in ten samples'.
_HUGE = 25
#: One with less than this share of the mean signal is blank, and its noise is set against the mean.
_BLANK = 0.01
_USUAL = "usual"


class Ledger:
    """Holds a few numbers for each sample, and none of its values."""

    def __init__(self, scoring: Scoring, capacity: int) -> None:
        self.scoring, self.samples = scoring, 0
        self._capacity = capacity
        self._sums: dict[Key, Array] = {}
        self._places = np.zeros((capacity, 2), np.int64)
        self._right, self._chosen = Counter[int](), Counter[int]()

    def add(self, feed: int, example: Example, counts: Mapping[Key, Array]) -> None:
        rows = slice(self.samples, self.samples + example.size)
        for key, sums in counts.items():
            held = self._sums.get(key, np.zeros((self._capacity, 2, 0)))
            if (more := sums.shape[2] - held.shape[2]) > 0:
                held = self._sums[key] = np.pad(held, [(0, 0), (0, 0), (0, more)])
            held[rows, :, : sums.shape[2]] = sums
        self._places[rows, 0], self._places[rows, 1] = feed, range(example.size)
        self.samples = rows.stop
        task = self.scoring.task
        if task and task.figure in (TOP_1, TOP_5) and example.labels is not None:
            values = task.output.by_sample(example.outputs[task.output.name])
            targets = task.targets(example.labels, values)
            for seen, classes in (
                (self._right, targets),
                (self._chosen, task.output.decisions(values)),
            ):
                found, times = np.unique(classes[targets >= 0].astype(int), return_counts=True)
                seen.update(dict(zip(found.tolist(), times.tolist(), strict=True)))

    def accuracy(self, own: Array | None, simulated: bool) -> Accuracy:
        """`own` is the user's metric as `[all and then each resample, (float, quantized)]`."""
        sums = {key: held[: self.samples] for key, held in self._sums.items()}
        totals, scoring = _Totals(self.scoring, sums, self.samples), self.scoring
        output, figure = scoring.lead
        if scoring.own and own is not None:
            figure, (before, after) = scoring.own.figure, own.T
        else:
            before, after = totals.both(output, figure)
        low, high = interval(difference(after, before)[1:])
        if low == high == 0 and figure.share and np.isfinite(totals.worst_sqnr[0]):
            room = 3 / self.samples  # that none of n changed leaves room for 3 in n
            low, high = -min(room, before[0]), min(room, 1 - before[0])
        deciding = totals.has(output, AGREEMENT) or totals.has(output, MATCHED)
        language = next((each for each in scoring.outputs if each.kind == "tokens"), output)
        perplexity = totals.has(language, PERPLEXITY) and totals.both(language, PERPLEXITY)
        feeds, rows = self._places[: self.samples].T
        return Accuracy(
            figure,
            float(before[0]),
            float(after[0]),
            (float(low), float(high)),
            totals.value(output, deciding) if deciding else None,
            interval(totals.worst_sqnr[1:]),
            self.samples,
            tuple(map(totals.of_output, scoring.outputs)),
            simulated,
            self._chance(float(before[0])),
            totals.value(language, DIVERGENCE) if totals.has(language, DIVERGENCE) else None,
            (float(perplexity[0][0]), float(perplexity[1][0])) if perplexity else None,
            scoring.notes,
            np.stack([after[1:], totals.worst_sqnr[1:]], axis=1),
            pd.DataFrame(
                {
                    "feed": feeds,
                    "row": rows,
                    "sqnr": totals.sample_sqnr,
                    "agreement": deciding.of(sums[output.name, deciding.name])
                    if deciding
                    else np.nan,
                }
                | (
                    {"divergence": DIVERGENCE.of(sums[language.name, DIVERGENCE.name])}
                    if totals.has(language, DIVERGENCE)
                    else {}
                )
            ),
            totals.sample_noise,
        )

    def _chance(self, score: float) -> float | None:
        """Return what the float model's answers would score if shuffled, unless it does better.

        That is by Cohen's kappa, the part of the way from chance to a full score that it goes.
        """
        task, count = self.scoring.task, self._right.total()
        if not task or not count:
            return None
        chance = sum(times * self._chosen[label] for label, times in self._right.items()) / count**2
        if len(self._right) == 1 or task.figure is TOP_5:
            chance = (5 if task.figure is TOP_5 else 1) / max(task.classes, 2)
        if chance >= 1:
            return None
        kappa, deviation = (score - chance) / (1 - chance), np.sqrt(chance / (1 - chance) / count)
        return chance if kappa < np.clip(2.5 * deviation, 0.05, 0.5) else None


class _Totals:
    """Each figure as an array: on all the samples, and then on each resample of them."""

    def __init__(self, scoring: Scoring, sums: dict[Key, Array], samples: int) -> None:
        self._scoring, self._sums, self._samples = scoring, sums, samples
        outputs = scoring.outputs
        self._with_sqnr = [each for each in outputs if not each.discrete] or list(outputs)
        for output in outputs:
            noise = sums.setdefault((output.name, SQNR.name), np.zeros((samples, 2, 1)))
            if output.kind == "sound" and sums[output.name, tallies.RESIZED][:, 0].any():
                noise = sums[output.name, SQNR.name] = sums[output.name, tallies.SPECTRUM]
            sums[output.name, _USUAL] = np.where(self._huge(output)[:, None, None], 0, noise)
        columns = np.concatenate([each.reshape(samples, -1) for each in sums.values()], axis=1)
        ends = np.cumsum([each[0].size for each in sums.values()])
        parts = np.split(resampled_sums(columns), ends[:-1], axis=1)
        self._totals = {
            k: part.reshape(len(part), 2, -1) for k, part in zip(sums, parts, strict=True)
        }

    def has(self, output: Output, figure: Figure) -> Figure | None:
        return figure if (output.name, figure.name) in self._totals else None

    def values(self, output: Output, figure: Figure, counted: str = "") -> Array:
        nothing = np.zeros((RESAMPLES + 1, 2, 1))
        return figure.of(self._totals.get((output.name, counted or figure.name), nothing))

    def value(self, output: Output, figure: Figure, counted: str = "") -> float:
        return float(self.values(output, figure, counted)[0])

    def both(self, output: Output, figure: Figure) -> tuple[Array, Array]:
        """Return a figure for the float model and for the other."""
        after = self.worst_sqnr if figure is SQNR else self.values(output, figure)
        if figure.exact is not None:
            return np.full(len(after), float(figure.exact)), after
        counted = tallies.FLOAT_PERPLEXITY if figure is PERPLEXITY else FLOAT
        return self.values(output, figure, counted), after

    def sqnr(self, output: Output) -> Array:
        """Of all the samples or, if that is lower, of those that are not huge."""
        return np.asarray(np.minimum(self.values(output, SQNR), self.values(output, SQNR, _USUAL)))

    @cached_property
    def worst_sqnr(self) -> Array:
        return np.asarray(np.min(list(map(self.sqnr, self._with_sqnr)), axis=0))

    @property
    def sample_sqnr(self) -> Array:
        ratios = []
        for output in self._with_sqnr:
            noise, signal = self._sums[output.name, SQNR.name][..., 0].T
            mean = signal[~self._huge(output)].mean()
            ratios.append(decibels(np.where(signal < _BLANK * mean, mean, signal), noise))
        return np.asarray(np.min(ratios, axis=0))

    @property
    def sample_noise(self) -> Array:
        harms = ((o.name, (self.has(o, DIVERGENCE) or SQNR).name) for o in self._with_sqnr)
        parts = (self._sums[key][..., 0].T for key in harms)
        with np.errstate(all="ignore"):
            return np.asarray(sum(noise / (signal.sum() or 1) for noise, signal in parts))

    def of_output(self, output: Output) -> OutputAccuracy:
        task, figure = self._scoring.task, OF_KIND[output.kind][0]
        figure = task.figure if task and task.output is output else figure
        real, varying, narrow = (
            self.value(output, SQNR, part) if (output.name, part) in self._totals else None
            for part in (tallies.REAL, tallies.VARYING, tallies.NARROW)
        )
        return OutputAccuracy(
            output,
            figure,
            Estimate.of(self.sqnr(output) if figure is SQNR else self.values(output, figure)),
            Estimate.of(self.sqnr(output)) if output in self._with_sqnr else None,
            real,
            varying,
            narrow,
            self.value(output, RATIO, tallies.RESIZED),
            self.value(output, RATIO, tallies.LENGTH),
            self.value(output, RATIO, tallies.PAUSES),
            self._unchanged(output) if self.has(output, UNCHANGED) else None,
        )

    def _unchanged(self, output: Output) -> Estimate:
        """That none of n changed leaves room for 3 in n, and so does that all did."""
        value, low, high = Estimate.of(self.values(output, UNCHANGED))
        room = min(3 / self._samples, 1)
        return Estimate(value, min(low, 1 - room), max(high, room))

    def _huge(self, output: Output) -> Array:
        """Tell which samples dwarf the others. Probabilities that stand out are answers."""
        energy = self._sums.get((output.name, tallies.ENERGY))
        if energy is None or output.probabilities:
            return np.zeros(self._samples, bool)
        power = RATIO.of(energy)
        return np.asarray(power > _HUGE * (np.quantile(power, 0.9, method="lower") or np.inf))
