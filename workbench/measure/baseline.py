"""What models are measured against, on which data, and under what conditions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError, unknown
from workbench.files import StrPath, writable
from workbench.graph.graph import Graph
from workbench.graph.operators import CONTROL_FLOW, SELECTIONS
from workbench.measure.accuracy import Accuracy
from workbench.measure.ends import like
from workbench.measure.evaluator import Evaluator
from workbench.measure.latency import Phases, Timings, race
from workbench.measure.outputs import figures
from workbench.measure.outputs.kinds import Example, infer
from workbench.measure.outputs.output import KINDS
from workbench.measure.scoring import OwnMetric, Scoring, scoring_for
from workbench.measure.verdict import Flaw
from workbench.memo import Memo, cached_property
from workbench.runtime.decoder import Decoder
from workbench.runtime.noise import has_noise, with_fixed_noise
from workbench.runtime.rollout import Rollout
from workbench.runtime.session import CPU, Provider, Session
from workbench.samples import Feed, Samples
from workbench.targets.base import Feeds, Runner, Target

Metric = Callable[..., Any] | str

#: The kinds are worked out from this many feeds, and at most this many are timed.
_EXAMPLES = 8
_TIMED_FEEDS = 64
#: Work that measures many models uses this many feeds: fewer of large ones, or of a large model's.
_LEAST_FEEDS, _MOST_FEEDS = 8, 64
_INPUT_VALUES, _WEIGHT_BYTES = 2**22, 2**33


@dataclass(frozen=True)
class Conditions:
    """The user's choices about measuring, as `Workbench` describes them."""

    metric: Metric | None = None
    higher_is_better: bool = True
    outputs: Mapping[str, str] = field(default_factory=dict)
    rollout: Rollout = field(default_factory=Rollout)
    threads: int = 1
    latency_feed: Feed | None = None

    @property
    def state(self) -> Mapping[str, str]:
        return self.rollout.state

    @property
    def providers(self) -> Sequence[Provider]:
        return self.rollout.providers

    def timed_on(self, feed: object, graph: Graph) -> "Conditions":
        """Return them with a user's own feed to time on, if there is one."""
        if feed is None:
            return self
        return replace(self, latency_feed=self.rollout.load([feed], graph, "latency")[0])

    def check(self, graph: Graph) -> None:
        """Refuse choices that make no sense, or that name what the model does not have."""
        if not isinstance(self.threads, int) or self.threads < 1:
            raise WorkbenchError(f"Expected 1 or more threads, not {self.threads!r}.")
        if isinstance(self.metric, str):
            figures.find(self.metric)
        elif self.metric is not None and not callable(self.metric):
            raise WorkbenchError(
                f"Expected a function metric(outputs, labels), or a name, not {self.metric!r}."
            )
        for option, form, values in (
            ("state", "input", graph.inputs),
            ("outputs", "kind", (*KINDS, "ignore")),
        ):
            if not isinstance(given := getattr(self, option), Mapping):
                raise WorkbenchError(
                    f"Expected a dict of {{output: {form}}} as {option}=, not {given!r}."
                )
            for output, value in given.items():
                if output not in graph.outputs:
                    raise unknown(f"output, in {option}=,", output, graph.outputs)
                if value not in values:
                    raise unknown(f"{form}, in {option}=,", value, values)


