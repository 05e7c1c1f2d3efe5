"""Measuring recipes against a budget: many on the search data, and a few on the check data."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.measure.accuracy import Accuracy
from workbench.measure.evaluator import Evaluator, Record
from workbench.measure.gates import Gates
from workbench.measure.latency import Latency
from workbench.memo import cached_property
from workbench.plan.form import BLOCKS
from workbench.project import Objective, Project
from workbench.quantization import Quantization
from workbench.recipe import Recipe
from workbench.targets.base import Target
from workbench.tuning.split import Split

#: A smaller difference in speed is within what two sessions of one model differ by.
_SAME_SPEED = 1.02
#: While a budget is out of reach, one percent of time is worth this many dB.
_DB_PER_PERCENT = 0.1
_LEAST_GAIN = 0.15
_CONFIRMING_SECONDS = 2.0
#: A part is cut down until the float model could run on it this many times within the time limit.
_MEASUREMENTS = 20
_LEAST_FEEDS = 64
_FINALISTS = 4
#: In dB: what it costs if one sample in ten, of a kind that was not seen, is 10 dB worse.
ROOM = 3


def holds(budget: Gates, accuracy: Accuracy) -> bool:
    """An SQNR must keep the budget with its whole interval, and a drop as it was measured.

    A drop of one point has an interval of about that size on a thousand samples.
    """
    drop = budget.max_drop is None or accuracy.drop <= budget.max_drop + 1e-12
    return drop and not any(Gates(min_sqnr=budget.min_sqnr).missed(accuracy))


def with_room(budget: Gates) -> Gates:
    """Return a budget that leaves room to spare."""
    return Gates(
        budget.max_drop and budget.max_drop / 2, budget.min_sqnr and budget.min_sqnr + ROOM
    )


def spare(budget: Gates, accuracy: Accuracy) -> float:
    """Return about how many dB a budget has to spare: fewer than none if it is missed."""
    margins = [] if budget.min_sqnr is None else [accuracy.sqnr_interval[0] - budget.min_sqnr]
    if budget.max_drop is not None:  # a drop grows with the noise's power, if not steadily
        ratio = (budget.max_drop + 1e-12) / max(accuracy.drop, 1e-12)
        margins.append(np.clip(10 * math.log10(ratio), -2 * ROOM, ROOM))
    margin = float(np.nan_to_num(min(margins), nan=-ROOM))
    return max(margin, 0) if holds(budget, accuracy) else min(margin, -_LEAST_GAIN)


class Goal(NamedTuple):
    budget: Gates
    objective: Objective
    target: Target


@dataclass(frozen=True)
class Trial:
    """A recipe, measured on the search data."""

    recipe: Recipe
    accuracy: Accuracy
    latency: Latency
    within_budget: bool
    #: Whether any layer computes in integers. If none does, any gain in speed is chance.
    integer: bool
    size: int
    confirmed: bool = False

    @property
    def speed(self) -> float:
        """Against the faster of the float models, timed in the same rounds."""
        return min(self.latency.speedup, self.latency.prepared_speedup)

    @property
    def beats_float(self) -> bool:
        return self.speed > _SAME_SPEED

    def improves_on(self, other: Trial) -> bool:
        """Within the budget, the faster is better. Outside it, accuracy is bought with time."""
        if self.within_budget and other.within_budget:
            return self.speed > other.speed * _SAME_SPEED
        if self.within_budget or other.within_budget:
            return self.within_budget
        gain = self.accuracy.worst_sqnr - other.accuracy.worst_sqnr
        return gain + _DB_PER_PERCENT * 100 * math.log(self.speed / other.speed) > _LEAST_GAIN


class Judge:
    """Measures recipes, and remembers them. Only `check` looks at the data that is held out."""

    def __init__(
        self,
        project: Project,
        run: Callable[[Recipe], Quantization],
        goal: Goal,
        data: Split,
        seconds: float,
        least: int,
    ) -> None:
        """`run` gives the results that the user will see."""
        self.budget, self.objective, self._target = goal
        self._data, self._seconds, self._least = data, seconds, max(least, _LEAST_FEEDS)
        self.held_out = data.calibration is not project.calibration
        self._baseline, self._shown = project.baseline, run
        #: Gives a recipe's result, calibrated on none of the samples that it is measured on.
        self.run = (
            partial(Quantization.of, project.calibrated_on(data.calibration))
            if self.held_out
            else run
        )
        self.trials: dict[str, Trial] = {}  # by the model's fingerprint
        self._records = defaultdict[str, Record](Record)

    @cached_property
    def search_data(self) -> Evaluator:
        return self._affordable(self._data.search)

    @cached_property
    def _check_data(self) -> Evaluator:
        return self._affordable(self._data.check)

    def _affordable(self, feeds: list[int]) -> Evaluator:
        count, evaluator = int(min(self._most_feeds, len(feeds))), self._baseline.evaluator
        spread = [feeds[place] for place in np.linspace(0, len(feeds) - 1, count).astype(int)]
        return evaluator.part(feeds[:count] if evaluator.state else spread)

    @cached_property
    def _most_feeds(self) -> float:
        (ms,) = self._baseline.race(self._target, [self._baseline.graph], 0.01).ms
        return max(1000 * self._seconds / _MEASUREMENTS / ms, self._least)

    def _measure(self, result: Quantization, evaluator: Evaluator) -> Accuracy:
        record = self._records[result.fingerprint]
        return evaluator.measure(result.runner(), self._baseline.scoring, record)

    def __call__(self, recipe: Recipe) -> Trial:
        result = self.run(recipe)
        if result.fingerprint not in self.trials:
            accuracy = self._measure(result, self.search_data)
            assert result.latency is not None
            within = holds(self.budget, accuracy)
            integer = any(form.integer or form is BLOCKS for form in result.plan.forms.values())
            trial = Trial(recipe, accuracy, result.latency, within, integer, result.size)
            self.trials[result.fingerprint] = trial
        return self.trials[result.fingerprint]

    def confirm(self) -> None:
        """Time the best trial again, for longer, until one stays the best. It may be luck."""
        while self.objective == "speed" and (best := self.best) and not best.confirmed:
            result = self.run(best.recipe)
            *_, latency = result.time(_CONFIRMING_SECONDS)
            self.trials[result.fingerprint] = replace(best, latency=latency, confirmed=True)

    def publish(self) -> None:
        """Measure the trials that no other beats on all the data, for `bench.trials`."""
        for trial in reversed(self._front(self.trials.values())):
            result = self._shown(trial.recipe)
            *_, _ = result.accuracy_stages(self._records[result.fingerprint])
            _ = result.latency

    def _merit(self, trial: Trial) -> float:
        return trial.speed if self.objective == "speed" else -trial.size

    def _front(self, trials: Iterable[Trial]) -> list[Trial]:
        front: list[Trial] = []
        for trial in sorted(trials, key=lambda trial: -trial.accuracy.worst_sqnr):
            if not front or self._merit(trial) > self._merit(front[-1]):
                front.append(trial)
        return front

    @property
    def best(self) -> Trial | None:
        return self.finalists[-1] if self.finalists else None

    @property
    def finalists(self) -> list[Trial]:
        """A few trials that no other beats in both ways, from the most accurate to the best.

        A part of the calibration data is small, and may lack the rare samples that an SQNR turns
        on. With no other data, the trials with dB to spare are preferred.
        """
        good = [trial for trial in self.trials.values() if trial.within_budget]
        if self.objective == "speed":
            good = [trial for trial in good if trial.beats_float and trial.integer]
        if self.held_out:
            roomy = Gates(min_sqnr=with_room(self.budget).min_sqnr)
            good = [trial for trial in good if holds(roomy, trial.accuracy)] or good
        front = self._front(good)
        places = np.linspace(len(front) - 1, 0, min(len(front), _FINALISTS))[::-1]
        return [front[round(place)] for place in places]

    def check(self, trials: Sequence[Trial]) -> tuple[Trial, Accuracy] | None:
        """Return the last of these trials before the first that fails on the check data.

        Their order is fixed beforehand, and none gets a second chance, so that data steers nothing.
        """
        passed = None
        for trial in trials:
            accuracy = self._measure(self.run(trial.recipe), self._check_data)
            if not holds(self.budget, accuracy):
                break
            passed = trial, accuracy
        return passed
