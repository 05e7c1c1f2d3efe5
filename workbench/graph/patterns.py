"""Structure that several passes look for."""

import heapq
import math

import numpy as np

from workbench.graph.graph import Array, Edge, Graph, Node
from workbench.graph.operators import CLAMPS, ELEMENTWISE, MOVES, POOLS, WEIGHTED

#: How many tensors to walk back through when looking for the start of a skip connection.
_REACH = 256

_FLAT_BEYOND = {"HardSwish": (-3.03, math.inf), "Swish": (-8.0, math.inf), "Sigmoid": (-9.0, 9.0)}


def made_by(graph: Graph, node: Node | None, index: int, *ops: str) -> Node | None:
    """Return the producer of a node's input if it is one of `ops`. Calls chain through None."""
    producer = graph.producer(node.input(index)) if node else None
    return producer if producer and producer.op in ops else None


def clamp_bounds(graph: Graph, node: Node) -> tuple[float, float] | None:
    """Return the bounds of a Relu, or of a Clip whose bounds are constant."""
    if node.op not in CLAMPS:
        return None
    if node.op == "Relu":
        return 0.0, math.inf
    low = graph.scalar(node.inputs[1]) if node.input(1) else -math.inf
    high = graph.scalar(node.inputs[2]) if node.input(2) else math.inf
    return None if low is None or high is None else (low, high)


def relevant_bounds(graph: Graph, tensor: str) -> tuple[float, float]:
    """Return the bounds beyond which a tensor's only reader gives the same result, to a code."""
    reader = graph.sole_reader(tensor)
    if reader and reader.op == "HardSigmoid" and (alpha := reader.attribute("alpha", 0.2)) > 0:
        beta = reader.attribute("beta", 0.5)
        return -beta / alpha, (1 - beta) / alpha
    return _FLAT_BEYOND.get(reader.op if reader else "", (-math.inf, math.inf))


def following_clamp(graph: Graph, node: Node) -> Node | None:
    """Return the Relu or Clip after a node, if a quantizer's range can take its place."""
    reader = graph.sole_reader(node.output)
    bounds = clamp_bounds(graph, reader) if reader and node.op not in MOVES else None
    return reader if bounds and bounds[0] <= 0 < bounds[1] else None


def results(graph: Graph, node: Node) -> list[str]:
    """Return the activations that a node gives, past the clamp that follows it."""
    last = following_clamp(graph, node) or node
    return [tensor for tensor in last.outputs if tensor in graph.activations]


def source(graph: Graph, tensor: str) -> Node | None:
    """Return the node of whose `results` a tensor is one."""
    node = graph.producer(tensor)
    before = graph.producer(node.inputs[0]) if node and node.op in CLAMPS else None
    return before if before and following_clamp(graph, before) is node else node


def operands(graph: Graph, node: Node) -> list[int]:
    """Return which inputs hold a node's float data: not its bias, shape, bounds or scales."""
    if node.op in WEIGHTED:
        count = 2
    elif node.op in _FIRST_IS_DATA or node.op.startswith("Reduce"):
        count = 1
    else:
        count = len(node.inputs)
    return [
        index
        for index, tensor in enumerate(node.inputs[:count])
        if tensor in graph.activations
        or (tensor in graph.constants and graph.constants[tensor].dtype == np.float32)
    ]


_FIRST_IS_DATA = MOVES | CLAMPS | {
    "BatchNormalization", "Dropout", "GroupNormalization", "InstanceNormalization",
    "LayerNormalization", "Pad", "Pow",
}  # fmt: skip


def split_constant(graph: Graph, node: Node) -> tuple[int, Array] | None:
    """For a node with two inputs of which one is constant, return the other's index and it."""
    constant = [tensor in graph.constants for tensor in node.inputs]
    if sorted(constant) != [False, True]:
        return None
    return constant.index(False), graph.constants[node.inputs[constant.index(True)]]


def added_constant(graph: Graph, node: Node) -> Edge | None:
    """Return the constant that a node first adds to its input: an Add's, or a fused bias."""
    if node.op == "Add":
        operand = split_constant(graph, node)
        return node.edge(1 - operand[0]) if operand else None
    index = _FUSED_BIASES.get(node.op.removeprefix("com.microsoft::"), 0)
    return node.edge(index) if index and node.input(index) in graph.constants else None


_FUSED_BIASES = {"BiasGelu": 1, "FastGelu": 1, "SkipLayerNormalization": 4}


def channel_vector(constant: Array, rank: int, axis: int, channels: int) -> Array | None:
    """Return a constant as one value for each channel, if that is how it broadcasts."""
    shape = (1,) * (rank - constant.ndim) + constant.shape
    if len(shape) != rank or constant.size != shape[axis] or constant.size not in (1, channels):
        return None
    return np.broadcast_to(constant.ravel(), channels)


def skip_operand(graph: Graph, node: Node) -> int | None:
    """If a node is a residual Add, return which operand is the skip connection.

    The operands of such an Add have the same shape and share an ancestor. The skip is the one
    with fewer weighted operators on the way from there.
    """
    if node.op != "Add" or not graph.activations.issuperset(node.inputs):
        return None
    if node.inputs[0] == node.inputs[1] or _broadcasts(graph, *node.inputs):
        return None
    depths: list[dict[str, int]] = [{tensor: 0} for tensor in node.inputs]
    latest_first = [(-graph.position.get(t, -1), t) for t in node.inputs]
    heapq.heapify(latest_first)
    for _ in range(_REACH):
        if not latest_first:
            break
        _, tensor = heapq.heappop(latest_first)
        if all(tensor in side for side in depths):
            return int(depths[1][tensor] < depths[0][tensor])
        side = depths[tensor in depths[1]]
        if producer := graph.producer(tensor):
            for parent in graph.activations.intersection(producer.inputs):
                if not any(parent in seen for seen in depths):
                    heapq.heappush(latest_first, (-graph.position.get(parent, -1), parent))
                side[parent] = max(side.get(parent, 0), side[tensor] + (producer.op in WEIGHTED))
    return None


def _broadcasts(graph: Graph, left: str, right: str) -> bool:
    a, b = graph.shape(left), graph.shape(right)
    if a is None or b is None:
        return False
    known = [
        (x, y) for x, y in zip(a, b, strict=False) if isinstance(x, int) and isinstance(y, int)
    ]
    return len(a) != len(b) or any(x != y for x, y in known)


def channel_axes(graph: Graph) -> dict[str, int]:
    """Return the channel axis of each activation: its weighted reader's, or else its source's."""
    axes: dict[str, int] = {}
    for node in graph.nodes:
        if node.op in WEIGHTED:
            axes[node.output] = axes[node.inputs[0]] = -1 if node.op == "MatMul" else 1
        elif node.op in POOLS:
            axes[node.output] = 1
        elif node.op == "LayerNormalization":
            axes[node.output] = -1
        elif node.op in ELEMENTWISE | CLAMPS | {"Gelu"}:
            axes[node.output] = next((axes[t] for t in node.inputs if t in axes), 1)
    return {tensor: axes.get(tensor, 1) for tensor in graph.activations}
