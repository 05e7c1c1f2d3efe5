from dataclasses import dataclass

import numpy as np

from workbench.graph.derivation import Derivation
from workbench.graph.graph import Node, attributes
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS, GATED
from workbench.passes.base import PreparePass
from workbench.plan.chain import Chain
from workbench.plan.rewrite import Rewrite

_END = 2**63 - 1


@dataclass(frozen=True)
class SubpixelConv(PreparePass):
    """Write a ConvTranspose as a Conv and a DepthToSpace, for which there are integer kernels.

    With stride `s` and a kernel of `m × s`, each of the `s²` places in a block of the output is a
    Conv with a kernel of `m`. The weights are the same ones, in another order. In float that is
    slower, so it is skipped with no data, or where the default of `formats` is not `w8a8`.
    """

    for_integers = True

    def apply(self, plan: Rewrite) -> None:
        weights: dict[object, str] = {}
        for node in plan.nodes("ConvTranspose"):
            if (layer := Layer.of(plan.graph, node)) is None:
                continue
            if reason := _unsuited(plan, layer):
                plan.decline(node, reason)
                continue
            stride = node.attribute("strides", [1])[0]
            if (key := (layer.weight_edge.tensor, layer.groups, stride)) not in weights:
                weights[key] = _weight(plan, layer, stride)
            _rewrite(plan, layer, weights[key], stride)
            plan.note(node, "rewritten", f"it is a Conv to {stride**2} times its channels")


def _unsuited(plan: Rewrite, layer: Layer) -> str | None:
    node, kernel = layer.node, layer.weight.shape[2:]
    strides = set(node.attribute("strides", [1]))
    if len(kernel) != 2 or len(strides) > 1 or any(size % min(strides) for size in kernel):
        return "its stride is not the same on two axes, or does not divide its kernel"
    if 1 < layer.groups == layer.inputs:
        return "it is depthwise, so the steps of its new channels would outweigh its weights"
    spaced = set(node.attribute("dilations", [1])) != {1}
    sized = "output_shape" in node.attributes or node.attribute("auto_pad", b"").startswith(b"SAME")
    if spaced or sized or min(_margins(node)) < 0 or not layer.regular:
        return "it has dilations, a size of its own, or a bias that is no constant"
    near = (edge for tensor in (*node.inputs, node.output) for edge in plan.graph.edges(tensor))
    return "it has imported quantizers" if any(map(plan.quantizer, near)) else None


def _margins(node: Node) -> list[int]:
    """Return how much is cut from the start, and then from the end, of each axis."""
    extra = [0, 0, *node.attribute("output_padding", [0, 0])]
    return list(np.subtract(node.attribute("pads", [0] * 4), extra))


def _mode(layer: Layer) -> str:
    """Places are quicker to move if they come before channels, but a group must stay together."""
    return "CRD" if layer.groups > 1 else "DCR"


def _weight(plan: Rewrite, layer: Layer, stride: int) -> str:
    """`[input, output, m × s, n × s]` becomes `[s × s × output, input, m, n]`, taps reversed."""
    tensor, groups = layer.weight_edge.tensor, layer.groups
    inputs, outputs, height, width = layer.weight.shape
    taps = height // stride, width // stride
    split = groups, inputs // groups, outputs, taps[0], stride, taps[1], stride
    order = [0, 2, 4, 6, 1, 3, 5] if _mode(layer) == "CRD" else [0, 4, 6, 2, 1, 3, 5]
    shape = [-1, inputs // groups, *taps]
    values = layer.weight.reshape(split).transpose(order).reshape(shape)[:, :, ::-1, ::-1]
    name = plan.constant(tensor, np.ascontiguousarray(values))

    parts = Derivation("Reshape", {}, (plan.graph.origin(tensor), np.array(split)))
    turned = Derivation("Transpose", attributes(perm=order), (parts,))
    joined = Derivation("Reshape", {}, (turned, np.array(shape)))
    backwards = np.array([[-1, -1], [-_END, -_END], [2, 3], [-1, -1]])
    plan.derivations[name] = Derivation("Slice", {}, (joined, *backwards))
    return name


def _rewrite(plan: Rewrite, layer: Layer, weight: str, stride: int) -> None:
    """An activation moves up to the Conv, whose pair can then take its place."""
    node, old = layer.node, [layer.node]
    margins, taps = np.array(_margins(node)), np.array(plan.constants[weight].shape[2:] * 2)
    skipped = np.minimum(margins // stride, taps - 1)
    top, left, bottom, right = margins - skipped * stride
    spread = np.repeat if _mode(layer) == "CRD" else np.tile
    bias = () if layer.bias is None else (spread(layer.bias, stride**2),)

    chain, pads = Chain(plan, node, node.inputs[0]), (taps - 1 - skipped).tolist()
    chain.add("Conv", weight, *bias, name=node.name, pads=pads, group=layer.groups)
    after = plan.graph.sole_reader(node.output)
    if after and after.op in CLAMPS | GATED and after.inputs[0] == node.output:
        settings = {name: after.attribute(name) for name in after.attributes}
        chain.add(after.op, *after.inputs[1:], name=after.name, **settings)
        old.append(after)
    if stride > 1:
        chain.add("DepthToSpace", blocksize=stride, mode=_mode(layer))
    if top or left or bottom or right:
        chain.add("Slice", *np.array([[top, left], [-bottom or _END, -right or _END], [2, 3]]))
    chain.replace(old)
