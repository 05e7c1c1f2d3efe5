"""Which tensors of two graphs seem to hold the same values.

Names do not survive other tools, and may be given to other values, so it goes by what they hold.
Where that is too different, it goes by their place in the graph.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from workbench.graph.graph import Array, Graph
from workbench.graph.operators import CLAMPS, WEIGHTED, is_standard
from workbench.measure.ends import typed
from workbench.measure.intervals import decibels
from workbench.measure.outputs.masks import without_masks
from workbench.measure.parting.cut import glimpse
from workbench.runtime.probe import Probe
from workbench.samples import Feed

#: In dB: how close two tensors of other names must be, and by how much a match is a better one.
_ALIKE, _BETTER = 10, 1
_FLOATS = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE
_JOINS = frozenset({
    "Add", "AveragePool", "Concat", "Einsum", "GlobalAveragePool", "GRU", "If",
    "LayerNormalization", "Loop", "LSTM", "Scan", "Softmax",
})  # fmt: skip


def pair_tensors(original: Graph, other: Graph, feed: Feed) -> dict[str, str]:
    """Return the other graph's twin for the original's landmarks, in order, where it has one."""
    ours, theirs = _glimpses(original, feed), _glimpses(other, feed)
    landmarks, outputs = _landmarks(original), set(original.outputs)
    matches = [(np.inf, name, name) for name in outputs if name in original.position]
    for shape in ours.keys() & theirs.keys():
        names, twins = list(ours[shape]), list(theirs[shape])
        table = _closeness(*(np.array(list(side[shape].values())) for side in (ours, theirs)))
        # Each must be about the best that the other could have: near neighbours are alike too.
        best = (table > table.max(0) - _BETTER) & (table > table.max(1, keepdims=True) - _BETTER)
        rivalled = table.max(0) > np.maximum(table + _BETTER, _ALIKE)
        same = np.array(names)[:, None] == np.array(twins)
        for row, column in np.argwhere((best & (table >= _ALIKE)) | (same & ~rivalled)).tolist():
            if names[row] in landmarks:
                score = table[row, column] + _BETTER * same[row, column]
                matches.append((score, names[row], twins[column]))
    found: dict[str, str] = {}
    taken: set[str] = set()
    for _, tensor, twin in sorted(matches, reverse=True):
        if tensor not in found and twin not in taken and twin in other.position:
            found[tensor] = twin
            taken.add(twin)
    shapes, others = ({t: shape for shape in side for t in side[shape]} for side in (ours, theirs))
    found |= {
        tensor: twin
        for tensor, twin in _by_place(original, other, found).items()
        if tensor in landmarks and tensor in shapes and shapes[tensor] == others.get(twin)
    }
    return {tensor: found[tensor] for tensor in _floats(original) if tensor in found}


def _by_place(original: Graph, other: Graph, found: Mapping[str, str]) -> dict[str, str]:
    """Pair what is left by its making: the only node of a type that reads the same tensors."""
    known, taken = {name: name for name in original.inputs} | dict(found), set(found.values())
    makers = defaultdict[tuple[str | None, ...], list[str]](list)
    for node in (node for node in other.nodes if node.output not in taken):
        makers[node.op, *(t for t in node.inputs if t in other.varying)].append(node.output)
    placed = {}
    for node in (node for node in original.nodes if node.output not in found):
        twins = makers[node.op, *(known.get(t) for t in node.inputs if t in original.varying)]
        if len(twins) == 1:
            known[node.output] = placed[node.output] = twins.pop()
    return placed


def _floats(graph: Graph) -> list[str]:
    """Return the float tensors that depend on the values fed. A subgraph shows only float32."""
    return [
        tensor
        for tensor in graph.position
        if tensor in graph.varying
        and graph.dtype(tensor) in (_FLOATS[:1] if graph.scope_of(tensor) else _FLOATS)
    ]


def _landmarks(graph: Graph) -> set[str]:
    """Return both sides of layers, and the results of joins and of the clamps after either."""
    found = set(graph.outputs)
    for node in graph.nodes:
        follows = node.op in CLAMPS | {"BatchNormalization"} and node.input(0) in found
        if follows or node.op in WEIGHTED | _JOINS or not is_standard(node.op):
            found.update(node.outputs)
        if node.op in WEIGHTED:
            found.add(node.inputs[0])
    return found


def _glimpses(graph: Graph, feed: Feed) -> dict[tuple[int, ...], dict[str, Array]]:
    """Return some values of every float tensor, by its shape and name."""
    found = defaultdict[tuple[int, ...], dict[str, Array]](dict)
    for tensor, (array, *_) in Probe(graph, _floats(graph), optimize=False).stream(
        typed(feed, graph)
    ):
        values, _ = without_masks(*[glimpse(array)] * 2)
        if array.size > 1 and values.any():
            found[array.shape][tensor] = values
    return found


def _closeness(ours: Array, theirs: Array) -> Array:
    """Return the SQNR of each of their rows against each of ours, up to what float32 can tell."""
    signal = np.square(ours).sum(1, keepdims=True)
    noise = signal + np.square(theirs).sum(1) - 2 * ours @ theirs.T
    return decibels(signal, np.maximum(noise, 1e-8 * signal))
