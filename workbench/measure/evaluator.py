"""Running a model and the float one over the same samples, a few feeds at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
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
from workbench.progress import track
from workbench.runtime.session import side_by_side
from workbench.samples import Samples
from workbench.samples.storage import Spool
from workbench.targets.base import Runner

Outputs = Mapping[str, Any]

#: Feeds in the first estimate. Each later stage has this many times more.
_FIRST_STAGE = 4
_GROWTH = 4
#: The float model's outputs wait on disk up to this many bytes. Past that, it runs again.
_MOST_STORED = 2**31


class Stream:
    """A model's outputs for each feed. One with `state` must be asked for them in order."""

    def __init__(
        self, samples: Samples, open_model: Callable[[], Runner], state: Mapping[str, str]
    ):
        self._samples, self._open, self._state = samples, open_model, state
        self._last: Outputs | None = None

    def __call__(self, index: int, known: Outputs | None = None) -> Outputs:
        last = self._last
        carried = {name: last[output] for output, name in self._state.items()} if last else {}
        self._last = outputs = known or self._open()(self._samples[index] | carried)
        return outputs


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Measures models against one float model, on some samples."""

    samples: Samples
    open_reference: Callable[[], Runner]
    #: For a streaming model, the input that each output feeds on the next call.
    state: Mapping[str, str] = field(default_factory=dict)
    _spool: Spool = field(default_factory=Spool, init=False)
    _stored: dict[int, int] = field(default_factory=dict, init=False)

    def examples(self, count: int) -> list[Example]:
        """Return the first few feeds that a measurement takes, with the float model's outputs."""
        reference, feeds = self._reference(), self._order[:count]
        found = self._map(lambda index: self._example(reference, index), feeds)
        return list(track(found, "Running the float model", len(feeds)))

    def example(self, feed: int) -> Example:
        """Return a feed that has been measured, with the float model's outputs."""
        return self._example(Stream(self.samples, self.open_reference, {}), feed)

    def measure(self, run: Runner, scoring: Scoring) -> Accuracy:
        """Return the accuracy on all the feeds."""
        return next(self.stages(run, scoring, first=len(self.samples)))

    def stages(
        self, run: Runner, scoring: Scoring, simulated: bool = False, first: int = _FIRST_STAGE
    ) -> Iterator[Accuracy]:
        """Yield estimates from ever more feeds; the last is from all of them."""
        reference, other = self._reference(), Stream(self.samples, lambda: run, self.state)
        ledger, total = Ledger(scoring, sum(self.samples.sizes)), len(self.samples)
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
        count = len(self.samples)
        return list(
            range(count) if self.state else np.random.default_rng(0).permutation(count).tolist()
        )

    def _map(self, work: Callable[[int], Any], feeds: Sequence[int]) -> Iterator[Any]:
        return map(work, feeds) if self.state else side_by_side(work, feeds)

    def _reference(self) -> Stream:
        if len(self._stored) < len(self.samples):
            run = self.open_reference()
            return Stream(self.samples, lambda: run, self.state)
        return Stream(self.samples, self.open_reference, self.state)

    def _example(self, reference: Stream, index: int) -> Example:
        place = self._stored.get(index)
        outputs = reference(index, None if place is None else self._spool[place])
        if (
            place is None
            and self._spool.nbytes < _MOST_STORED
            and all(map(is_numeric, outputs.values()))
        ):
            with suppress(WorkbenchError):  # a full disk only costs time
                self._stored[index] = self._spool.append(outputs)
        samples = self.samples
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
