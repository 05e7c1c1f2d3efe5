"""TensorRT's calibration cache: a step for each tensor of a float model."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from workbench.calibration.statistics import Statistics
from workbench.errors import WorkbenchError
from workbench.files import replacing
from workbench.formats.grid import Grid
from workbench.graph.graph import Graph
from workbench.graph.operators import WEIGHTED
from workbench.graph.patterns import results
from workbench.io import write
from workbench.lowering.emitter import emit
from workbench.plan.adjustment import Adjustment
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Plan
from workbench.plan.quantizer import Quantizer

_HEADER = "TRT-8601-EntropyCalibration2"


def save(plan: Plan, statistics: Statistics, cache: Path, model: Path) -> None:
    """Write a plan's steps for implicit quantization, and the float model that they fit."""
    if cache.resolve() == model.resolve() or cache.is_dir():
        raise WorkbenchError(f"The cache needs a file of its own, and {cache} is not one.")
    factors = {
        node: Adjustment(changes.input_factors, changes.output_factor)
        for node, changes in plan.adjustments.items()
    }
    graph = (
        emit(Numbers(Plan(plan.graph, plan.table, adjustments=factors), statistics))
        .in_own_opset()
        .graph
    )
    steps = dict(_result_steps(plan, statistics, graph))
    steps |= _planned_steps(Numbers(plan, statistics), graph)
    if not steps:
        raise WorkbenchError("No activation is quantized, so a calibration cache would be empty.")
    names = _one_line_names(graph, steps)
    lines = (f"{names.get(t, t)}: {struct.pack('>f', step).hex()}\n" for t, step in steps.items())
    with replacing(cache) as draft:
        draft.write_bytes("".join([f"{_HEADER}\n", *lines]).encode())
        write.save(graph.renamed(names), model)


def _planned_steps(numbers: Numbers, graph: Graph) -> Iterator[tuple[str, float]]:
    """Yield the step of each pair, for the tensor of the float `graph` that it would quantize."""
    plan = numbers.plan
    for edge, (*_, pair) in plan.quantizers.items():
        if pair.kind != "activation":
            continue
        grid = numbers.grid(edge)
        if grid.format != plan.table.activations:
            raise WorkbenchError(
                f"A calibration cache holds one symmetric int8 step for a tensor, but "
                f"{edge.tensor!r} is quantized otherwise. Set no tensor to 16 bits, and import a "
                'quantized model with keep="placement".'
            )
        if edge.reader in graph.by_name and pair.factor == plan.expected_factor(edge):
            yield graph.by_name[edge.reader].inputs[edge.index], float(grid.step)
        elif pair.factor == plan.carried_factor(edge.tensor):
            yield _as_computed(edge.tensor, plan, graph), float(grid.step)


def _result_steps(plan: Plan, statistics: Statistics, graph: Graph) -> Iterator[tuple[str, float]]:
    """Yield steps for what integer nodes give: an implicit layer is float without one.

    A tensor that a float layer reads gets none, so that the layer stays float.
    """
    format = plan.table.activations
    wanted = {
        tensor: Quantizer(
            tensor, "activation", "", tensor, format, given[0].rule, plan.carried_factor(tensor)
        )
        for node in plan.graph.nodes
        if plan.is_quantized(node) and (given := plan.input_quantizers(node))
        for tensor in results(plan.graph, node)
        if all(r.op not in WEIGHTED or plan.is_quantized(r) for r in plan.graph.readers(tensor))
    }
    if statistics.available:
        statistics.require(wanted)
        for tensor, pair in wanted.items():
            grid = Grid.covering(format, *statistics.range(pair))
            yield _as_computed(tensor, plan, graph), float(grid.step)


def _as_computed(tensor: str, plan: Plan, graph: Graph) -> str:
    """Return a tensor's name as it leaves its node, before any factor is multiplied back in."""
    node = plan.graph.producer(tensor)
    return graph.by_name[node.name].outputs[node.outputs.index(tensor)] if node else tensor


def _one_line_names(graph: Graph, tensors: Mapping[str, float]) -> dict[str, str]:
    """Return new names for the tensors that a line of `name: step` would garble."""
    names, new = graph.names(), {}
    for tensor in tensors:
        if not tensor.isprintable() or ": " in tensor or tensor != tensor.strip():
            if tensor in graph.inputs + graph.outputs:
                raise WorkbenchError(
                    f"A calibration cache cannot hold the name {tensor!r}, which is an input or "
                    "output of the model. Rename it, or use the Q/DQ model instead."
                )
            new[tensor] = names.fresh("".join(c if c.isalnum() else "_" for c in tensor))
    return new
