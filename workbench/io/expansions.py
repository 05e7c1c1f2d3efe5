"""Writing out the operators that `fuse_activations` makes, for an opset that lacks them.

Each is spelt as PyTorch exports it, which is the spelling that runtimes know how to fuse.
"""

import math
from dataclasses import replace
from functools import partial

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Node


def expansion_of(node: Node) -> Edit | None:
    if node.op == "LayerNormalization":
        plain = node.attribute("axis", -1) == -1 and not any(node.outputs[1:])
        return _layer_normalization if plain else None
    return {"Gelu": _gelu, "HardSwish": _hard_swish}.get(node.op)


def _hard_swish(build: Builder, node: Node) -> None:
    x = node.inputs[0]
    gate = build.add("HardSigmoid", x, name=f"{node.name}/HardSigmoid", alpha=1 / 6, beta=0.5)
    _end(build, node, "Mul", x, gate)


def _gelu(build: Builder, node: Node) -> None:
    add, x = partial(_part, build, node), node.inputs[0]
    if node.attribute("approximate", b"none") == b"tanh":
        cubic = add("Add", x, add("Mul", add("Pow", x, 3.0), 0.044715))
        curve = add("Tanh", add("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = add("Erf", add("Div", x, math.sqrt(2)))
    _end(build, node, "Mul", add("Mul", x, 0.5), add("Add", curve, 1.0))


def _layer_normalization(build: Builder, node: Node) -> None:
    add = partial(_part, build, node)

    def mean(tensor: str) -> str:
        return build.add("ReduceMean", tensor, name=f"{node.name}/ReduceMean", axes=[-1])

    x, gain, offset = map(node.input, range(3))
    centred = add("Sub", x, mean(x))
    variance = add("Add", mean(add("Pow", centred, 2.0)), node.attribute("epsilon", 1e-5))
    normalized = add("Div", centred, add("Sqrt", variance))
    if offset:
        _end(build, node, "Add", add("Mul", normalized, gain), offset)
    else:
        _end(build, node, "Mul", normalized, gain)


def _part(build: Builder, node: Node, op: str, *operands: str | float) -> str:
    inputs = (each if isinstance(each, str) else build.scalar(each) for each in operands)
    return build.add(op, *inputs, name=f"{node.name}/{op}")


def _end(build: Builder, node: Node, op: str, *inputs: str) -> None:
    """The last node keeps the name."""
    build.append(replace(node, op=op, inputs=inputs, outputs=node.outputs[:1], attributes={}))
