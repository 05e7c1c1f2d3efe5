"""The codes of `gain × x + offset`, which are those of `x` on another grid.

A DQ with other numbers than its Q's would say so at no cost, but an NPU ignores it. So the layer
that gives `x` takes the gain into its steps, and the offset into its bias, which costs no more.
"""

from dataclasses import replace

import numpy as np

from workbench.formats.grid import Grid
from workbench.formats.integer import INT32
from workbench.graph.graph import Edge
from workbench.graph.layer import Layer
from workbench.lowering.emitter import Emitter
from workbench.lowering.lowered import Counterpart
from workbench.plan.form import INTEGER


def codes_on(emitter: Emitter, edge: Edge, grid: Grid) -> str:
    """Return an edge's codes, as a Q with this grid makes them."""
    own, label = emitter.numbers.grid(edge), edge.tensor
    gain = float(grid.step / own.step)
    offset = (int(own.zero_point) - int(grid.zero_point)) * float(grid.step)
    if (layer := _sole_source(emitter, edge)) and _absorb(emitter, layer, gain, offset):
        codes = emitter.quantize(edge.tensor, grid, label)
        read = emitter.dequantize(codes, grid, label)
        emitter.counterparts[edge.tensor] = Counterpart(read, None, gain, offset)
        return codes
    scaled = Grid(grid.format, grid.step, own.zero_point)
    codes = with_constant(emitter, "Mul", emitter.deliver(edge), gain, scaled, label)
    if offset:
        read = emitter.dequantize(codes, scaled, label)
        codes = with_constant(emitter, "Add", read, offset, grid, label)
    return codes


def with_constant(emitter: Emitter, op: str, x: str, value: float, grid: Grid, label: str) -> str:
    """Return the codes on a grid of an integer Add or Mul, with a number that is stored exactly."""
    exact = Grid.covering(grid.format, value, value)
    operand = emitter.stored(exact.quantize(np.array(value, np.float32)), exact, label)
    return emitter.quantize(emitter.once(op, x, operand, name=f"{label}/{op}"), grid, label)


def _sole_source(emitter: Emitter, edge: Edge) -> Layer | None:
    """Return the integer layer that gives a tensor as it is, and for this edge alone."""
    graph, plan = emitter.graph, emitter.plan
    layer = Layer.of(graph, graph.producer(edge.tensor))
    if not layer or not layer.regular or emitter.forms.get(layer.node.name) is not INTEGER:
        return None
    first, *later = plan.quantizers[edge]
    plain = not later and not first.factor and not plan.carried_factor(edge.tensor)
    own_weight = len(graph.edges(layer.weight_edge.tensor)) == 1
    paired = all(each in plan.quantizers for each in (layer.data_edge, layer.weight_edge))
    return layer if plain and own_weight and paired and graph.sole_reader(edge.tensor) else None


def _absorb(emitter: Emitter, layer: Layer, gain: float, offset: float) -> bool:
    """Write a layer again, so that it gives `gain × x + offset`, if its bias can hold that."""
    numbers, node, weight = emitter.numbers, layer.node, layer.weight_edge
    grid, data, bias = numbers.grid(weight), numbers.grid(layer.data_edge), numbers.bias(layer)
    if grid.format.block or grid.axis not in (None, layer.channel_axis) or data.axis is not None:
        return False
    scaled = replace(grid, step=np.asarray(grid.step * np.float32(gain)))
    biases: tuple[str, ...] = ()
    if bias is not None or offset:
        tiled = scaled.step if grid.axis is None else np.resize(scaled.step, layer.outputs)
        sums = Grid.product(INT32.along(None if grid.axis is None else 0), tiled, data.step)
        values = offset + gain * (np.zeros(layer.outputs) if bias is None else bias.astype(float))
        if node.op == "MatMul" or np.any(np.abs(values) > sums.high / 2):
            return False
        biases = (emitter.stored(sums.quantize(values), sums, layer.bias_name),)
    weights = emitter.dequantize(emitter.codes(weight), scaled, weight.tensor)
    emitter.rewrite(replace(node, inputs=(emitter.deliver(layer.data_edge), weights, *biases)))
    return True
