import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Array, Node
from workbench.graph.layer import Layer
from workbench.graph.patterns import added_constant
from workbench.passes.base import Pass
from workbench.plan.adjustment import PerChannel
from workbench.plan.draft import Draft


@dataclass(frozen=True)
class BiasCorrection(Pass):
    """Remove the mean error that rounding the weights adds to each output channel.

    b  ←  b − (Ŵ − W) E[x]
    """

    stage = "repair"

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        numbers = plan.numbers
        layers = list(plan.layers())
        if any(_bias_holder(plan, layer) for layer in layers):
            numbers.round_weights()
        for layer in layers:
            holder, summary = _bias_holder(plan, layer), statistics.channels_of(layer)
            if holder is None:
                plan.decline(layer.node, "it has no constant bias, and adding one would cost time")
            elif summary is None:
                plan.decline(layer.node, "the means of its input channels are unknown")
            else:
                edge, changes = layer.weight_edge, plan.adjustment(layer.node)
                chosen = numbers.chosen_codes(edge) is not None
                how = chosen and (changes.rounding, changes.largest_inputs)
                key = "bias", layer.node.name, numbers.identity(edge), numbers.grid(edge), how
                error = statistics.memo(key, partial(_mean_error, plan, layer, summary.mean))
                plan.adjust(holder, shift=PerChannel(-error))
                plan.note(
                    layer.node, "corrected", f"its bias moves by up to {abs(error).max():.2g}"
                )


def _bias_holder(plan: Draft, layer: Layer) -> Node | None:
    """Return the layer itself or, for a MatMul, the node that adds its bias."""
    if not layer.regular or layer.node.op != "MatMul":
        return layer.node if layer.regular else None
    graph, add = plan.graph, plan.graph.sole_reader(layer.node.output)
    bias = added_constant(graph, add) if add else None
    if add is None or bias is None or graph.constants[bias.tensor].shape[-1:] != (layer.outputs,):
        return None
    pair, first = plan.quantizer(bias), add.op == "Add" or add.inputs[0] == layer.node.output
    return add if first and not (pair and pair.pinned) else None


def _mean_error(plan: Draft, layer: Layer, mean: Array) -> Array:
    numbers, edge = plan.numbers, layer.weight_edge
    if factor := plan.expected_factor(layer.data_edge):
        mean = mean / factor.values
    error = numbers.grid(edge).dequantize(numbers.codes(edge))
    error -= numbers.constant(edge)
    blocks = layer.blocks(error)
    taps = np.repeat(mean.reshape(layer.groups, -1), blocks.shape[3], axis=1)
    total = np.einsum("gok,gk->go", blocks.reshape(*blocks.shape[:2], -1), taps).ravel()
    transposed = layer.node.op == "ConvTranspose"  # each output sees only some of the kernel
    return np.asarray(total / (math.prod(layer.node.attribute("strides", ())) if transposed else 1))
