"""Running a file whose inputs and outputs have other types than the float model's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Graph
from workbench.importing.ends import end_grids
from workbench.runtime.rollout import inputs_of
from workbench.samples import Feed
from workbench.targets.base import Runner


@dataclass(frozen=True)
class Converting:
    """Takes the float model's feeds, and gives outputs like its own. Only `inner` is timed."""

    inner: Runner
    graph: Graph
    grids: Mapping[str, Grid]

    def fed(self, feed: Mapping[str, Array]) -> Feed:
        return typed(feed, self.graph, self.grids)

    def __call__(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        outputs, grids = self.inner(self.fed(feed)), self.grids
        return outputs | {t: grids[t].dequantize(outputs[t]) for t in grids.keys() & outputs}


def like(original: Graph, run: Runner, graph: Graph) -> Runner:
    """Return a graph's runner, converting at its ends where their types are not the original's."""
    grids = end_grids(graph, original)
    same = all(graph.dtype(name) == original.dtype(name) for name in graph.inputs)
    return run if same and not grids else Converting(run, graph, grids)


def typed(feed: Mapping[str, Array], graph: Graph, grids: Mapping[str, Grid] = {}) -> Feed:
    """Return a feed in the types of a model's inputs: a float16 twin's, or codes on these grids."""
    codes = {name: grids[name].quantize(feed[name]) for name in grids.keys() & graph.inputs}
    return {x.name: np.asarray(codes.get(x.name, feed[x.name]), x.dtype) for x in inputs_of(graph)}
