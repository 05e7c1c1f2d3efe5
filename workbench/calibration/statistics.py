"""The statistics of one float graph: gathered once, and shared by every plan over it."""

import hashlib
import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.calibration import store
from workbench.calibration.collect import collect
from workbench.calibration.moments import Moments
from workbench.calibration.ranges import NEED_HISTOGRAM, choose_range
from workbench.calibration.summary import Summary
from workbench.errors import WorkbenchError
from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import ELEMENTWISE, MOVES, POOLS, WEIGHTED
from workbench.graph.patterns import channel_axes, clamp_bounds, operands, relevant_bounds, results
from workbench.io.write import fingerprint
from workbench.memo import Memo, cached_property
from workbench.plan.plan import PlanView
from workbench.plan.quantizer import Quantizer
from workbench.runtime.decoder import Decoder, writes_tokens
from workbench.runtime.session import CPU, Provider
from workbench.samples import Samples
from workbench.samples.storage import Shelf

#: The bound on remembered codes and steps, as a multiple of the float weights' size.
_MEMO_SHARE = 0.75

_BOUNDED = {
    "Gelu": (-0.17, math.inf),
    "HardSigmoid": (0.0, 1.0),
    "HardSwish": (-0.375, math.inf),
    "Sigmoid": (0.0, 1.0),
    "Softmax": (0.0, 1.0),
    "Swish": (-0.2785, math.inf),
    "Tanh": (-1.0, 1.0),
}


@dataclass(frozen=True)
class CalibrationData:
    """Where statistics come from."""

    feeds: Samples | None
    providers: Sequence[Provider] = CPU
    cache: Path | None = None
    #: Whether to count every value in the first pass, so that no range method needs another.
    histograms: bool = True
    #: A language model reads each feed as a prompt, and then on its cache.
    decoder: Decoder | None = None


