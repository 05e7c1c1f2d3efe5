from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from workbench.calibration.summary import holds_mask
from workbench.errors import WorkbenchError, listed
from workbench.graph.graph import Edge, Graph
from workbench.graph.layer import Layer
from workbench.graph.operators import DYNAMICALLY_QUANTIZED, QDQ
from workbench.graph.patterns import following_clamp, operands, source
from workbench.importing.clamps import restore_clamps
from workbench.importing.lifting import lift_pairs, pin_halves
from workbench.importing.originals import restore_originals
from workbench.importing.qoperators import expand_qoperators
from workbench.passes.base import PreparePass
from workbench.passes.options import option
from workbench.passes.prepare.fold_batchnorm import FoldBatchnorm
from workbench.passes.prepare.fold_constants import FoldConstants
from workbench.plan.form import FOLDED, INTEGER
from workbench.plan.plan import Plan
from workbench.plan.rewrite import Rewrite


@dataclass(frozen=True)
class ImportQdq(PreparePass):
    """Lift the Q/DQ pairs of an already quantized model into the plan, leaving a float graph.

    It reads QDQ and QOperator files, with weights stored as integers or as floats behind a pair.
    With a reference model, `placement` and `none` take the unrounded weights from that.
    """

    keep: Literal["all", "placement", "none"] = option(
        "all", "Pin the imported quantizers, keep only where they are, or start from scratch."
    )

    def apply(self, plan: Rewrite) -> None:
        if self.keep == "none" and plan.reference:
            for node in plan.nodes(*QDQ, *DYNAMICALLY_QUANTIZED):
                plan.note(node, "removed", "the reference takes the model's place")
            plan.start_from(plan.reference)
            return
        expand_qoperators(plan, exact=self.keep == "all")
        lift_pairs(plan)
        pin_halves(plan)
        if plan.quantizers:
            restore_clamps(plan)
            _mark_integer_nodes(plan)
            if self.keep == "placement":
                _free_scales(plan)
            elif self.keep == "none":
                plan.start_from(plan.graph)
        _report_the_rest(plan)


def foldings(plan: Plan) -> Iterator[Graph]:
    """Yield a float graph before and after the folding that other tools may have done to it."""
    yield plan.graph
    for folding in (FoldConstants(), FoldBatchnorm()):
        folding.apply(rewrite := Rewrite(plan))
        plan = rewrite.freeze()
        yield plan.graph


def _mark_integer_nodes(plan: Rewrite) -> None:
    """Give the nodes whose operands all arrive quantized their form."""
    graph = plan.graph
    for node in plan.nodes(*plan.table.kernels):
        edges = [node.edge(index) for index in operands(graph, node)]
        if not edges or not all(edge in plan.quantizers for edge in edges):
            continue
        closed = bool(plan.pairs_after(node))
        if closed or Layer.of(graph, node) or not plan.needs_output_pair(node):
            plan.forms.setdefault(node.name, INTEGER)
        clamp = following_clamp(graph, node)
        if closed and clamp and clamp.edge(0) not in plan.quantizers:
            plan.forms[clamp.name] = FOLDED


def _free_scales(plan: Rewrite) -> None:
    """Leave one free quantizer on each edge whose values calibration can tell."""
    if plan.extremes is None:
        raise WorkbenchError(
            'import_qdq with keep="placement" chooses new scales, so it needs calibration samples.'
        )
    if plan.reference:
        restore_originals(plan, foldings(Plan(plan.reference, plan.table)))
    graph = plan.graph
    for add in plan.nodes("Add"):  # left to the place passes, since an integer Add blocks smoothing
        plan.forms.pop(add.name, None)
    for edge in list(plan.quantizers):
        if edge.tensor not in graph.activations and edge.tensor not in graph.constants:
            _drop(plan, edge, "does not depend on the values fed")
    seen = {edge: plan.extremes(graph, edge.tensor) for edge in plan.quantizers}
    unreached = {edge.reader for edge, extremes in seen.items() if extremes is None}
    for edge, extremes in seen.items():
        reader, maker = graph.by_name[edge.reader], source(graph, edge.tensor)
        stored = plan.is_unpaired(reader)
        if extremes is None or reader.name in unreached:
            plan.decline(reader, f"calibration never reached it, so {edge.tensor} keeps its scale")
        elif holds_mask(*extremes):
            _drop(plan, edge, "holds a mask, which no step serves")
        elif edge.tensor in graph.constants and reader.op == "Gather" and not stored:
            _drop(plan, edge, "is left to embedding_qdq, which gives each row a step")
        else:
            serves = frozenset(n.name for n in (reader, maker) if n and n.name in plan.forms)
            pair = plan.quantizers[edge][0]
            plan.quantizers[edge] = (replace(pair, grid=None, serves=serves),)


def _drop(plan: Rewrite, edge: Edge, reason: str) -> None:
    reader = plan.graph.by_name[edge.reader]
    del plan.quantizers[edge]
    for node in filter(None, (reader, source(plan.graph, edge.tensor))):
        plan.forms.pop(node.name, None)
    plan.note(reader, "freed", f"{edge.tensor} {reason}")


def _report_the_rest(plan: Rewrite) -> None:
    dynamic = plan.nodes(*DYNAMICALLY_QUANTIZED)
    for node in dynamic:
        plan.decline(node, "it is dynamically quantized, and stays as it is")
    if dynamic:
        names = listed(node.name for node in dynamic)
        plan.warnings.append(f"Dynamically quantized nodes are kept as they are: {names}.")
    for node in plan.nodes(*QDQ):
        plan.decline(
            node, "it is no half of a pair with constant steps, in a format that passes know"
        )
