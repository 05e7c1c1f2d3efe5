"""The kernels that a runtime ran, and why any of them is float."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from workbench.graph.graph import Graph, Node
from workbench.graph.operators import CLAMPS, GATED, QDQ, RESHAPES, WEIGHTED
from workbench.graph.patterns import skip_operand, source
from workbench.passes.base import BasePass
from workbench.pipeline import PassRecord
from workbench.plan.form import INTEGER
from workbench.plan.plan import Plan
from workbench.targets.base import KernelRun

_CONVERSIONS = QDQ | RESHAPES | {"Reorder", "ReorderInput", "ReorderOutput", "Transpose"}
_COLUMNS = ["node", "kernel", "integer", "ms", "reason", "op", "serves", "piece"]
_ASSISTING = "it converts", "it changes", "it rescales", "it keeps its", "it finds or"
_LAYER = re.compile("ConvTranspose|Conv(?!ert)|Gemm|MatMul")


def kernel_table(
    kernels: Iterable[KernelRun], plan: Plan, records: Sequence[PassRecord], off: Sequence[BasePass]
) -> pd.DataFrame:
    """Return the kernels with each one's float operator, and its reason for being float."""
    graph, rows = plan.graph, []
    decided = {
        change.node: f"{record.by.name}: {change.reason}"
        for record in records
        if record.by.stage == "place"
        for change in record.changes
        if change.action not in ("quantized", "reformatted", "opened")
        and change.reason != "it is quantized already"
    }
    for kernel in kernels:
        node = graph.by_name.get(kernel.node)
        if node and not kernel.integer and kernel.kernel.endswith(("Conv", "Gemm")):
            node = node if node.op in WEIGHTED else _fused_layer(plan, node)
        if kernel.kernel in _CONVERSIONS and (node is None or kernel.kernel != node.op):
            kernel = kernel._replace(integer=False)
            reason = kernel.reason or "it converts between types or layouts"
        elif node is None or kernel.integer or kernel.reason:
            reason = kernel.reason
        else:
            reason = _why_float(plan, node, kernel.kernel, decided.get(node.name), off)
        name, op = (node.name, node.op) if node else ("", "")
        rows.append(_row(kernel._replace(node=name, reason=reason), op))
    return pd.DataFrame(rows, columns=_COLUMNS)


def file_kernel_table(kernels: Iterable[KernelRun], graph: Graph) -> pd.DataFrame:
    """Return the kernels of a file that came with no plan, and so with few reasons."""
    rows = []
    for kernel in kernels:
        layer = _LAYER.search(kernel.kernel)
        op = layer[0] if layer else "MatMul" if kernel.kernel == "FullyConnected" else ""
        own = graph.by_name[kernel.node].op if kernel.node else ""
        op = own if kernel.piece else op or own
        reason = kernel.reason
        if kernel.kernel in QDQ | {"DynamicQuantizeLinear"} or (
            kernel.kernel in _CONVERSIONS and kernel.kernel != op
        ):
            kernel, reason = kernel._replace(integer=False), "it converts between types or layouts"
        elif kernel.kernel == "MatMulNBits" and not kernel.integer:
            reason = "only its weights are quantized"
        elif kernel.piece and not kernel.integer:
            reason = reason or "it lacks a pair, or its pairs differ in width"
        rows.append(_row(kernel._replace(reason=reason), op))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _row(kernel: KernelRun, op: str) -> tuple[object, ...]:
    """A kernel that only serves a node is not that node's, so that a node's name finds its own."""
    node, op = ("", "") if kernel.reason.startswith(_ASSISTING) else (kernel.node, op)
    return (
        node,
        kernel.kernel,
        kernel.integer,
        kernel.ms,
        kernel.reason,
        op,
        kernel.node,
        kernel.piece,
    )


def _fused_layer(plan: Plan, node: Node) -> Node:
    """Return the layer whose kernel was named after the activation that it took in."""
    before = source(plan.graph, node.output) if node.op in CLAMPS else None
    before = before if before and before is not node else plan.graph.producer(node.input(0))
    return before if before and before.op in WEIGHTED else node


def _why_float(
    plan: Plan, node: Node, kernel: str, decided: str | None, off: Sequence[BasePass]
) -> str:
    form = plan.forms.get(node.name)
    if form and form.token_grid and not _LAYER.search(kernel) and kernel != "FullyConnected":
        return "it finds or applies each token's step"
    if form and form.why_float and (kernel not in ("Mul", "Sum") or node.op not in WEIGHTED):
        return form.why_float
    if kernel in ("Mul", "Sum", "Transpose") and kernel != node.op and node.op not in GATED:
        jobs = {
            "Mul": "rescales channels",
            "Sum": "keeps its node float",
            "Transpose": "changes the layout",
        }
        return f"it {jobs[kernel]}"
    if form is INTEGER or (form and node.op in plan.table.kernels):
        return decided or _why_unfused(plan, node)
    if decided:
        return decided
    owners = [each.name for each in off if node.op in each.owns]
    if skip_operand(plan.graph, node) is not None:
        owners = [each.name for each in off if each.name == "residual_qdq"]
    if node.scope in plan.untaken:
        return "its subgraph was never taken"
    if node.scope not in plan.scopes:
        return "subgraph_qdq is off, or cannot see into its subgraph"
    return f"{owners[0]} is off" if owners else f"{node.op} is not quantized for this target"


def _why_unfused(plan: Plan, node: Node) -> str:
    pairs = plan.input_quantizers(node) + plan.pairs_after(node)
    if reason := plan.table.refusal_of(pair.format for pair in pairs):
        return reason
    if plan.needs_output_pair(node) and not plan.pairs_after(node):
        return "the integer kernel needs a pair on its output"
    return "it has its pairs, but the runtime has no integer kernel for it"
