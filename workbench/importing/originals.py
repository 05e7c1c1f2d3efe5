"""Finding the unrounded weights of a quantized model in its float original."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Graph
from workbench.graph.layer import Layer
from workbench.plan.rewrite import Rewrite

#: Rounding to nearest leaves an RMS error of 0.29 steps, and adaptive rounding somewhat more.
_MAX_STEPS = 1.0
#: About this many values of a weight are compared.
_COMPARED = 4096


def restore_originals(plan: Rewrite, references: Iterable[Graph]) -> None:
    """Give each quantized constant the values of the one in a reference that rounds to it.

    It goes by value, since names do not survive other tools. A weight that training or
    equalization changed has no such original, and the reference's would not fit its neighbours.
    """
    graph, candidates = plan.graph, _constants_by_shape(references)
    for edge, pairs in plan.quantizers.items():
        rounded, grid = graph.constants.get(edge.tensor), pairs[-1].grid
        if rounded is None or grid is None or not rounded.size:
            continue
        if (original := _original(rounded, grid, candidates[rounded.shape])) is not None:
            plan.constants[edge.tensor] = original
            plan.derivations.pop(edge.tensor, None)
        elif layer := Layer.of(graph, graph.by_name.get(edge.reader)):
            plan.decline(layer.node, "no weight of the reference rounds to its own, which it keeps")
    plan.commit()


def _constants_by_shape(graphs: Iterable[Graph]) -> defaultdict[tuple[int, ...], list[Array]]:
    constants = {id(values): values for graph in graphs for values in graph.constants.values()}
    by_shape = defaultdict(list)
    for values in constants.values():
        if values.dtype == np.float32:
            by_shape[values.shape].append(values)
    return by_shape


def _original(rounded: Array, grid: Grid, candidates: list[Array]) -> Array | None:
    every = slice(None, None, rounded.size // _COMPARED | 1)
    steps = np.broadcast_to(grid.steps_over(rounded), rounded.shape).flat[every]
    values = rounded.flat[every].astype(np.float64)

    def distance(candidate: Array) -> float:
        squares = np.square((candidate.flat[every] - values) / steps)
        return float(np.nan_to_num(np.sqrt(squares.mean()), nan=np.inf))

    nearest = min(candidates, key=distance, default=None)
    return nearest if nearest is not None and distance(nearest) <= _MAX_STEPS else None