@dataclass(frozen=True, eq=False)
class Baseline:
    """A float model with its data. It keeps that model's outputs, and a few open runtimes."""

    float_model: Callable[[], Graph]
    evaluation: Samples | None
    conditions: Conditions
    #: The user's own files, which are never written.
    files: Sequence[Path] = ()
    #: What keeps any result on this baseline from being called good.
    doubts: Sequence[Flaw] = ()
    #: Apart, so that new models never push out the float ones that they are timed against.
    _float_runners: Memo = field(default_factory=lambda: Memo(4), init=False)
    _other_runners: Memo = field(default_factory=lambda: Memo(2), init=False)

    @cached_property
    def graph(self) -> Graph:
        return self.float_model()

    @property
    def samples(self) -> Samples:
        if self.evaluation is None:
            raise WorkbenchError("Measuring needs data. Pass calibration or evaluation samples.")
        return self.evaluation.unrepeated

    def writable(self, path: StrPath) -> Path:
        """Return a path to write to, unless it is one of the user's inputs or has no folder."""
        return writable(path, self.files)

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.evaluator_on(self.samples)

    def evaluator_on(self, samples: Samples) -> Evaluator:
        """Return an evaluator for other samples, such as a part of the evaluation data."""
        return Evaluator(samples, self.reference, self.rollout)

    def reference(self) -> Runner:
        """Open the float model that outputs are compared with."""
        opened = partial(reference, self.graph, self.conditions.providers)
        return self._float_runners("reference", opened)

    def close(self) -> None:
        """Give back the memory of the open runtimes."""
        self._float_runners.clear()
        self._other_runners.clear()

    @property
    def rollout(self) -> Rollout:
        return self.conditions.rollout

    @cached_property
    def decoder(self) -> Decoder | None:
        """The model as one that writes tokens, with a cache or without, if it is one."""
        decoder = self.rollout.decoder or Decoder.of(self.graph)
        if decoder is None or (decoder.takes_cache and not self.rollout.decoder):
            return None
        return decoder if decoder.scores_tokens else None

    def affordable(self, feeds: Iterable[int] = ()) -> list[int]:
        """Return as many of these feeds, or of all, as many measurements in a row can afford."""
        values = sum(array.size for array in self.samples[0].values())
        count = min(_INPUT_VALUES // max(values, 1), _WEIGHT_BYTES // max(self.graph.nbytes, 1))
        count = int(np.clip(count, _LEAST_FEEDS, _MOST_FEEDS))
        order = list(feeds or range(len(self.samples)))
        if not self.conditions.state:  # a stream must stay in order
            order = np.random.default_rng(0).permutation(order).tolist()
        return sorted(order[:count])

    def _examples(self) -> list[Example]:
        """A language model's outputs are large, and known by their names."""
        return self.evaluator.examples(2 if self.rollout.decoder else _EXAMPLES)

    @cached_property
    def closeness(self) -> Scoring:
        """The outputs against the float model's, with no regard to labels or the user's metric."""
        decoder = self.rollout.decoder and self.decoder
        outputs = infer(self.graph, self._examples(), self.conditions.outputs, decoder)
        return Scoring(outputs, in_effect=True)

    @cached_property
    def scoring(self) -> Scoring:
        given = self.conditions.metric
        metric: Any = figures.find(given) if isinstance(given, str) else given
        if callable(given):
            metric = OwnMetric(given, self.conditions.higher_is_better)
        outputs = self.closeness.outputs
        return scoring_for(self.graph, outputs, self._examples(), self.samples, metric)

    def flaws(self, accuracy: Accuracy) -> list[Flaw]:
        """Return the doubts about an accuracy that was measured here."""
        found, data = list(self.doubts), self.samples.provenance
        if data.blank:
            found.append(Flaw("unknown", "The samples are blank, so they show nothing."))
        if data.raw and not (self.scoring.task and accuracy.chance is None):
            found.append(
                Flaw("doubtful", "The samples are raw bytes, which may lack preprocessing.")
            )
        return found

    def runner(self, target: Target, graph: Graph, timed: bool = False) -> Runner:
        """Open a model: as it is to be timed, or else with the noise that all models get."""
        threads, fixed = (self.conditions.threads, False) if timed else (1, has_noise(graph))

        def opened() -> Runner:
            own = target.opens(graph) if graph is self.graph else graph
            run = target.open(with_fixed_noise(own) if fixed else own, threads)
            return like(self.graph, run, graph)

        runners = self._other_runners if graph.quantized else self._float_runners
        return runners((graph, target, threads, fixed), opened)

    def race(self, target: Target, graphs: Sequence[Graph], seconds: float) -> Timings:
        runners = [self.runner(target, graph, timed=True) for graph in graphs]
        return race(runners, self.timed_feeds, seconds)

    @cached_property
    def timed_feeds(self) -> Feeds:
        """The user's feed, one of the data or, where time depends on the feed, a fair spread.

        A language model is timed on a sequence of the usual length, in its two phases.
        """
        given, decoder = self.conditions.latency_feed, self.rollout.decoder and self.decoder
        if decoder and given:
            return Phases(*decoder.phases(self.reference(), given))
        if decoder:
            order = np.argsort(list(map(decoder.length, self.samples)))
            feed = self.samples[int(order[len(order) // 2])]
            prompt = decoder.start(feed, -(-decoder.length(feed) // 2))
            return Phases(*decoder.phases(self.reference(), prompt))
        if given:
            return [given]
        samples, graph = self.samples, self.graph
        varies = any(node.op in CONTROL_FLOW | SELECTIONS for node in graph.nodes)
        if samples.uniform and not varies and not has_noise(graph):
            return samples[:1]
        order = np.random.default_rng(0).permutation(len(samples))
        return samples.subset(order[:_TIMED_FEEDS].tolist())


def reference(
    graph: Graph, providers: Sequence[Provider] = CPU, optimize: bool = True, threads: int = 1
) -> Runner:
    """Open a graph in ONNX Runtime, with the noise that all models get."""
    return Session(with_fixed_noise(graph), providers=providers, optimize=optimize, threads=threads)
