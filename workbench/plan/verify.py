"""Checking what a pass did to a plan, so that a fault is told at once, with the pass's name."""

from typing import get_args

import numpy as np

from workbench.errors import WorkbenchError
from workbench.formats.format import Format
from workbench.graph.graph import Edge
from workbench.graph.layer import Layer
from workbench.plan.adjustment import Adjustment, PerChannel
from workbench.plan.form import Form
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
    if pair.pinned:
        return None
    if (pair.kind == "activation") == (edge.tensor in graph.constants):
        return f"A quantizer of the kind {pair.kind!r} does not belong there."
    if not isinstance(format, Format):
        return f"Expected a Format, not {format!r}."
    if format.bits > _MOST_BITS:
        return f"A pair has at most {_MOST_BITS} bits, not {format.bits}."
    if format.opset > graph.opset:
        return f"Its format needs opset {format.opset}, and the model stops at {graph.opset}."
    if pair.kind == "weight":
        return _weight_fault(plan, edge, format)
    if format.axis is not None:
        return f"Only a weight can have a step for each channel: {pair.kind}s have one."
    if pair.kind == "activation" and not format.fills_type:
        return (
            f"An activation cannot have {format.bits} bits: a QuantizeLinear would not stop it "
            f"from using all of {format.dtype}. Give it 8 or 16."
        )
    if not isinstance(pair.rule, RangeRule) or pair.rule.method not in get_args(Method):
        return f"Expected a RangeRule with a method of activation_ranges, not {pair.rule!r}."
    return _vector_fault("factor", pair.factor)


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
    if layer is None and (axis != 0 or format.block):
        return "A table has one step for each row."
    return None


def _adjustment_fault(plan: Plan, name: str, changes: Adjustment) -> str | None:
    if name not in plan.graph.by_name:
        return "There is no such node."
    layer = Layer.of(plan.graph, plan.graph.by_name[name])
    inputs, outputs = (layer.inputs, layer.outputs) if layer else (None, None)
    faults = [
        *(_vector_fault("input factor", factor, inputs) for _, factor in changes.input_factors),
        _vector_fault("output_factor", changes.output_factor, outputs),
        _vector_fault("min_step", changes.min_step, outputs),
        _vector_fault("largest_inputs", changes.largest_inputs, inputs),
        _vector_fault("shift", changes.shift, outputs),
    ]
    return next(filter(None, faults), None)


def _vector_fault(label: str, vector: object, channels: int | None = None) -> str | None:
    if vector is None:
        return None
    if not isinstance(vector, PerChannel):
        return f"Expected a PerChannel as its {label}, not a {type(vector).__name__}."
    if channels is not None and vector.values.shape != (channels,):
        return f"Its {label} has {vector.values.size} values, for {channels} channels."
    if label.endswith("factor") and not np.all((vector.values > 0) & np.isfinite(vector.values)):
        return f"Its {label} must be positive and finite."
    return None


def _form_fault(plan: Plan, name: str, form: Form) -> str | None:
    if name not in plan.graph.by_name:
        return "There is no such node."
    reason = form.refusal(plan.graph.by_name[name])
    return reason and f"It cannot be lowered as {form.title!r}: {reason}."
