import hashlib
from dataclasses import dataclass, replace

import numpy as np

from workbench.algorithms.padding import fold_padding
from workbench.errors import WorkbenchError
from workbench.graph.derivation import Derivation, weight_of
from workbench.graph.graph import SMALL, Array, Graph, Node, Scope
from workbench.graph.operators import QDQ, RESHAPES, is_standard
from workbench.passes.base import PreparePass
from workbench.passes.options import option
from workbench.plan.rewrite import Rewrite
from workbench.runtime.session import Session

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_WORTH_SHARING = 1024


@dataclass(frozen=True)
class FoldConstants(PreparePass):
    """Compute constant expressions once, so that a transposed or reshaped weight is a weight.

    A Gemm's `alpha` and `beta` go into its constants, and a Pad of zeros into the Conv or MaxPool
    that reads it, so that no float node parts two integer ones.
    """

    max_growth: int = option(4096, "Leave an expression that adds more values than this.", low=0)

    def apply(self, plan: Rewrite) -> None:
        nodes = _constant_nodes(plan)
        values = _evaluate(plan.graph, nodes)
        for node in nodes:
            inputs, outputs = list(filter(None, node.inputs)), list(filter(None, node.outputs))
            if not all(t in plan.constants for t in inputs) or not all(
                t in values for t in outputs
            ):
                continue
            growth = sum(values[t].size for t in outputs) - sum(
                plan.constants[t].size for t in inputs
            )
            if growth > self.max_growth:
                plan.decline(node, f"its result would add {growth:,} values to the file")
            elif _carry_pairs(plan, node, values[node.output]):
                _fold(plan, node, values)
                plan.replace([node], [])
                plan.note(node, "folded", "all its inputs are constant")
            else:
                plan.decline(node, "it reads an imported quantizer, which folding would lose")
        _share_equal(plan, [tensor for tensor in values if tensor in plan.constants])
        plan.commit()
        for gemm in plan.nodes("Gemm"):
            _fold_coefficients(plan, gemm)
        for pad in plan.nodes("Pad"):
            fold_padding(plan, pad)


def _constant_nodes(plan: Rewrite) -> list[Node]:
    graph, nodes = plan.graph, []
    constant = {"", *graph.constants}
    for node in graph.nodes:
        opaque = not is_standard(node.op) or node.op in QDQ or node.name in graph.subgraphs
        if opaque or node.op.startswith(_RANDOM) or not constant.issuperset(node.inputs):
            continue
        if all(graph.dtype(t) and not graph.is_output(t) for t in node.outputs if t):
            nodes.append(node)
            constant.update(node.outputs)
    return nodes


def _evaluate(graph: Graph, nodes: list[Node]) -> dict[str, Array]:
    outputs = tuple(tensor for node in nodes for tensor in node.outputs if tensor)
    flat = tuple(replace(node, scope="") for node in nodes)
    alone = replace(graph, nodes=flat, scopes={"": Scope((), outputs)}).pruned()
    try:
        return Session(alone, optimize=False)({}) if nodes else {}
    except WorkbenchError:  # such as an expression that fails, in a branch that never runs
        return {}


def _fold(plan: Rewrite, node: Node, values: dict[str, Array]) -> None:
    """Make a node's results constants, and remember how those of a weight came about."""
    operands = tuple(plan.derivations.get(t) or plan.constants.get(t) for t in node.inputs)
    derivation = Derivation(node.op, node.attributes, operands)
    for tensor in filter(None, node.outputs):
        result = plan.constants[tensor] = values[tensor]
        if result.size <= SMALL or not any(node.inputs):
            continue
        if len(node.outputs) == 1 and result.size <= weight_of(derivation).size:
            plan.derivations[tensor] = derivation
        elif narrow := derivation.narrowed(result):
            plan.derivations[tensor] = narrow
    if node.op == "Identity" and values[node.output].size > SMALL:  # a weight's second name
        plan.alias(node.output, node.inputs[0])


def _share_equal(plan: Rewrite, results: list[str]) -> None:
    """Store a large result once, though sibling branches may each have computed it."""
    first: dict[object, str] = {}
    for tensor in results:
        values = plan.constants[tensor]
        if values.size >= _WORTH_SHARING and not values.dtype.hasobject:
            key = values.dtype, values.shape, hashlib.sha256(values.tobytes()).digest()
            if first.setdefault(key, tensor) != tensor and not plan.is_alias(tensor):
                plan.alias(tensor, first[key])


def _carry_pairs(plan: Rewrite, node: Node, result: Array) -> bool:
    """Move imported pairs from before a change of layout to after it, if that is possible."""
    edges = [node.edge(index) for index in range(len(node.inputs))]
    if not any(edge in plan.quantizers for edge in edges):
        return True
    if node.op not in RESHAPES | {"Transpose"}:
        return False
    before, moved = plan.constants[node.inputs[0]].shape, []
    for pair in plan.quantizers[edges[0]]:
        if pair.format.block:
            return False
        axis = pair.axis
        if axis is not None and node.op == "Transpose":
            axis = list(node.attribute("perm", range(len(before))[::-1])).index(axis)
        elif axis is not None:
            layout = np.prod(before[:axis]), before[axis]
            same = [
                a for a, n in enumerate(result.shape) if (np.prod(result.shape[:a]), n) == layout
            ]
            if not same:
                return False
            axis = same[0]
        moved.append(replace(pair, grid=pair.grid and pair.grid.along(axis)))
    for edge in plan.graph.edges(node.output):
        plan.quantizers[edge] = (*moved, *plan.quantizers.get(edge, ()))
    return True


def _fold_coefficients(plan: Rewrite, gemm: Node) -> None:
    """Multiply a Gemm's weight by its `alpha`, and its bias by its `beta`."""
    inputs, attributes = list(gemm.inputs), dict(gemm.attributes)
    for index, name in ((1, "alpha"), (2, "beta")):
        coefficient, tensor = gemm.attribute(name, 1.0), gemm.input(index)
        if (
            coefficient != 1
            and tensor in plan.constants
            and gemm.edge(index) not in plan.quantizers
            and not (index == 1 and plan.graph.is_shared(tensor))
        ):
            factor = np.array(coefficient).astype(plan.constants[tensor].dtype)
            inputs[index] = plan.multiplied(tensor, [factor], in_place=False)
            del attributes[name]
            plan.note(gemm, "folded", f"{name} = {coefficient:g} went into {tensor}")
    if len(attributes) < len(gemm.attributes):
        plan.replace([gemm], [replace(gemm, inputs=tuple(inputs), attributes=attributes)])
