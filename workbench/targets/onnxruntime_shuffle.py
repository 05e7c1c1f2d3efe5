"""A DepthToSpace of codes, written so that ONNX Runtime copies whole rows of channels.

Its own kernel moves one code at a time, which can take longer than the Conv before it. Its integer
Convs have their channels last, so the first and last Transpose here cancel against theirs.
"""

from functools import partial

import numpy as np

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Graph, Node
from workbench.graph.patterns import made_by
from workbench.plan.plan import Plan


def quick_shuffles(graph: Graph, plan: Plan) -> dict[str, Edit]:
    """Return what is to stand for the Q of each `DQ → DepthToSpace → Q` on one grid."""
    edits: dict[str, Edit] = {}
    for planned in (node for node in plan.graph.nodes if node.op == "DepthToSpace"):
        shuffle, shape = graph.by_name[planned.name], plan.graph.shape(planned.output) or ()
        after = graph.sole_reader(shuffle.output)
        before = made_by(graph, shuffle, 0, "DequantizeLinear")
        if not before or not after or after.op != "QuantizeLinear":
            continue
        plain = shuffle.attribute("mode", b"DCR") == b"DCR" and "axis" not in after.attributes
        channels = shape[1] if len(shape) > 1 else None
        if plain and before.inputs[1:] == after.inputs[1:] and isinstance(channels, int):
            edits[after.name] = partial(_move, before.inputs[0], shuffle, channels)
    return edits


def _move(codes: str, shuffle: Node, channels: int, build: Builder, quantize: Node) -> None:
    """`[n, h, w, s, s × c]` becomes `[n, h, s, w, s × c]`. A 0 in a shape keeps that axis."""
    size, add = shuffle.attribute("blocksize"), partial(build.add, name=f"{shuffle.name}/move")
    last = add("Transpose", codes, perm=[0, 2, 3, 1])
    rows = add("Reshape", last, np.array([0, 0, 0, size, size * channels]))
    grown = add("Mul", add("Shape", last), np.array([0, size, size, 0]))
    shape = add("Add", grown, np.array([0, 0, 0, channels]))
    picture = add("Reshape", add("Transpose", rows, perm=[0, 1, 3, 2, 4]), shape)
    add("Transpose", picture, output=quantize.output, perm=[0, 3, 1, 2])
