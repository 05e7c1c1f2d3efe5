"""Putting back the Relu or ReLU6 that a pair whose range starts at zero may stand for.

Other tools drop an activation whose work the next pair does. Without it, the float graph would
compute another function.
"""

from dataclasses import replace

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Node
from workbench.graph.operators import CLAMPS, GATED, MOVES, POOLS, QDQ
from workbench.graph.patterns import operands
from workbench.lowering.gate import ROOT_6
from workbench.plan.rewrite import Rewrite

_NEVER_NEGATIVE = CLAMPS | {"Abs", "Exp", "HardSigmoid", "Sigmoid", "Softmax", "Softplus", "Sqrt"}

#: Give no negative value unless they read one.
_KEEP_SIGN = MOVES | POOLS | GATED | {
    "Add", "Concat", "Div", "Erf", "GlobalMaxPool", "LeakyRelu", "Max", "Min", "Mul", "Pad",
    "ReduceMax", "ReduceMean", "ReduceSum", "Sum", "Tanh", "Where",
}  # fmt: skip

_SIGNED = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Sub"}
#: Where the clip of a ReLU6 ends, and those of the gates that `lowering` writes.
_TOPS = 6, 1, ROOT_6


def restore_clamps(plan: Rewrite) -> None:
    """Clamp each result that could be negative, and that goes only to a pair that starts at 0."""
    graph, unsigned = plan.graph, set[str]()
    for node in graph.nodes:
        if node.op in QDQ or node.output not in graph.activations:
            continue
        if not _may_be_negative(plan, node, unsigned):
            unsigned.add(node.output)
        elif _is_signed(node) and (grid := _unsigned_grid(plan, node.output)):
            _clamp(
                plan,
                node,
                next(((0, top) for top in _TOPS if np.isclose(grid.high, top, 1e-4)), ()),
            )
    plan.commit()


def _is_signed(node: Node) -> bool:
    return node.op in _SIGNED | _KEEP_SIGN or node.op.endswith("Normalization")


def _may_be_negative(plan: Rewrite, node: Node, unsigned: set[str]) -> bool:
    if node.op not in _KEEP_SIGN:
        return node.op not in _NEVER_NEGATIVE
    for index in operands(plan.graph, node):
        tensor, pair = node.inputs[index], plan.quantizer(node.edge(index))
        if tensor in unsigned or (pair and pair.grid and np.all(pair.grid.low == 0)):
            continue
        if tensor not in plan.graph.constants or np.any(plan.graph.constants[tensor] < 0):
            return True
    return False


def _unsigned_grid(plan: Rewrite, tensor: str) -> Grid | None:
    """Return the grid on which all readers get a tensor, if it starts at 0 and none clamps it."""
    if any(reader.op in CLAMPS | {"HardSigmoid"} for reader in plan.graph.readers(tensor)):
        return None
    edges = plan.value_edges(tensor)
    grids = {plan.quantizers[e][0].grid if e in plan.quantizers else None for e in edges}
    grid = grids.pop() if len(grids) == 1 else None
    return grid if grid and grid.axis is None and grid.low == 0 else None


def _clamp(plan: Rewrite, node: Node, bounds: tuple[float, ...]) -> None:
    raw, name = (plan.names.fresh(f"{node.name}/{part}") for part in ("raw", "clamp"))
    inputs = raw, *(plan.constant(name, np.array(bound, np.float32)) for bound in bounds)
    clamp = Node(name, "Clip" if bounds else "Relu", inputs, node.outputs[:1], node.scope)
    plan.replace([node], [replace(node, outputs=(raw, *node.outputs[1:])), clamp])
    plan.note(clamp, "restored", f"the pair after {node.name} starts at 0, as after a {clamp.op}")
