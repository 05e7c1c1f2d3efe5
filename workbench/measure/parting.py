"""Where two graphs that were made apart, as by two tools, come to differ.

Names do not survive other tools, and may be given to other values, so tensors are paired by what
they hold. A tensor's own error is then measured by giving the part of the second graph that makes
it the first graph's values as inputs.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from onnx import TensorProto, helper

from workbench.graph.graph import Array, Graph, Node
from workbench.graph.inference import with_inferred_types, with_runtime_types
from workbench.graph.noise import with_fixed_noise
from workbench.graph.operators import CLAMPS, MOVES, WEIGHTED
from workbench.graph.probe import Probe
from workbench.graph.session import Session
from workbench.measure.baseline import typed
from workbench.measure.intervals import decibels
from workbench.measure.outputs.masks import without_masks
from workbench.progress import track
from workbench.samples import Feed, Samples
from workbench.targets.base import Runner

COLUMNS = ["tensor", "local_sqnr", "cumulative_sqnr", "node", "counterpart"]

#: About this many feeds are used, and this many values of each tensor in each.
_FEEDS = 8
_VALUES = 2**13
#: In dB: two tensors may be the same one if they are this close. Under one name, any will do.
_ALIKE = 3
_FLOATS = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE
#: The tensors that are compared are the results of these, and the model's outputs.
_LANDMARKS = WEIGHTED | {
    "Add", "AveragePool", "Concat", "Einsum", "Gather", "GlobalAveragePool", "GRU", "If",
    "LayerNormalization", "Loop", "LSTM", "Scan", "Softmax",
}  # fmt: skip


class Parting:
    """An original and another graph with the same inputs, compared along the network."""

    def __init__(self, original: Graph, other: Graph, samples: Samples) -> None:
        self.original, self.other = _with_types(original), _with_types(other)
        self.samples = samples[:: -(-len(samples) // _FEEDS)]

    @cached_property
    def pairs(self) -> dict[str, str]:
        """For the original's tensors, in order, the other graph's that hold the same."""
        ours = _glimpses(self.original, _landmarks(self.original), self.samples[0])
        theirs = _glimpses(self.other, _floats(self.other), self.samples[0])
        by_shape = defaultdict(list)
        for tensor in sorted(theirs, key=self.other.position.__getitem__, reverse=True):
            by_shape[theirs[tensor][0]].append(tensor)
        matches = [
            (np.inf, name, name)
            for name in self.original.outputs
            if name in ours and name in theirs
        ]
        for tensor, (shape, values) in ours.items():
            for candidate in by_shape[shape]:
                closeness = _sqnr(_sums(values, theirs[candidate][1]))
                if closeness >= _ALIKE or candidate == tensor:
                    matches.append((min(closeness, 100) + (candidate == tensor), tensor, candidate))
        found: dict[str, str] = {}
        taken: set[str] = set()
        for _, tensor, candidate in sorted(matches, key=lambda match: -match[0]):
            if tensor not in found and candidate not in taken:
                found[tensor] = candidate
                taken.add(candidate)
        return {tensor: found[tensor] for tensor in ours if tensor in found}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each pair. Inside a subgraph, only the error so far can be measured."""
        local, so_far = (defaultdict[str, Array](lambda: np.zeros(2)) for _ in range(2))
        built_up = Probe(self.other, self.pairs.values(), optimize=False)
        for feed in track(self.samples, "Comparing layers"):
            exact = self._exact(feed)
            for sums, values in (
                (so_far, built_up(typed(feed, self.other))),
                (local, self._alone(feed, exact)),
            ):
                for tensor, twin in self.pairs.items():
                    for wanted, got in zip(
                        exact.get(tensor, ()), values.get(twin, ()), strict=False
                    ):
                        if wanted.shape == got.shape:
                            sums[tensor] += _sums(_glimpse(wanted), _glimpse(got))
        rows = [
            (t, _sqnr(local[t]) if t in local else np.nan, _sqnr(so_far[t]), self.node_of(t), twin)
            for t, twin in self.pairs.items()
            if t in so_far
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    def node_of(self, tensor: str) -> str:
        """Return the layer whose result a tensor is, past its bias and clamp, or else its maker."""
        graph = self.original
        node = maker = graph.nodes[graph.position[tensor]]
        while node.op not in WEIGHTED:
            computed = [t for t in node.inputs if t in graph.position and graph.sole_reader(t)]
            if node.op not in _AFTER_LAYER or len(computed) != 1 or computed[0] in self.pairs:
                return maker.name
            node = graph.nodes[graph.position[computed[0]]]
        return node.name

    def effects(self, tensors: Sequence[str]) -> dict[str, Runner]:
        """Return, for each tensor, the original with the other graph's error there alone."""
        graph, names = self.original, self.original.names()
        errors = {tensor: names.fresh("error") for tensor in tensors}
        plain = {tensor: names.fresh("plain") for tensor in tensors}
        nodes = []
        for node in graph.nodes:
            nodes.append(replace(node, outputs=tuple(plain.get(t, t) for t in node.outputs)))
            for t in errors.keys() & node.outputs:
                nodes.append(Node(names.fresh("error"), "Add", (plain[t], errors[t]), (t,)))  # noqa: PERF401
        session = Session(_with_inputs(replace(graph, nodes=tuple(nodes)), errors))
        zeros = {errors[t]: np.zeros((), _dtype(graph, t)) for t in tensors}
        known: dict[bytes, dict[str, Array]] = {}

        def errors_on(feed: Feed) -> dict[str, Array]:
            key = b"".join(array.tobytes() for array in feed.values())
            if key not in known:
                exact = self._exact(feed)
                alone = self._alone(feed, exact)
                pairs = ((t, alone[self.pairs[t]][0], exact[t][0]) for t in tensors)
                with np.errstate(invalid="ignore"):
                    known[key] = {
                        t: np.where(a == b, 0, a - b).astype(b.dtype)
                        for t, a, b in pairs
                        if a.shape == b.shape
                    }
            return known[key]

        def with_error(tensor: str) -> Runner:
            def run(feed: Mapping[str, Array]) -> dict[str, Array]:
                error = errors_on(dict(feed)).get(tensor, zeros[errors[tensor]])
                return session({**feed, **zeros, errors[tensor]: error})

            return run

        return {tensor: with_error(tensor) for tensor in tensors}

    @cached_property
    def _exact(self) -> Probe:
        return Probe(self.original, self.pairs, optimize=False)

    def _alone(self, feed: Feed, exact: Mapping[str, list[Array]]) -> dict[str, list[Array]]:
        """Return the other graph's tensors, each as it is made from the original's values."""
        session, given = self._cut
        values = {
            name: exact[t][0].astype(_dtype(self.other, self.pairs[t])) for t, name in given.items()
        }
        return {t: [array] for t, array in session(typed(feed, self.other) | values).items()}

    @cached_property
    def _cut(self) -> tuple[Session, dict[str, str]]:
        """The other graph, with the readers of each paired tensor taking an input in its place."""
        graph, names = self.other, self.other.names()
        outer = {
            t: twin
            for t, twin in self.pairs.items()
            if not graph.scope_of(twin) and not self.original.scope_of(t)
        }
        inputs = {twin: names.fresh("given") for twin in outer.values()}
        nodes = (replace(n, inputs=tuple(inputs.get(t, t) for t in n.inputs)) for n in graph.nodes)
        cut = _with_inputs(replace(graph, nodes=tuple(nodes)), inputs).with_outputs(inputs)
        return Session(cut, optimize=False), {
            tensor: inputs[twin] for tensor, twin in outer.items()
        }


_AFTER_LAYER = CLAMPS | MOVES | {"Add", "BatchNormalization", "Cast", "Mul"}


def _with_types(graph: Graph) -> Graph:
    return with_runtime_types(with_inferred_types(with_fixed_noise(graph)))


def _floats(graph: Graph) -> list[str]:
    """Return the float tensors that depend on the values fed. A subgraph shows only float32."""
    return [
        tensor
        for tensor in graph.position
        if tensor in graph.varying
        and graph.dtype(tensor) in _FLOATS[: 1 if graph.scope_of(tensor) else 3]
    ]


def _landmarks(graph: Graph) -> list[str]:
    """Return the results of layers and joins, and those of the clamps and norms that follow them."""
    found = set(graph.outputs)
    for node in graph.nodes:
        follows = node.op in CLAMPS | {"BatchNormalization"} and node.input(0) in found
        lookup = node.op == "Gather" and node.input(0) not in graph.constants
        if follows or (node.op in _LANDMARKS and not lookup) or "::" in node.op:
            found.update(node.outputs)
        if node.op in WEIGHTED:
            found.add(node.inputs[0])
    return [tensor for tensor in _floats(graph) if tensor in found]


def _glimpses(graph: Graph, tensors: Iterable[str], feed: Feed) -> dict[str, tuple[object, Array]]:
    """Return each tensor's shape and some of its values, in the order of the graph."""
    tensors = list(tensors)
    values = Probe(graph, tensors, optimize=False).stream(typed(feed, graph))
    found = {
        t: (arrays[0].shape, _glimpse(arrays[0]))
        for t, arrays in values
        if arrays[0].size > 1 or t in graph.outputs
    }
    return {tensor: found[tensor] for tensor in tensors if tensor in found}


def _glimpse(array: Array) -> Array:
    """Return some of the values: at the same places, for arrays of one size."""
    if array.size > _VALUES:
        array = array.ravel()[np.random.default_rng(0).integers(array.size, size=_VALUES)]
    return array.ravel().astype(np.float64)


def _sums(wanted: Array, got: Array) -> Array:
    wanted, got = without_masks(wanted, got)
    with np.errstate(all="ignore"):
        return np.array([wanted @ wanted, np.square(got - wanted).sum()])


def _sqnr(sums: Array) -> float:
    return float(decibels(*sums))


def _dtype(graph: Graph, tensor: str) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(graph.dtype(tensor))


def _with_inputs(graph: Graph, like: Mapping[str, str]) -> Graph:
    """Add inputs of any shape, each with the type of the tensor that it is listed under."""
    types = {name: helper.make_tensor_type_proto(graph.dtype(t), None) for t, name in like.items()}
    main = replace(graph.scopes[""], inputs=(*graph.inputs, *types))
    return replace(graph, scopes={**graph.scopes, "": main}, types={**graph.types, **types})
