"""Running a model and the float one over the same samples, a few feeds at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array
from workbench.measure.accuracy import Accuracy
from workbench.measure.intervals import RESAMPLES, resamples
from workbench.measure.ledger import Ledger
from workbench.measure.outputs.kinds import Example, is_numeric
from workbench.measure.scoring import Key, OwnMetric, Scoring
from workbench.memo import cached_property
from workbench.progress import check, track
from workbench.runtime.rollout import Rollout, Stream
from workbench.runtime.session import side_by_side
from workbench.samples import Samples
from workbench.samples.storage import Shelf
from workbench.targets.base import Runner

Outputs = Mapping[str, Any]

#: Feeds in the first estimate. Each later stage has this many times more.
_FIRST_STAGE = 4
_GROWTH = 4
#: A model's outputs wait on disk up to this many bytes. Past that, it runs again.
_MOST_STORED = 2**31


class Record:
    """A model's outputs by feed, on disk, so that no feed is run twice."""

    def __init__(self) -> None:
        self._shelf = Shelf()

    def __call__(self, stream: Stream, index: int) -> Outputs:
        stored = index in self._shelf
        outputs = stream(index, self._shelf[index] if stored else None)
        storable = self._shelf.nbytes < _MOST_STORED and all(map(is_numeric, outputs.values()))
        if not stored and storable:
            with suppress(WorkbenchError):  # a full disk only costs time
                self._shelf[index] = outputs
        return outputs

    def __contains__(self, index: int) -> bool:
        return index in self._shelf


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Measures models against one float model, on some samples."""

    samples: Samples
    open_reference: Callable[[], Runner]
    rollout: Rollout = field(default_factory=Rollout)
    #: The feeds that it measures on, if not all.
    feeds: Sequence[int] | None = None
    record: Record = field(default_factory=Record)

    @property
    def state(self) -> bool:
        """Whether each feed depends on those before it."""
        return bool(self.rollout.state)

    def part(self, feeds: Sequence[int]) -> "Evaluator":
        """Return one for some of the feeds. A stream starts anew, so it shares no outputs."""
        return replace(self, feeds=feeds, record=Record() if self.state else self.record)

    def examples(self, count: int) -> list[Example]:
        """Return the first few feeds that a measurement takes, with the float model's outputs."""
        reference, feeds = self._reference(), self._order[:count]
        found = self._map(lambda index: self._example(reference, index), feeds)
        return list(track(found, "Running the float model", len(feeds)))

    def record_all(self) -> None:
        """Run the float model on every feed now, so that it need not stay open."""
        work = partial(self.record, self._reference())
        deque(track(self._map(work, self._order), "Running the float model", len(self._order)), 0)

    def draw(self, samples: int) -> "Evaluator":
        """Return the part with the first feeds of its order that hold so many samples."""
        held = np.cumsum([self.samples.sizes[feed] for feed in self._order])
        return self.part(sorted(self._order[: np.searchsorted(held, samples) + 1]))

    def example(self, feed: int) -> Example:
        """Return a feed that has been measured, with the float model's outputs."""
        return self._example(Stream(self.samples, self.open_reference, self.rollout), feed)

    def measure(self, run: Runner, scoring: Scoring, record: Record | None = None) -> Accuracy:
        """Return the accuracy on all its feeds."""
        return next(self.stages(run, scoring, first=len(self._order), record=record))

    def stages(
        self,
        run: Runner,
        scoring: Scoring,
        simulated: bool = False,
        first: int = _FIRST_STAGE,
        record: Record | None = None,
    ) -> Iterator[Accuracy]:
        """Yield estimates from ever more feeds; the last is from all of them.

        A `record` keeps the model's outputs for another measurement.
        """
        reference, stream = self._reference(), Stream(self.samples, lambda: run, self.rollout)
        other = partial(record, stream) if record and not self.state else stream
        sizes, total = self.samples.sizes, len(self._order)
        ledger = Ledger(scoring, sum(sizes[index] for index in self._order))
        held: list[tuple[Outputs, Outputs]] = []  # only a user's own metric needs them

        def compared(index: int) -> tuple[Example, Outputs, dict[Key, Array]]:
            example, actual = self._example(reference, index), other(index)
            return example, actual, scoring.count(example, actual)

        done, count = 0, first
        while done < total:
            count = total if count * 2 > total else count
            feeds = self._order[done:count]
            results = track(self._map(compared, feeds), "Measuring accuracy", len(feeds))
            for index, (example, actual, counts) in zip(feeds, results, strict=True):
                ledger.add(index, example, counts)
                held += [(example.outputs, actual)] if scoring.own else []
            yield ledger.accuracy(self._own(scoring.own, held) if scoring.own else None, simulated)
            done, count = count, count * _GROWTH

    @cached_property
    def _order(self) -> list[int]:
        """Shuffled, so that early stages are fair to sorted data, unless order matters."""
        feeds = list(range(len(self.samples)) if self.feeds is None else self.feeds)
        return feeds if self.state else np.random.default_rng(0).permutation(feeds).tolist()

    def _map(self, work: Callable[[int], Any], feeds: Sequence[int]) -> Iterator[Any]:
        return map(work, feeds) if self.state else side_by_side(work, feeds, check)

    def _reference(self) -> Stream:
        if not all(index in self.record for index in self._order):
            run = self.open_reference()
            return Stream(self.samples, lambda: run, self.rollout)
        return Stream(self.samples, self.open_reference, self.rollout)

    def _example(self, reference: Stream, index: int) -> Example:
        outputs, samples = self.record(reference, index), self.samples
        return Example(samples[index], samples.sizes[index], outputs, samples.labels_of([index]))

    def _own(self, metric: OwnMetric, held: Sequence[tuple[Outputs, Outputs]]) -> Array:
        """Return the user's metric for both models, on all feeds and on resamples of them."""

        def both(turns: Any) -> list[float]:
            labels = self.samples.labels_of([self._order[turn] for turn in turns])
            expected, actual = ([held[turn][side] for turn in turns] for side in (0, 1))
            return [metric(outputs, labels, expected) for outputs in (expected, actual)]

        as_given = sorted(range(len(held)), key=self._order.__getitem__)
        draws = track(resamples(len(held)), "Estimating the interval", RESAMPLES)
        return np.array([both(as_given), *map(both, draws)])