class Statistics:
    """Summaries by tensor name. The first request runs the model for all that passes may need."""

    def __init__(self, graph: Graph, data: CalibrationData) -> None:
        self.graph, self._data = graph, data
        self.memo = Memo(int(graph.nbytes * _MEMO_SHARE) + 2**26, _nbytes)
        #: For what is worked out from second moments, which is larger than the weights.
        self.factorized = Shelf()
        self._summaries: dict[str, Summary | None] = {}
        self._parts: dict[tuple[int, ...], Statistics] = {}
        self._lock = threading.RLock()

    @property
    def available(self) -> bool:
        """Whether there is calibration data."""
        return self._data.feeds is not None

    @property
    def samples(self) -> Samples:
        if self._data.feeds is None:
            raise WorkbenchError("There are no calibration samples.")
        return self._data.feeds

    def get(self, tensor: str) -> Summary | None:
        """Return a tensor's statistics, unless calibration never saw a value of it."""
        if tensor not in self._summaries:
            self.require([tensor])
        return self._summaries.get(tensor)

    def __getitem__(self, tensor: str) -> Summary:
        if (summary := self.get(tensor)) is None:
            raise WorkbenchError(f"Calibration saw no values of {tensor!r}.")
        return summary

    def require(self, tensors: Iterable[str], histograms: bool = False) -> None:
        """Make sure that these tensors are summarized, in at most one pass over the data."""
        with self._lock:
            if not self._summaries and self._file:
                self._summaries.update(store.load(self._file))
            wanted = self.graph.activations.intersection(tensors)
            missing = {t for t in wanted if self._lacks(t, histograms)}
            if not missing or self._data.feeds is None:
                return
            if self._file:
                store.check_writable(self._file.parent)
            likely = self._likely if missing <= self._likely else self.graph.activations
            histograms |= self._data.histograms
            axes = {t: self._axes[t] for t in sorted(likely) if self._lacks(t, histograms)}
            found = collect(
                self.graph, axes, self.samples, self._data.providers, histograms, self._data.decoder
            )
            self._summaries.update({tensor: found.get(tensor) for tensor in axes})
            if self._file:
                store.save(self._file, self._summaries)

    def _lacks(self, tensor: str, histogram: bool) -> bool:
        summary = self._summaries.get(tensor)
        if summary is None:
            return tensor not in self._summaries
        return histogram and summary.histogram is None

    def relevant(self, tensor: str) -> Summary:
        """Return a tensor's statistics, without the values that its readers cannot tell apart."""
        producer, (low, high) = self.graph.producer(tensor), relevant_bounds(self.graph, tensor)
        least, most = (producer and result_bounds(self.graph, producer)) or (low, high)
        return self[tensor].clipped(max(low, least), min(high, most))

    def range(self, quantizer: Quantizer) -> tuple[float, float]:
        """Return the range that a quantizer would have on its own, after its factor."""
        tensor, rule, factor = quantizer.tensor, quantizer.rule, quantizer.factor

        def compute() -> tuple[float, float]:
            self.require([tensor], histograms=rule.method in NEED_HISTOGRAM)
            summary = self.relevant(tensor)
            summary = summary.divided(factor.values) if factor else summary
            return choose_range(summary, rule, quantizer.format)

        return self.memo(("range", tensor, rule, factor, quantizer.format), compute)

    def channels_of(self, layer: Layer) -> Summary | None:
        """Return the statistics of a layer's input, if they are by that layer's input channels."""
        summary = self.get(layer.node.inputs[0])
        fits = summary and (summary.axis, summary.channels) == (layer.feature_axis, layer.inputs)
        return summary if fits and not layer.node.attribute("transA") else None

    def input_peaks(self, plan: PlanView, layer: Layer, headroom: float) -> Array | None:
        """Return the highest value to expect in each input channel, as its static pair sees it.

        There is none for tokens, each of which gives its largest value the highest code.
        """
        quantizer = None if plan.token_grid(layer.data_edge) else plan.quantizer(layer.data_edge)
        if quantizer is None or (summary := self.channels_of(layer)) is None:
            return None
        factor = quantizer.factor.values if quantizer.factor else 1
        return np.asarray(headroom * (np.maximum(summary.high, 0) / factor))

    def constant_extremes(self, tensor: str) -> tuple[float, float]:
        values = self.graph.constants[tensor]
        return self.memo(
            ("extremes", tensor),
            lambda: (float(values.min(initial=0)), float(values.max(initial=0))),
        )

    def entered(self, scope: str) -> bool | None:
        """Tell whether calibration ran a subgraph, or None if nothing in it can be quantized."""
        witnesses = self._witnesses.get(scope)
        return any(map(self.get, witnesses)) if witnesses else None

    @cached_property
    def _witnesses(self) -> dict[str, list[str]]:
        """For each scope, tensors that are computed in it, or in one inside it, if it runs."""
        graph, witnesses = self.graph, defaultdict[str, list[str]](list)
        for node in graph.nodes:
            if node.scope and node.op in WEIGHTED:
                for path in graph.lineage(node.scope)[1:]:
                    witnesses[path] += results(graph, node)
        return dict(witnesses)

    @cached_property
    def moments(self) -> Moments:
        """The second moments of layers' inputs, which take passes of their own."""
        return Moments(self.graph, self.samples, self._data.providers, writes_tokens(self.graph))

    def of_feeds(self, feeds: tuple[int, ...]) -> "Statistics":
        """Return the statistics of some of the feeds, for what would take too long on all."""
        part = replace(self._data, feeds=self.samples.subset(feeds), cache=None)
        return self._parts.setdefault(feeds, Statistics(self.graph, part))

    @cached_property
    def _axes(self) -> dict[str, int]:
        return channel_axes(self.graph)

    @cached_property
    def _likely(self) -> frozenset[str]:
        """The tensors that the default passes may quantize: those that integers can reach."""
        graph, likely, reached = self.graph, set[str](), set[str]()
        for node in graph.nodes:
            weighted = node.op in WEIGHTED and not graph.constants.keys().isdisjoint(node.inputs)
            follows = node.op in ELEMENTWISE | MOVES and not reached.isdisjoint(node.inputs)
            if weighted or follows or node.op in POOLS:
                likely.update(node.inputs[index] for index in operands(graph, node))
                if node.op != "MatMul":
                    reached.update(results(graph, node))
        return graph.activations.intersection(likely.union(reached, *self._witnesses.values()))

    @cached_property
    def _file(self) -> Path | None:
        if self._data.cache is None or self._data.feeds is None:
            return None
        key = fingerprint(self.graph), self._data.feeds.fingerprint, self._data.providers
        digest = hashlib.sha256(repr(key).encode() + b"rolled" * bool(self._data.decoder))
        for library in self.graph.libraries:
            digest.update(library.read_bytes())
        return self._data.cache / f"{digest.hexdigest()[:32]}.npz"


def result_bounds(graph: Graph, node: Node) -> tuple[float, float] | None:
    """Return the bounds that a node's result can never pass."""
    return clamp_bounds(graph, node) or _BOUNDED.get(node.op)


def _nbytes(value: Any) -> int:
    """Roughly the memory that a remembered value and its key hold."""
    array = value.step if isinstance(value, Grid) else value
    return 4096 + (array.nbytes if isinstance(array, np.ndarray) else 0)
