"""Nodes that give each channel a gain and an offset."""

from typing import NamedTuple

import numpy as np

from workbench.graph.graph import Array, Graph, Node
from workbench.graph.patterns import channel_vector, split_constant


class Affine(NamedTuple):
    """A node that computes `scale × source + shift`."""

    node: Node
    source: str
    scale: Array
    shift: Array


def as_affine(graph: Graph, node: Node, rank: int, channels: int) -> Affine | None:
    """Return a node as a gain and an offset for each channel, if that is what it computes."""
    if node.op == "BatchNormalization":
        parts = [
            graph.constants[t].astype(np.float64) for t in node.inputs[1:] if t in graph.constants
        ]
        if node.attribute("training_mode") or [p.shape for p in parts] != [(channels,)] * 4:
            return None
        gain, offset, mean, variance = parts
        scale = gain / np.sqrt(variance + node.attribute("epsilon", 1e-5))
        return Affine(node, node.inputs[0], scale, offset - scale * mean)
    operand = split_constant(graph, node) if node.op in ("Add", "Sub", "Mul", "Div") else None
    vector = channel_vector(operand[1], rank, 1, channels) if operand else None
    if operand is None or vector is None or not np.all(np.abs(vector) < 1e30):
        return None
    source, first = node.inputs[operand[0]], operand[0] == 0
    vector, ones, zeros = vector.astype(np.float64), np.ones(channels), np.zeros(channels)
    match node.op:
        case "Add":
            return Affine(node, source, ones, vector)
        case "Sub":
            return Affine(node, source, *((ones, -vector) if first else (-ones, vector)))
        case "Mul":
            return Affine(node, source, vector, zeros)
    return Affine(node, source, 1 / vector, zeros) if first and vector.all() else None


def composed(chain: list[Affine], channels: int) -> tuple[Array, Array]:
    """Return the scale and the shift of a whole chain."""
    scale, shift = np.ones(channels), np.zeros(channels)
    for affine in chain:
        scale, shift = affine.scale * scale, affine.scale * shift + affine.shift
    # Training with fake quantization leaves a Div that its BatchNormalization undoes.
    return np.where(np.abs(scale - 1) < 1e-6, 1, scale), shift
