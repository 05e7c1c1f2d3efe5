"""Recognizing an activation by the values that it gives, however it is spelled."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from workbench.graph.graph import Array, Graph, Node

_LONGEST = 10
_FAR = np.geomspace(9, 1e4, 8)
_POINTS = np.r_[0, 0.125, -_FAR, np.linspace(-8, 8, 59), _FAR]


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _erf(x: Array) -> Array:
    return np.array([math.erf(value) for value in x])


_OPERATORS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Clip": lambda x, low=None, high=None: np.clip(x, low, high),
    "Div": np.divide,
    "Erf": _erf,
    "Exp": np.exp,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "Max": lambda *operands: np.max(np.broadcast_arrays(*operands), axis=0),
    "Min": lambda *operands: np.min(np.broadcast_arrays(*operands), axis=0),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": np.power,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": _sigmoid,
    "Sub": np.subtract,
    "Tanh": np.tanh,
}


class Activation(NamedTuple):
    """Nodes that together apply one operator to one tensor."""

    nodes: list[Node]
    source: str
    op: str
    attributes: dict[str, Any]


def _known(x: Array) -> list[tuple[str, dict[str, Any], Array]]:
    cubic = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    with np.errstate(over="ignore"):
        return [
            ("HardSwish", {}, x * np.clip(x / 6 + 0.5, 0, 1)),
            ("Swish", {}, x * _sigmoid(x)),
            ("Gelu", {}, x * (1 + _erf(x / math.sqrt(2))) / 2),
            ("Gelu", {"approximate": "tanh"}, x * (1 + np.tanh(cubic)) / 2),
        ]


_KNOWN = _known(_POINTS)


def recognize(graph: Graph, last: Node) -> Activation | None:
    """Return the longest run that ends at a node and has the values of an activation of ONNX's."""
    for nodes, source in reversed(list(_functions_of_one_tensor(graph, last))):
        values = _evaluate(graph, nodes, source)
        beta, alpha = float(values[0]), float((values[1] - values[0]) / _POINTS[1])
        ramp = "HardSigmoid", {"alpha": alpha, "beta": beta}, np.clip(alpha * _POINTS + beta, 0, 1)
        errors = [
            (float(np.max(np.abs(values - expected) / (0.1 + np.abs(expected)))), op, attributes)
            for op, attributes, expected in ([*_KNOWN, ramp] if 0 < alpha < 1e4 else _KNOWN)
        ]
        error, op, attributes = min(errors, key=lambda found: found[0])
        if error < 5e-4:  # allows for constants that were stored in float16
            return Activation(nodes, source, op, attributes)
    return None


def _functions_of_one_tensor(graph: Graph, last: Node) -> Iterator[tuple[list[Node], str]]:
    """Yield ever longer runs of pointwise nodes that end at `last` and read a single tensor."""
    nodes: list[Node] = []
    inputs, rank = {last.output}, len(graph.shape(last.output) or (1,))
    while inputs and len(nodes) < _LONGEST:
        tensor = max(inputs, key=lambda t: graph.position.get(t, -1))
        node = graph.producer(tensor)
        if node is None or node.op not in _OPERATORS or node.scope != last.scope:
            return
        inside = {n.name for n in nodes}
        if nodes and any(edge.reader not in inside for edge in graph.edges(tensor)):
            return
        constants = [t for t in node.inputs if t in graph.constants]
        if any(graph.scalar(t) is None or graph.constants[t].ndim > rank for t in constants):
            return
        nodes = [node, *nodes]
        inputs = (inputs | set(node.inputs)) - {tensor, "", *constants}
        if len(inputs) == 1 and len(nodes) > 1 and inputs <= graph.activations:
            (source,) = inputs
            if len(graph.shape(source) or (1,)) == rank:
                yield nodes, source


def _evaluate(graph: Graph, nodes: list[Node], source: str) -> Array:
    values: dict[str, Any] = {source: _POINTS, "": None}
    with np.errstate(all="ignore"):
        for node in nodes:
            operands = [values[t] if t in values else graph.scalar(t) for t in node.inputs]
            attributes = {name: node.attribute(name) for name in node.attributes}
            values[node.output] = _OPERATORS[node.op](*operands, **attributes)
    result: Array = values[nodes[-1].output]
    return np.nan_to_num(result, nan=1e30, posinf=1e30, neginf=-1e30)
