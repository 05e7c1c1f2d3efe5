from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from workbench.algorithms.neighbours import obstacle
from workbench.calibration.statistics import Statistics
from workbench.errors import listed
from workbench.formats.integer import INT32
from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.graph.operators import DYNAMICALLY_QUANTIZED, WEIGHTED, is_standard
from workbench.graph.patterns import results, split_constant
from workbench.graph.weights import is_outer_product, weights_of
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft

_LEAST_LEVELS = 32


@dataclass(frozen=True)
class ComputeQdq(Pass):
    """Quantize the data, weight and bias of Conv, ConvTranspose, Gemm and MatMul.

    An output gets a pair only where the kernel needs one. A Relu or Clip then folds into its range.
    On an NPU, products of two activations are always quantized.
    """

    stage = "place"
    owns = WEIGHTED

    weightless: bool = option(False, "Also quantize products of two activations, as in attention.")

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        graph, sparing = plan.graph, not plan.table.all_integer
        if not sparing:
            statistics.require(graph.activations)
        for node in plan.nodes(*WEIGHTED):
            constant = [tensor in graph.constants for tensor in node.inputs[:2]]
            computed = not graph.activations.issuperset(
                set(node.inputs[:2]) - graph.constants.keys()
            )
            if plan.is_unpaired(node):
                plan.decline(node, f"it came as {plan.format_of(node)}")
            elif plan.is_integer(node) and not _lacks_output_pair(plan, node):
                plan.decline(node, "it is quantized already")
            elif graph.dtype(node.output) not in (TensorProto.FLOAT, TensorProto.UNDEFINED):
                plan.decline(node, "it does not compute in float32")
            elif computed:
                plan.decline(node, "an operand is neither a constant nor a float32 activation")
            elif sparing and is_outer_product(graph, node):
                plan.decline(node, "it sums nothing, so no error would average out")
            elif sparing and not any(constant) and not self.weightless:
                plan.decline(node, "it multiplies two activations; set weightless to quantize it")
            elif reason := obstacle(plan, statistics, node) or _too_uneven(plan, statistics, node):
                plan.decline(node, reason)
            elif plan.is_integer(node):
                plan.quantize(node, "it came without the pair on its output that its kernel needs")
            else:
                reason = f"a {node.op} is where the time and the weights are"
                plan.quantize(node, reason, bias=_bias_to_take(plan, statistics, node))
        _share_with_untaken(plan)
        _report_unknown(plan)


def _bias_to_take(plan: Draft, statistics: Statistics, node: Node) -> Node | None:
    """Return the Add that a layer's kernel can take for a bias, whose codes fit at any width."""
    graph, kernel, layer = plan.graph, plan.kernel(node), Layer.of(plan.graph, node)
    add = graph.sole_reader(node.output)
    if not (kernel and kernel.takes_bias and layer and layer.regular and add and add.op == "Add"):
        return None
    operand = None if plan.is_quantized(add) else split_constant(graph, add)
    if not operand or operand[1].shape != (layer.outputs,) or obstacle(plan, statistics, add):
        return None
    data, weights = plan.table.wide or plan.table.activations, plan.table.weights
    peaks = weights.along(layer.channel_axis).peaks(layer.weight)
    steps = peaks / weights.largest * statistics[node.inputs[0]].span / data.steps
    return add if np.all((np.abs(operand[1]) < steps * INT32.largest) | (peaks == 0)) else None


def _lacks_output_pair(plan: Draft, node: Node) -> bool:
    at_once = all(edge in plan.quantizers for edge in plan.value_edges(node.output))
    return plan.needs_output_pair(node) and not at_once and not plan.pairs_after(node)


def _too_uneven(plan: Draft, statistics: Statistics, node: Node) -> str | None:
    """Return why a new pair would harm the output of a pinned layer, which cannot be equalized."""
    if not plan.is_imported(node):
        return None
    summary = statistics.relevant(results(plan.graph, node)[0])
    spans = np.maximum(summary.high, 0) - np.minimum(summary.low, 0)
    share = np.median(spans[spans > 0]) / summary.span if spans.any() else 1
    levels = share * plan.table.activations.levels
    if levels >= _LEAST_LEVELS:
        return None
    return (
        f"a pair on its output would leave the median channel {levels:.0f} levels; "
        'import_qdq with keep="placement" lets equalize mend that'
    )


def _share_with_untaken(plan: Draft) -> None:
    """A branch that was never taken has no ranges, but it can read a quantized weight's codes."""
    for edge, (*_, pair) in list(plan.quantizers.items()):
        free = pair.kind == "weight" and not pair.pinned
        for node in plan.untaken_readers(edge.tensor) if free else ():
            layer = Layer.of(plan.graph, node)
            if layer and layer.weight_edge.tensor == edge.tensor and not plan.is_quantized(node):
                plan.add_pair(layer.weight_edge, node)
                plan.forms[node.name] = plan.table.weights_only
                reason = f"it computes in float, from the codes that {edge.reader} reads too"
                plan.note(node, "quantized", reason)


def _report_unknown(plan: Draft) -> None:
    unknown = defaultdict(list)
    for node in plan.nodes():
        known = is_standard(node.op) or node.op in DYNAMICALLY_QUANTIZED
        if not known and not weights_of(plan.graph, node):
            plan.decline(node, f"{node.op} is not a standard operator, so it stays as it is")
            unknown[node.op].append(node.name)
    plan.warnings += [
        f"The operator {op} is unknown, and stays float: {listed(names)}."
        for op, names in unknown.items()
    ]
