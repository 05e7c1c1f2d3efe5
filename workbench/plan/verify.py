"""Checking what a pass did to a plan, so that a fault is told at once, with the pass's name."""

import math
from dataclasses import replace
from typing import get_args

from workbench.errors import WorkbenchError
from workbench.formats.format import Format
from workbench.formats.grid import Grid
from workbench.graph.graph import Edge, Graph
from workbench.graph.layer import Layer
from workbench.graph.patterns import added_constant
from workbench.plan.adjustment import Adjustment, PerChannel, Rounding
from workbench.plan.form import BLOCKS, INTEGER, Form
from workbench.plan.plan import Plan
from workbench.plan.quantizer import Method, Quantizer, RangeRule

#: Wider codes are for biases, whose format is the target's to choose.
_MOST_BITS = 16


def verify(plan: Plan, before: Plan, by: str) -> None:
    """Refuse a plan that cannot be lowered as it says. Only what differs from `before` is read."""
    for edge, pairs in plan.quantizers.items():
        for pair in () if pairs is before.quantizers.get(edge) else pairs:
            if fault := _quantizer_fault(plan, edge, pair):
                raise invalid(by, edge.tensor, fault)
    for name, changes in plan.adjustments.items():
        if changes is not before.adjustments.get(name) and (
            fault := _adjustment_fault(plan, name, changes)
        ):
            raise invalid(by, name, fault)
    for name, form in plan.forms.items():
        if form is not before.forms.get(name) and (fault := _form_fault(plan, name, form)):
            raise invalid(by, name, fault)


def invalid(by: str, where: str, fault: str) -> WorkbenchError:
    return WorkbenchError(f"The pass {by} makes the plan invalid, at {where!r}. {fault}")


def _quantizer_fault(plan: Plan, edge: Edge, pair: Quantizer) -> str | None:
    graph, format = plan.graph, pair.format
    if edge not in graph.edges(pair.tensor):
        return f"Its quantizer is for {pair.tensor!r}, which {edge.reader!r} does not read there."
    if pair.grid is not None:
        return _grid_fault(graph, edge.tensor, pair.grid)
    if (pair.kind == "activation") == (edge.tensor in graph.constants):
        return f"A quantizer of the kind {pair.kind!r} does not belong there."
    if not isinstance(format, Format):
        return f"Expected a Format, not {format!r}."
    if format.bits > _MOST_BITS:
        return f"A pair has at most {_MOST_BITS} bits, not {format.bits}."
    form = plan.forms.get(edge.reader, INTEGER)
    unpacked = not form.static and form is not BLOCKS  # which takes no DQ, and so knows no blocks
    if (needed := (replace(format, block=None) if unpacked else format).opset) > graph.opset:
        return f"Its format needs opset {needed}, and the model stops at {graph.opset}."
    if pair.kind == "weight":
        return (
            "A weight takes its factors from its node."
            if pair.factor
            else _weight_fault(plan, edge, format)
        )
    if format.axis is not None:
        return f"Only a weight can have a step for each channel: {pair.kind}s have one."
    if pair.kind == "activation" and not format.fills_type:
        return (
            f"An activation cannot have {format.bits} bits: a QuantizeLinear would not stop it "
            f"from using all of {format.dtype}. Give it 8 or 16."
        )
    if not isinstance(pair.rule, RangeRule) or pair.rule.method not in get_args(Method):
        return f"Expected a RangeRule with a method of activation_ranges, not {pair.rule!r}."
    return _factor_fault(graph, edge.tensor, pair.factor)


def _grid_fault(graph: Graph, tensor: str, grid: object) -> str | None:
    if not isinstance(grid, Grid):
        return f"Expected a Grid, not {grid!r}."
    shape, axis = graph.shape(tensor) or (), grid.axis
    size = 1 if axis is None else shape[axis] if -len(shape) <= axis < len(shape) else None
    if isinstance(size, int) and not grid.format.block and grid.step.size != size:
        return f"Its grid has {grid.step.size} steps, where {size} are needed."
    return None


def _weight_fault(plan: Plan, edge: Edge, format: Format) -> str | None:
    graph, axis = plan.graph, format.axis
    if not format.symmetric:
        return "A weight's codes must be symmetric."
    if axis is not None and not 0 <= axis < graph.constants[edge.tensor].ndim:
        return f"It has no axis {axis}."
    layer = Layer.of(graph, graph.by_name.get(edge.reader))
    if layer and not format.block and axis not in (None, layer.channel_axis):
        return (
            f"A kernel takes a step for each output channel, and axis {axis} does not hold those."
        )
    reader = graph.by_name[edge.reader]
    last = graph.constants[edge.tensor].ndim - 1
    if reader.op == "Gather" and plan.is_static(reader) and axis != (last if format.block else 0):
        return "A table has a step for each row, or for each block of a row."
    return None


def _adjustment_fault(plan: Plan, name: str, changes: Adjustment) -> str | None:
    if name not in plan.graph.by_name:
        return "There is no such node."
    graph, node = plan.graph, plan.graph.by_name[name]
    layer, factors = Layer.of(graph, node), changes.input_factors
    outputs = layer.outputs if layer else None
    if not isinstance(factors, tuple) or not all(isinstance(each, tuple) for each in factors):
        return "Expected pairs of an index and a PerChannel as its input_factors."
    if changes.output_factor is not None and not factors and not (layer and layer.regular):
        return "With no weight to absorb an output_factor, it can only carry one from its inputs."
    has_bias = layer.regular if layer else added_constant(graph, node)
    if changes.shift is not None and not has_bias:
        return "It has no bias to shift."
    if changes.rounding is not None and not (layer and isinstance(changes.rounding, Rounding)):
        return "Expected a Rounding, and a layer whose weight it can round."
    faults = [
        *(_factor_fault(graph, node.input(index), factor) for index, factor in factors),
        _factor_fault(graph, node.output, changes.output_factor),
        _vector_fault("min_step", changes.min_step, outputs),
        _vector_fault("largest_inputs", changes.largest_inputs, layer.inputs if layer else None),
        _vector_fault("shift", changes.shift, outputs),
    ]
    return next(filter(None, faults), None)


def _factor_fault(graph: Graph, tensor: str, factor: object) -> str | None:
    if not isinstance(factor, PerChannel):
        return _vector_fault("factor", factor, None)
    shape = graph.shape(tensor) or ()
    size = shape[factor.axis] if -len(shape) <= factor.axis < 0 else None
    if not factor.extremes[0] > 0:
        return "Its factor must be positive."
    return _vector_fault("factor", factor, size if isinstance(size, int) else None)


def _vector_fault(label: str, vector: object, channels: int | None) -> str | None:
    if vector is None:
        return None
    if not isinstance(vector, PerChannel):
        return f"Expected a PerChannel as its {label}, not a {type(vector).__name__}."
    if channels is not None and vector.values.shape != (channels,):
        return f"Its {label} has {vector.values.size} values, for {channels} channels."
    return None if all(map(math.isfinite, vector.extremes)) else f"Its {label} must be finite."


def _form_fault(plan: Plan, name: str, form: Form) -> str | None:
    if name not in plan.graph.by_name:
        return "There is no such node."
    reason = form.refusal(plan.graph.by_name[name])
    return reason and f"It cannot be lowered as {form.title!r}: {reason}."
