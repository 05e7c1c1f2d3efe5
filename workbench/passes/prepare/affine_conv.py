from dataclasses import dataclass

import numpy as np

from workbench.algorithms.affine import Affine, as_affine, composed
from workbench.graph.graph import Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS, GATED
from workbench.graph.patterns import made_by
from workbench.passes.base import PreparePass
from workbench.plan.chain import Chain
from workbench.plan.rewrite import Rewrite


@dataclass(frozen=True)
class AffineConv(PreparePass):
    """Write a gain and an offset after a Conv's activation as one depthwise 1×1 Conv.

    No layer can take them in where the next one pads. As a Mul and an Add, each would round the
    values again, and the Add would stop `equalize`. The Conv rounds once, holds both exactly, and
    absorbs factors on either side. It is skipped unless layers are to be `w8a8`.

    On an NPU, any BatchNormalization that is left becomes such a Conv too.
    """

    for_integers = True

    def apply(self, plan: Rewrite) -> None:
        graph = plan.graph
        for activation in plan.nodes(*CLAMPS | GATED, "LeakyRelu"):
            layer = Layer.of(graph, made_by(graph, activation, 0, "Conv"))
            if layer is None or not (chain := _chain_after(graph, activation, layer)):
                continue
            nodes, (_, shift) = [each.node for each in chain], composed(chain, layer.outputs)
            if not shift.any() or not _feeds_a_conv(graph, nodes[-1]):
                continue
            if any(
                plan.quantizer(tensor) for node in nodes for tensor in (*node.inputs, node.output)
            ):
                plan.decline(nodes[0], "it has imported quantizers")
                continue
            _as_conv(plan, chain, layer.weight.ndim, layer.outputs)
        for norm in plan.nodes("BatchNormalization") if plan.table.all_integer else ():
            shape = graph.shape(norm.inputs[0]) or ()
            channels = shape[1] if len(shape) > 2 and isinstance(shape[1], int) else 0
            free = not plan.is_replaced(norm) and not plan.quantizer(norm.inputs[0])
            if free and (affine := as_affine(graph, norm, len(shape), channels)):
                _as_conv(plan, [affine], len(shape), channels)


def _as_conv(plan: Rewrite, chain: list[Affine], rank: int, channels: int) -> None:
    nodes, (scale, shift) = [each.node for each in chain], composed(chain, channels)
    weight = scale.reshape(-1, *[1] * (rank - 1)).astype(np.float32)
    conv = Chain(plan, nodes[-1], chain[0].source)
    conv.add("Conv", weight, shift.astype(np.float32), name=nodes[-1].name, group=channels)
    conv.replace(nodes)
    for node in nodes:
        plan.note(node, "rewritten", f"it is part of the depthwise Conv {nodes[-1].name}")


def _chain_after(graph: Graph, activation: Node, layer: Layer) -> list[Affine]:
    chain, node = [], graph.sole_reader(activation.output)
    while node and (affine := as_affine(graph, node, layer.weight.ndim, layer.outputs)):
        chain.append(affine)
        node = graph.sole_reader(node.output)
    return chain


def _feeds_a_conv(graph: Graph, node: Node) -> bool:
    """Tell whether a convolution comes later, so that the values are to be rounded anyway."""
    later = {node.output}
    for each in graph.nodes[graph.position[node.output] :]:
        if not later.isdisjoint(each.inputs):
            if each.op.startswith("Conv"):
                return True
            later.update(each.outputs)
    return False
