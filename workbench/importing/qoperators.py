"""Spelling operators that work on codes as DQ → operator → Q."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.graph.graph import Graph, Node, attributes
from workbench.graph.operators import CLAMPS, MOVES
from workbench.importing.pairs import constant, origin
from workbench.plan.rewrite import Rewrite

#: The names of a step and a zero point.
_GridNames = tuple[str, ...]


class _Signature(NamedTuple):
    """Where the inputs are. An operand is followed by its step and zero point."""

    op: str
    operands: tuple[int, ...]
    output_step: int
    bias: int | None = None


_SIGNATURES = {
    "QLinearConv": _Signature("Conv", (0, 3), 6, bias=8),
    "QLinearMatMul": _Signature("MatMul", (0, 3), 6),
    "com.microsoft::QGemm": _Signature("Gemm", (0, 3), 7, bias=6),
    "com.microsoft::QLinearAdd": _Signature("Add", (0, 3), 6),
    "com.microsoft::QLinearMul": _Signature("Mul", (0, 3), 6),
    "com.microsoft::QLinearWhere": _Signature("Where", (1, 4), 7),
    **{
        f"com.microsoft::QLinear{op}": _Signature(op, (0,), 3)
        for op in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
}

_ON_CODES = MOVES - {"Identity"} | {"Clip", "Concat", "Pad"}


def expand_qoperators(plan: Rewrite, exact: bool) -> None:
    """Replace ONNX Runtime's QLinear operators, and the standard ones that work on codes.

    A Clip on codes is how PyTorch narrows them to seven bits. Unless `exact`, it is dropped.
    """
    graph, grids = plan.graph, dict[str, _GridNames]()
    for node in graph.nodes:
        op = node.op.removeprefix("com.microsoft::")
        if signature := _signature(graph, node):
            grids[node.output] = _expand(plan, node, signature)
        elif op in ("QuantizeLinear", "DequantizeLinear"):
            if op != node.op:
                plan.replace([node], [replace(node, op=op)])
            if op == "QuantizeLinear" and _has_one_step(graph, node):
                grids[node.output] = node.inputs[1:]
        elif node.op in _ON_CODES and (grid := _common_grid(graph, node, grids)):
            grids.update(dict.fromkeys(_moved_outputs(node), grid))
            if node.op in CLAMPS and not exact and not graph.is_output(node.output):
                plan.bypass(node)
            else:
                _expand_move(plan, node, grid)
    plan.commit()


def _signature(graph: Graph, node: Node) -> _Signature | None:
    """Return where a QLinear operator's inputs are, if standard operators can take its place."""
    if node.op == "com.microsoft::QLinearConcat":
        return _Signature("Concat", tuple(range(2, len(node.inputs), 3)), 0)
    if (signature := _SIGNATURES.get(node.op)) is None or node.attribute("channels_last"):
        return None
    if signature.op == "Softmax" and node.attribute("opset") < 13:  # which flattens its input
        last = len(graph.shape(node.inputs[0]) or ()) - 1
        return signature if node.attribute("axis", 1) in (-1, last) else None
    if signature.bias and any(constant(graph, node.inputs[i]) is None for i in (1, 4)):
        return None
    return signature


def _has_one_step(graph: Graph, quantize: Node) -> bool:
    step = constant(graph, quantize.inputs[1])
    return step is not None and step.size == 1 and bool(quantize.input(2))


def _moved_inputs(node: Node) -> list[int]:
    """Return which inputs are codes: the data, and a Clip's bounds or a Pad's filling."""
    every = range(len(node.inputs))
    indices = {"Clip": every, "Concat": every, "Pad": (0, 2)}.get(node.op, (0,))
    return [index for index in indices if node.input(index)]


def _moved_outputs(node: Node) -> tuple[str, ...]:
    return node.outputs if node.op == "Split" else node.outputs[:1]


def _common_grid(graph: Graph, node: Node, grids: dict[str, _GridNames]) -> _GridNames | None:
    if (
        node.op == "Pad"
        and node.attribute("mode", b"constant") == b"constant"
        and not node.input(2)
    ):
        return None  # it fills with code 0, which need not be the value 0
    data = node.inputs if node.op == "Concat" else node.inputs[:1]
    found = {grids.get(origin(graph, tensor)) for tensor in data}
    return found.pop() if len(found) == 1 else None


class _Spelling:
    """The nodes that take one node's place."""

    def __init__(self, plan: Rewrite, node: Node) -> None:
        self.plan, self.node = plan, node
        self.before: list[Node] = []
        self.after: list[Node] = []

    def dequantized(self, codes: str, *grid: str, axis: int | None = None) -> str:
        name, settings = self.plan.names.fresh(f"{codes}/DQ"), attributes(axis=axis)
        self.before.append(
            Node(name, "DequantizeLinear", (codes, *grid), (name,), self.node.scope, settings)
        )
        return name

    def quantized_into(self, codes: str, *grid: str) -> str:
        name = self.plan.names.fresh(codes.removesuffix("_quantized"))
        quantize = self.plan.names.fresh(f"{codes}/Q")
        self.after.append(
            Node(quantize, "QuantizeLinear", (name, *grid), (codes,), self.node.scope)
        )
        return name

    def finish(self, node: Node) -> None:
        self.plan.replace([self.node], [*self.before, node, *self.after])


def _expand(plan: Rewrite, node: Node, signature: _Signature) -> _GridNames:
    spelling, op = _Spelling(plan, node), signature.op
    weight_axis = {"Conv": 0, "Gemm": 1 - node.attribute("transB", 0), "MatMul": -1}.get(op)
    inputs = [node.inputs[0]] if op == "Where" else []
    for index in signature.operands:
        axis = weight_axis if index == 3 else None
        inputs.append(spelling.dequantized(*node.inputs[index : index + 3], axis=axis))
    settings = {k: v for k, v in node.attributes.items() if k not in ("channels_last", "opset")}
    if signature.bias and (bias := node.input(signature.bias)):
        data, weight = (np.asarray(constant(plan.graph, node.inputs[i])) for i in (1, 4))
        step = np.asarray(data * weight * np.float32(node.attribute("alpha", 1.0)))
        inputs.append(spelling.dequantized(bias, plan.constant(f"{bias}/step", step), axis=-1))

    grid = node.inputs[signature.output_step : signature.output_step + 2]
    output = spelling.quantized_into(node.output, *grid) if any(grid) else node.output
    spelling.finish(Node(node.name, op, tuple(inputs), (output,), node.scope, settings))
    return grid if any(grid) else ()


def _expand_move(plan: Rewrite, node: Node, grid: _GridNames) -> None:
    spelling, inputs = _Spelling(plan, node), list(node.inputs)
    for index in _moved_inputs(node):
        inputs[index] = spelling.dequantized(inputs[index], *grid)
    outputs = [spelling.quantized_into(codes, *grid) for codes in _moved_outputs(node)]
    outputs += node.outputs[len(outputs) :]
    spelling.finish(replace(node, inputs=tuple(inputs), outputs=tuple(outputs)))
