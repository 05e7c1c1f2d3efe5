from dataclasses import dataclass

import numpy as np

from workbench.graph.derivation import Derivation
from workbench.graph.graph import SMALL, Array, attributes
from workbench.graph.layer import Layer
from workbench.passes.base import PreparePass
from workbench.plan.rewrite import Rewrite


@dataclass(frozen=True)
class TieTables(PreparePass):
    """Store a table once where a layer, such as a language model's last, has it as its weight.

    It goes by value, so it also finds the copy, transposed or not, that an export holds. Lookups
    then read the layer's codes, and undo any smoothing. It gets no adaptive rounding.
    """

    def apply(self, plan: Rewrite) -> None:
        graph = plan.graph
        gathers = reversed(plan.nodes("Gather"))  # a decoder's own, before its encoder's copy
        lookups = (node.inputs[0] for node in gathers if not node.attribute("axis"))
        tables = {name: graph.constants[name] for name in lookups if name in graph.constants}
        for layer in filter(None, (Layer.of(graph, n) for n in plan.nodes("Gemm", "MatMul"))):
            weight, turned = layer.weight_edge.tensor, layer.channel_axis == 1
            if (
                layer.channel_axis is None
                or layer.weight.size <= SMALL
                or (turned and weight in tables)
            ):
                continue
            rows = layer.weight.T if turned else layer.weight
            table = next((name for name, values in tables.items() if _equal(values, rows)), None)
            if table is None:
                continue
            if not turned and weight != table:
                plan.alias(weight, table)
            elif turned:
                turn = attributes(perm=[1, 0])
                plan.derivations[weight] = Derivation("Transpose", turn, (graph.origin(table),))
            tied = plan.ties.setdefault(table, weight if turned else table)
            if turned and tied not in (table, weight):  # another copy
                plan.alias(weight, tied)
            plan.note(layer.node, "tied", f"its weight is the table {table}")


def _equal(table: Array, rows: Array) -> bool:
    alike = (table.shape, table.dtype) == (rows.shape, rows.dtype)
    return alike and np.array_equal(table[-1], rows[-1]) and np.array_equal(table, rows)
