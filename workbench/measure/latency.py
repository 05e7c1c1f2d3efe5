"""Timing models against one another, in interleaved rounds."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from workbench.graph.graph import Array
from workbench.measure.ends import Converting
from workbench.measure.intervals import Interval, interval, resamples
from workbench.progress import report
from workbench.targets.base import Feeds, Runner

Speed = Literal["faster", "same", "slower"]

#: The least rounds on one feed, and on a spread of them.
_MIN_ROUNDS, _MIN_FEEDS = 7, 12
_MAX_ROUNDS = 400
#: If this many rounds take more than this many seconds, they give a first estimate.
_FIRST_ROUNDS, _PATIENCE = 3, 0.4
#: A run shorter than this, in seconds, follows an untimed one that brings its weights into cache.
_WARM_BELOW = 0.02
#: Two sessions of one file differ by about this share, which no number of rounds averages out.
_SESSION_NOISE = 0.02
#: How many tokens follow a prompt, in a language model's time.
ANSWER = 32


class Phases(NamedTuple):
    """The feeds of a language model. Its time is that of a prompt and of `ANSWER` tokens."""

    prompt: Mapping[str, Array]
    token: Mapping[str, Array]


@dataclass(frozen=True)
class Timings:
    """Milliseconds as `[round, model]`. The rounds go through `feeds` feeds in turn.

    A model's time is its median on each feed, averaged over the feeds. Its uncertainty is that of
    the rounds or, with several feeds, that of which feeds were drawn.
    """

    rounds: Array
    feeds: int = 1
    phases: Mapping[str, "Timings"] = field(default_factory=dict)

    @staticmethod
    def of_answers(prompt: "Timings", token: "Timings") -> "Timings":
        count = min(len(prompt.rounds), len(token.rounds))
        prompts, tokens = (
            np.array([np.median(part, axis=0) for part in np.array_split(each.rounds, count)])
            for each in (prompt, token)
        )
        return Timings(prompts + ANSWER * tokens, phases={"prompt": prompt, "token": token})

    @property
    def ms(self) -> list[float]:
        return [float(each) for each in self._centre(self._units)]

    def speedup(self, before: int = 0, after: int = 1) -> tuple[float, Interval]:
        """Return how many times faster one model is than another, with the interval."""
        units = self._units
        centres = self._centre(np.array([units, *(units[d] for d in resamples(len(units)))]))
        ratio, *others = centres[:, before] / centres[:, after]
        (low, high), noise = interval(np.array(others)), 1 + _SESSION_NOISE
        return float(ratio), (float(min(low, ratio) / noise), float(max(high, ratio) * noise))

    @property
    def _units(self) -> Array:
        if self.feeds == 1:
            return self.rounds
        timed = range(min(self.feeds, len(self.rounds)))
        return np.array([np.median(self.rounds[feed :: self.feeds], axis=0) for feed in timed])

    def _centre(self, units: Array) -> Array:
        return np.asarray(np.median(units, axis=-2) if self.feeds == 1 else units.mean(axis=-2))


@dataclass(frozen=True)
class Latency:
    """The times of the float model, of that after the prepare passes, and of the result."""

    float_ms: float
    #: None where there is no such float model, as for two files that are compared as they are.
    prepared_ms: float | None
    quantized_ms: float
    #: The 95% intervals of `speedup` and of `prepared_speedup`.
    interval: Interval
    prepared_interval: Interval
    rounds: int
    #: How many feeds were timed.
    feeds: int = 1
    #: For a language model, the same for a prompt and for a token.
    by_phase: Mapping[str, "Latency"] = field(default_factory=dict, repr=False, hash=False)

    @property
    def phases(self) -> pd.DataFrame:
        """A language model's times for a prompt and for a token, with the speedup's interval."""
        rows = [
            (n, e.float_ms, e.quantized_ms, e.speedup, *e.interval)
            for n, e in self.by_phase.items()
        ]
        columns = ["phase", "float_ms", "quantized_ms", "speedup", "low", "high"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def speedup(self) -> float:
        return self.float_ms / self.quantized_ms

    @property
    def prepared_speedup(self) -> float:
        """The speed against the prepared float model: what quantizing itself gains."""
        return (self.prepared_ms or self.float_ms) / self.quantized_ms

    @property
    def preparing_speedup(self) -> float:
        """The part of `speedup` that the prepared float model has already."""
        return self.speedup / self.prepared_speedup

    @property
    def speed(self) -> Speed:
        """Whether the result is measurably faster or slower than the better float model."""
        low, high = np.min([self.interval, self.prepared_interval], axis=0)
        return "slower" if high < 1 else "faster" if low > 1 else "same"

    @property
    def slower(self) -> bool:
        return self.speed == "slower"

    @property
    def provisional(self) -> bool:
        """Whether this is a first estimate, from too few rounds for its intervals to be 95%."""
        return self.rounds < _MIN_ROUNDS

    def __str__(self) -> str:
        text = f"{self.float_ms:.3g} → {self.quantized_ms:.3g} ms"
        text += f", {speed_in_words(self.speedup, self.interval)}"
        for name, each in self.by_phase.items():
            text += f"; a {name}: {speed_in_words(each.speedup, each.interval)}"
        if self.prepared_ms is None:
            return text
        if self.prepared_interval[1] < 1 <= self.interval[1]:
            text += f", but slower than the prepared float model's {self.prepared_ms:.3g} ms"
        return f"{text}; the prepared float model alone has {self.preparing_speedup:.2f}×"


def speed_in_words(speedup: float, bounds: Interval) -> str:
    low, high = bounds
    if low <= 1 <= high:
        return f"no measurable change in speed ({low:.2f} to {high:.2f}×)"
    if speedup > 1:
        return f"{speedup:.2f}× faster ({low:.2f} to {high:.2f})"
    return f"{1 / speedup:.2f}× slower ({1 / high:.2f} to {1 / low:.2f})"


def race(runners: Sequence[Runner], feeds: Feeds, seconds: float = 1.0) -> Timings:
    """Time models. Taking turns makes drift fall on all alike."""
    if isinstance(feeds, Phases):
        return Timings.of_answers(*(race(runners, [feed], seconds) for feed in feeds))
    return Timings(np.array(list(_rounds(runners, feeds, seconds))), len(feeds))


def _rounds(runners: Sequence[Runner], feeds: Feeds, seconds: float) -> Iterator[Array]:
    def timed(run: Runner, feed: Mapping[str, Array]) -> float:
        if isinstance(run, Converting):
            feed, run = run.fed(feed), run.inner
        start = time.perf_counter()
        run(feed)
        return time.perf_counter() - start

    brief = [timed(run, feeds[0]) < _WARM_BELOW for run in runners]
    done, spent, least = 0, 0.0, max(_MIN_ROUNDS, min(len(feeds), _MIN_FEEDS))
    feed = feeds[0]
    while done < least or (spent < seconds and done < _MAX_ROUNDS):
        report("Timing", int(100 * min(spent / seconds, done / least)), 100)
        feed, times = feeds[done % len(feeds)] if len(feeds) > 1 else feed, []
        for run, warm in zip(runners, brief, strict=True):
            spent += timed(run, feed) if warm else 0
            times.append(timed(run, feed))
        done, spent = done + 1, spent + sum(times)
        yield 1000 * np.array(times)


def latency_stages(
    runners: Sequence[Runner], feeds: Feeds, seconds: float = 1.0
) -> Iterator[Latency]:
    """Time the float model, any prepared one, and the last. Slow ones yield a first estimate."""
    if isinstance(feeds, Phases):
        yield _summarize(race(runners, feeds, seconds))
        return
    rounds = []
    for times in _rounds(runners, feeds, seconds):
        rounds.append(times)
        if len(rounds) == _FIRST_ROUNDS and np.sum(rounds) > 1000 * _PATIENCE:
            yield _summarize(Timings(np.array(rounds), len(feeds)))
    yield _summarize(Timings(np.array(rounds), len(feeds)))


def _summarize(timings: Timings) -> Latency:
    float_ms, *prepared, quantized_ms = timings.ms
    intervals = (timings.speedup(before, -1)[1] for before in (0, -2))
    rounds = len(timings.rounds)
    return Latency(
        float_ms,
        prepared[0] if prepared else None,
        quantized_ms,
        next(intervals),
        next(intervals),
        rounds,
        min(timings.feeds, rounds),
        {name: _summarize(each) for name, each in timings.phases.items()},
    )
