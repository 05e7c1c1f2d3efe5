from dataclasses import dataclass, replace
from typing import Literal

from onnx import TensorProto

from workbench.calibration.statistics import Statistics
from workbench.calibration.summary import holds_mask
from workbench.errors import WorkbenchError
from workbench.graph.graph import Edge
from workbench.graph.interface import ENCODED, PAST, PRESENT, SOURCE
from workbench.graph.operators import MOVES
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft

_FLOATS = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE


@dataclass(frozen=True)
class IntegerIo(Pass):
    """Take and give codes in place of floats, as a camera and a device with no float unit want.

        value = (code − zero_point) × step

    The steps are in the model's metadata and in `scales`. An output then has one step for all its
    values, which `protect_outputs` cannot spare it: where that is too coarse, give it 16 bits.
    """

    stage = "place"
    on_by_default = False
    needs_data = False

    bits: Literal[8, 16] = option(8, "The width of the codes.")
    inputs: bool = option(True, "Take codes.")
    outputs: bool = option(True, "Give codes.")

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        graph = plan.graph
        ends = [*graph.inputs * self.inputs, *graph.outputs * self.outputs]
        for tensor in (t for t in dict.fromkeys(ends) if graph.dtype(t) in _FLOATS):
            taken = tensor in graph.inputs
            edges = [edge for edge in plan.value_edges(tensor) if taken or not edge.reader]
            if reason := _obstacle(plan, statistics, tensor, edges):
                plan.decline(tensor, reason)
                plan.warnings.append(f"integer_io leaves {tensor!r} float, since {reason}.")
                continue
            for edge in edges:
                self._code(plan, edge, taken)
            if (maker := graph.producer(tensor)) and maker.op in MOVES:
                plan.pass_scale_on(maker)
            plan.coded |= {tensor}
            plan.note(tensor, "coded", f"{tensor} is {'taken' if taken else 'given'} as codes")

    def _code(self, plan: Draft, edge: Edge, taken: bool) -> None:
        """An imported pair keeps its numbers, and a kernel the width that it has."""
        had = plan.quantizers.get(edge, ())
        plan.add_pair(edge, None)
        pairs = plan.quantizers[edge]
        end = pairs[0 if taken else -1]
        if end.bits != self.bits and not end.pinned:
            own = (replace(end.updated(bits=self.bits), owner=self.name),)
            plan.quantizers[edge] = own if not had else own + pairs if taken else pairs + own


def _obstacle(plan: Draft, statistics: Statistics, tensor: str, edges: list[Edge]) -> str | None:
    graph, pairs = plan.graph, [plan.quantizers[e][0] for e in edges if e in plan.quantizers]
    if tensor not in graph.activations:
        return "it is no float32 that depends on the values fed"
    if PAST.fullmatch(tensor) or PRESENT.fullmatch(tensor) or tensor in (ENCODED, SOURCE):
        return "it is what a language model remembers"
    if not edges or (tensor in graph.inputs and tensor in graph.outputs):
        return "no node computes with it"
    if len({pair.grid for pair in pairs}) > 1 or any(pair.axis is not None for pair in pairs):
        return "it came with several steps"
    if pairs and pairs[0].pinned:
        return None
    if not statistics.available:
        raise WorkbenchError(
            f"integer_io needs calibration samples to find the step of {tensor!r}."
        )
    if (summary := statistics.get(tensor)) is None:
        return "calibration saw no values of it"
    return "it holds a mask, which no step serves" if holds_mask(*summary.extremes) else None
