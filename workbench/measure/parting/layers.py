"""The error at each tensor that two graphs share, and what it does to their outputs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from workbench.graph.builder import Builder
from workbench.graph.graph import Array, Graph
from workbench.graph.operators import CLAMPS, MOVES, WEIGHTED
from workbench.io.inference import with_inferred_types, with_runtime_types
from workbench.measure.ends import typed
from workbench.measure.parting.cut import Cut, Twin, energies, sqnr, with_inputs
from workbench.measure.parting.twins import find_twins, outermost
from workbench.memo import cached_property
from workbench.progress import track
from workbench.runtime.noise import with_fixed_noise
from workbench.runtime.probe import Probe
from workbench.runtime.session import Session
from workbench.samples import Samples
from workbench.targets.base import Runner

COLUMNS = ["tensor", "local_sqnr", "cumulative_sqnr", "node", "counterpart"]

_FEEDS = 8
_AFTER_LAYER = CLAMPS | MOVES | {"Add", "BatchNormalization", "Cast", "Mul"}


class Parting:
    """An original and another graph with the same inputs, compared along the network."""

    def __init__(self, original: Graph, other: Graph, samples: Samples) -> None:
        self.original, self.other = _with_types(original), _with_types(other)
        self.samples = samples[:: -(-len(samples) // _FEEDS)]

    def on(self, samples: Samples) -> "Parting":
        """Return the same twins, compared on other samples."""
        other = Parting(self.original, self.other, samples)
        vars(other)["twins"] = self.twins
        return other

    @cached_property
    def twins(self) -> dict[str, Twin]:
        return find_twins(self.original, self.other, self.samples)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each twin. Inside a subgraph, only the error so far can be measured."""
        own, so_far = (defaultdict[str, Array](lambda: np.zeros(2)) for _ in range(2))
        whole = Probe(self.other, (twin.tensor for twin in self.twins.values()), optimize=False)
        for feed in track(self.samples, "Comparing layers"):
            exact = self._exact(feed)
            for tensor, values in self._cut(feed, exact).items():
                own[tensor] += energies(exact[tensor], values)
            built_up = whole(typed(feed, self.other))
            for tensor, values in exact.items():
                twin, factor = self.twins[tensor]
                so_far[tensor] += energies(
                    values, (each / factor for each in built_up.get(twin, ()))
                )
        rows = [
            (t, sqnr(own[t]) if own[t].any() else np.nan, sqnr(so_far[t]), self._node_of(t), twin)
            for t, (twin, _) in self.twins.items()
            if so_far[t].any()
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    def effects(self, tensors: Sequence[str]) -> dict[str, Runner]:
        """Return, for each tensor, the original with the other graph's error there alone."""
        graph, build = self.original, Builder(self.original, "error")
        errors, plain = ({t: build.names.fresh("error") for t in tensors} for _ in range(2))
        for node in graph.nodes:
            build.append(replace(node, outputs=tuple(plain.get(t, t) for t in node.outputs)))
            for tensor in errors.keys() & node.outputs:
                build.add("Add", plain[tensor], errors[tensor], output=tensor)
        session = Session(with_inputs(build.finish(), errors))
        zeros = {errors[tensor]: np.zeros((), graph.numpy_dtype(tensor)) for tensor in tensors}
        outputs: dict[bytes, dict[str, dict[str, Array]]] = {}

        def run(tensor: str, feed: Mapping[str, Array]) -> dict[str, Array]:
            """Run for all the tensors at once, since their errors are too large to keep."""
            if (key := b"".join(array.tobytes() for array in feed.values())) not in outputs:
                exact = self._exact(feed)
                own = self._cut(dict(feed), exact)
                outputs[key] = {
                    t: session({**feed, **zeros, errors[t]: _error(exact[t][0], own[t][0])})
                    for t in tensors
                }
            return outputs[key][tensor]

        return {tensor: partial(run, tensor) for tensor in tensors}

    @cached_property
    def _exact(self) -> Probe:
        return Probe(self.original, self.twins, optimize=False)

    @cached_property
    def _cut(self) -> Cut:
        return Cut(self.other, outermost(self.original, self.other, self.twins))

    def _node_of(self, tensor: str) -> str:
        """Return the layer whose result a tensor is, past its bias and clamp, or else its maker."""
        graph = self.original
        node = maker = graph.nodes[graph.position[tensor]]
        while node.op not in WEIGHTED:
            computed = [t for t in node.inputs if t in graph.position and t in graph.varying]
            if node.op not in _AFTER_LAYER or len(computed) != 1 or computed[0] in self.twins:
                return maker.name
            node = graph.nodes[graph.position[computed[0]]]
        return node.name


def _with_types(graph: Graph) -> Graph:
    return with_runtime_types(with_inferred_types(with_fixed_noise(graph)))


def _error(wanted: Array, got: Array) -> Array:
    if wanted.shape != got.shape:
        return np.zeros((), wanted.dtype)
    with np.errstate(all="ignore"):
        return np.where(wanted == got, 0, got - wanted).astype(wanted.dtype)
