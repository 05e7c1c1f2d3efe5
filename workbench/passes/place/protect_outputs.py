from dataclasses import dataclass

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Graph
from workbench.graph.layer import Layer
from workbench.graph.operators import WEIGHTED
from workbench.graph.patterns import source
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import PINNED, Draft

#: A sound or a picture has at most this many channels, and at least this many places in each.
_SIGNAL_CHANNELS, _SIGNAL_PLACES = 3, 1024


@dataclass(frozen=True)
class ProtectOutputs(Pass):
    """Keep the tail of a model float where one scale cannot serve it.

    Boxes of 0–640 joined to scores of 0–1 would leave the scores no level at all, and no later
    layer averages that error away. Nor does any for a sound or a picture, which a pair after the
    last Conv would leave with some 200 levels. A Conv that loses its output pair keeps
    its 8-bit weights. On an NPU, the tail gets 16 bits instead.
    """

    stage = "place"

    max_ratio: float = option(
        16.0, "Act if a tensor's range is this many times that of a part of it.", low=1
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        graph, mixed = plan.graph, dict[str, str]()
        for tensor in _tail(graph):
            producer, pair = graph.producer(tensor), plan.quantizer(tensor)
            assert producer is not None
            if inherited := next((mixed[t] for t in producer.inputs if t in mixed), None):
                mixed[tensor] = inherited
            elif pair and not pair.pinned and _is_signal(graph, statistics, tensor):
                mixed[tensor] = (
                    f"{tensor} holds a sound, a picture or a map, whose every level shows"
                )
            elif pair and (ratio := _unevenness(graph, statistics, tensor)) > self.max_ratio:
                mixed[tensor] = f"the range of {tensor} is {ratio:.0f} times that of a part of it"
            if pair and tensor in mixed and pair.pinned:
                plan.decline(tensor, f"{mixed[tensor]}, but {PINNED}")
            elif pair and tensor in mixed and plan.table.wide:
                plan.update(tensor, bits=plan.table.wide.bits)
                plan.note(tensor, "widened", mixed[tensor])
            elif pair and tensor in mixed:
                _keep_float(plan, tensor, mixed[tensor])


def _tail(graph: Graph) -> list[str]:
    """Return, in order, the computed activations that no weighted operator depends on."""
    feeding: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op in WEIGHTED or not feeding.isdisjoint(node.outputs):
            feeding.update(node.inputs)
            for path in graph.subgraphs.get(node.name, ()):
                feeding.update(graph.scopes[path].outputs)
    return [t for t in graph.position if t in graph.activations and t not in feeding]


def _is_signal(graph: Graph, statistics: Statistics, tensor: str) -> bool:
    """Tell whether a tensor is a Conv's result with the few channels and many places of one."""
    layer, summary = Layer.of(graph, source(graph, tensor)), statistics.get(tensor)
    if layer is None or summary is None or not layer.node.op.startswith("Conv"):
        return False
    shuffle = graph.sole_reader(tensor)
    places = shuffle.attribute("blocksize") ** 2 if shuffle and shuffle.op == "DepthToSpace" else 1
    few = layer.outputs <= _SIGNAL_CHANNELS * places
    return few and summary.count * places >= _SIGNAL_PLACES * summary.feeds


def _unevenness(graph: Graph, statistics: Statistics, tensor: str) -> float:
    """Compare a tensor's range with that of its narrow channels, or of a Concat's inputs."""
    producer, whole = graph.producer(tensor), statistics.get(tensor)
    if producer is None or whole is None:
        return 1.0
    spans = np.maximum(whole.high, 0) - np.minimum(whole.low, 0)
    narrow = [float(np.quantile(spans[spans > 0], 0.25, method="lower"))] if spans.any() else []
    if producer.op == "Concat":
        narrow += [part.span for t in producer.inputs if (part := statistics.get(t)) and part.span]
    return whole.span / min(narrow) if narrow else 1.0


def _keep_float(plan: Draft, tensor: str, reason: str) -> None:
    producer = source(plan.graph, tensor)
    for node in (producer, *plan.graph.readers(tensor)):
        if node and node.op not in WEIGHTED and plan.is_quantized(node):
            plan.release(node, reason)
    if plan.quantizer(tensor):
        for edge in plan.graph.edges(tensor):
            plan.quantizers.pop(edge, None)
        plan.note(tensor, "output kept float", reason)
