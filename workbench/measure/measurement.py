"""Everything that is measured of one graph, on one target, against a baseline."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import onnx
import pandas as pd

from workbench.errors import WorkbenchError
from workbench.graph.graph import Graph
from workbench.importing.ends import end_grids
from workbench.measure.accuracy import Accuracy
from workbench.measure.baseline import Baseline
from workbench.measure.confirmation import Confirmation, confirm
from workbench.measure.ends import typed
from workbench.measure.evaluator import Record
from workbench.measure.language import Generation, Writing
from workbench.measure.latency import ANSWER, Latency, Phases, latency_stages, speed_in_words
from workbench.measure.spelling import Spelling
from workbench.measure.verdict import Verdict, harms, judge
from workbench.memo import cached_property
from workbench.targets.base import KernelRun, Runner, Target

WORST_SAMPLES = 24
_PROFILED_FEEDS = 16


class Measurement(ABC):
    """A model in a runtime. Each figure is measured when it is first asked for."""

    def __init__(self, baseline: Baseline, target: Target, notes: list[str]) -> None:
        self.baseline, self.target = baseline, target
        #: The warnings that are known without measuring.
        self.notes = [*notes, *filter(None, [target.lack])]
        self._accuracy: Accuracy | None = None
        self._latency: Latency | None = None

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """The model with the float model's inputs and outputs, to look into."""

    @property
    @abstractmethod
    def file(self) -> Graph:
        """The model that is measured, whose inputs and outputs may be codes."""

    @property
    def prepared(self) -> Graph | None:
        """A second float model to time it against."""
        return None

    @property
    @abstractmethod
    def kernels(self) -> pd.DataFrame:
        """What the runtime really ran: `node`, `kernel`, `integer`, `ms`, and why if in float."""

    @property
    @abstractmethod
    def layers(self) -> pd.DataFrame:
        """For tensors along the network, the error that each adds and the error so far."""

    @cached_property
    def size(self) -> int:
        """The bytes that the model's constants take."""
        return self.file.nbytes

    @property
    def float_size(self) -> int:
        return self.baseline.graph.nbytes

    @property
    def measurable(self) -> bool:
        return self.baseline.evaluation is not None

    @property
    def on_calibration_data(self) -> bool:
        """Whether it is measured on the very samples that it was made from."""
        return False

    @property
    def verdict(self) -> Verdict:
        """Whether the model can be used, why, and whether it is faster than float."""
        if not self.measurable:
            return Verdict("unknown", ["There is no data to measure on."])
        return self.judge(self.accuracy, self.latency, self.confirmation)

    def judge(
        self,
        accuracy: Accuracy,
        latency: Latency | None = None,
        confirmation: Confirmation | None = None,
    ) -> Verdict:
        """Return the verdict on an accuracy, or on an estimate of it."""
        flaws = list(confirmation.flaws()) if confirmation else []
        verdict = judge(accuracy, [*flaws, *self.baseline.flaws(accuracy)])
        if confirmation and not flaws:
            confirmed = f"In {confirmation.runtime}'s own back end: {confirmation}."
            verdict = replace(verdict, reasons=[*verdict.reasons, confirmed])
        if latency is None:
            return verdict
        slow = [
            f"A {phase} is {speed_in_words(each.speedup, each.interval)}."
            for phase, each in latency.by_phase.items()
            if each.interval[1] < 1
        ]
        return replace(verdict, speed=latency.speed, reasons=verdict.reasons + slow)

    @property
    def warnings(self) -> list[str]:
        """What needs attention. That includes damage, so this measures the accuracy."""
        if not self.measurable:
            return list(self.notes)
        try:
            accuracy = self.accuracy
        except WorkbenchError as error:
            return [*self.notes, f"The accuracy cannot be measured. {error}"]
        verdict = self.judge(accuracy, confirmation=(confirmed := self.confirmation))
        flaws = [*harms(accuracy), *(confirmed.flaws() if confirmed else ())]
        alarming = accuracy.chance is not None or bool(flaws)
        alarm = f"The result is {verdict.status}. {' '.join(verdict.reasons)}"
        return [*self.notes, *accuracy.notes, *[alarm] * alarming]

    @property
    def accuracy(self) -> Accuracy:
        """The metric and each output's figures, on all the evaluation data."""
        *_, final = self.accuracy_stages()
        return final

    def accuracy_stages(self, record: Record | None = None) -> Iterator[Accuracy]:
        """Yield estimates of `accuracy` from ever more of the data, ending with itself."""
        if self._accuracy is not None:
            yield self._accuracy
            return
        evaluator, scoring = self.baseline.evaluator, self.baseline.scoring
        for estimate in evaluator.stages(
            self.runner(), scoring, self.target.simulated, record=record
        ):
            if estimate.samples == sum(evaluator.samples.sizes):
                self._accuracy = estimate
                self._measured()
            yield estimate

    @cached_property
    def confirmation(self) -> Confirmation | None:
        """For a target that is emulated, the accuracy in its own back end, on a few samples."""
        return confirm(self.baseline, self.target, self.file) if self.target.emulated else None

    def confirm(self, samples: int) -> Confirmation | None:
        """Return such a confirmation on this many samples, however long that takes."""
        if not isinstance(samples, int) or samples < 1:
            raise WorkbenchError(f"Expected 1 or more samples, not {samples!r}.")
        return confirm(self.baseline, self.target, self.file, samples)

    @property
    def pieces(self) -> int | None:
        """How many graphs an NPU gets, with trips to the CPU between them, if it can tell."""
        return max(self.kernels["piece"], default=None) if self.target.emulated else None

    @cached_property
    def pieces_without_float(self) -> int | None:
        """The same for an NPU that has no float arithmetic, as many small ones lack."""
        kernels = self.target.kernels_without_float(self.file)
        return max((each.piece for each in kernels), default=None)

    @property
    def worst_samples(self) -> pd.DataFrame:
        """The evaluation samples whose outputs changed most: `sample`, `sqnr`, `agreement`."""
        table = self.accuracy.by_sample
        harm = table["divergence"] if "divergence" in table else -table["sqnr"]
        worst = table.loc[harm.nlargest(WORST_SAMPLES).index].reset_index(drop=True)
        return worst.assign(sample=self.baseline.samples.starts[worst["feed"]] + worst["row"])

    @property
    def latency(self) -> Latency | None:
        """Times against the float models, or None for a target that is only simulated."""
        *_, final = self.latency_stages()
        return final

    def latency_stages(self) -> Iterator[Latency | None]:
        """Yield `latency`, after a first estimate of it if the model is slow."""
        if self._latency or self.target.simulated:
            yield self._latency
            return
        for estimate in self.time():
            if not estimate.provisional:
                self._latency = estimate
                self._measured()
            yield estimate

    def time(self, seconds: float = 1.0) -> Iterator[Latency]:
        """Time the model again."""
        feeds, graphs = self.baseline.timed_feeds, (self.baseline.graph, self.prepared, self.file)
        runners = [self.baseline.runner(self.target, each, timed=True) for each in graphs if each]
        return latency_stages(runners, feeds, seconds)

    @property
    def writes(self) -> bool:
        """Whether it is a language model, which `generate` and `token_table` need."""
        return self.baseline.decoder is not None

    def generate(self, prompt: Any, tokens: int = 32, *, tokenizer: Any = None) -> Generation:
        """Return both models' greedy continuations of a text, of token ids, or of a feed."""
        return self._writing(tokenizer).generate(prompt, tokens)

    def token_table(self, feed: int = 0, *, tokenizer: Any = None) -> pd.DataFrame:
        """Return the tokens of an evaluation feed's first sample, and how far each moved."""
        return self._writing(tokenizer).sample(feed)

    def _writing(self, tokenizer: Any) -> Writing:
        return Writing(self.baseline, self.runner(), Spelling.of(self.baseline, tokenizer))

    def runner(self) -> Runner:
        return self.baseline.runner(self.target, self.file)

    @property
    def runtime_model(self) -> onnx.ModelProto | None:
        """The graph that the runtime really runs, if it gives that as ONNX."""
        return self.target.runtime_model(self.file)

    def _profile(self) -> list[KernelRun]:
        graph, baseline = self.file, self.baseline
        timed = baseline.timed_feeds if self.measurable or baseline.conditions.latency_feed else []
        grids = end_grids(graph, baseline.graph)
        feeds = [typed(feed, graph, grids) for feed in timed[:_PROFILED_FEEDS]]
        if not isinstance(timed, Phases):
            return self.target.kernels(graph, feeds, baseline.conditions.threads)
        prompt, token = (
            self.target.kernels(graph, [f], baseline.conditions.threads) for f in feeds
        )
        times = pd.DataFrame([[a.ms, ANSWER * b.ms] for a, b in zip(prompt, token, strict=True)])
        totals = times.sum(axis=1, min_count=1)
        return [kernel._replace(ms=ms) for kernel, ms in zip(prompt, totals, strict=True)]

    def _measured(self) -> None:  # noqa: B027 - most have nothing to do
        """Called when the accuracy or the latency has become known."""
