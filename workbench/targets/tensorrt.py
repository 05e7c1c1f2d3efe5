"""TensorRT: placed by NVIDIA's documented rules, and simulated in ONNX Runtime."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.errors import WorkbenchError
from workbench.files import replacing
from workbench.formats.grid import Grid
from workbench.graph.graph import Graph
from workbench.graph.operators import POOLS, WEIGHTED
from workbench.graph.patterns import results
from workbench.io import write
from workbench.lowering.emitter import lower
from workbench.plan.kernels import Rules
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Adjustment, Plan, Quantizer
from workbench.runtime.session import Session
from workbench.targets.base import Feeds, Kernel, Runner, Target

_WEIGHTLESS = POOLS | {"Add", "Concat", "Mul"}
_CACHE_HEADER = "TRT-8601-EntropyCalibration2"


class TensorRt(Target):
    """It takes symmetric int8 on the inputs of a layer, and moves pairs across moves by itself.

    A layer's kernel takes in its float bias, a residual Add, the activation and the next Q, so no
    pair may stand between those. An operator without weights needs pairs on both sides.
    """

    name = "tensorrt"
    title = "TensorRT (simulated)"
    rules = Rules(
        WEIGHTED | _WEIGHTLESS,
        need_output_pair=_WEIGHTLESS,
        symmetric=True,
        integer_bias=False,
        skip_only=True,
    )
    disabled = frozenset({"elementwise_qdq", "embedding_qdq", "saturation_guard"})
    simulated = True

    def open(self, graph: Graph, threads: int = 1) -> Runner:
        """Compute the file as written: ONNX Runtime's own kernels would round and saturate."""
        return Session(graph, threads=threads, optimize=False)

    def kernels(self, graph: Graph, feeds: Feeds, threads: int) -> list[Kernel]:
        """Return none, since only TensorRT could tell."""
        return []


def save_calibration_cache(plan: Plan, statistics: Statistics, cache: Path, model: Path) -> None:
    """Write a plan's steps for implicit quantization, and the float model that they fit."""
    if plan.rules != TARGET.rules:
        raise WorkbenchError('A calibration cache needs a recipe with target="tensorrt".')
    if cache.resolve() == model.resolve() or cache.is_dir():
        raise WorkbenchError(f"The cache needs a file of its own, and {cache} is not one.")
    factors = {
        node: Adjustment(changes.input_factors, changes.output_factor)
        for node, changes in plan.adjustments.items()
    }
    graph = lower(Numbers(Plan(plan.graph, plan.rules, adjustments=factors), statistics)).graph
    steps = dict(_result_steps(plan, statistics, graph))
    steps |= _planned_steps(Numbers(plan, statistics), graph)
    if not steps:
        raise WorkbenchError("No activation is quantized, so a calibration cache would be empty.")
    names = _one_line_names(graph, steps)
    lines = (f"{names.get(t, t)}: {struct.pack('>f', step).hex()}\n" for t, step in steps.items())
    with replacing(cache) as draft:
        draft.write_bytes("".join([f"{_CACHE_HEADER}\n", *lines]).encode())
        write.save(graph.renamed(names), model)


def _planned_steps(numbers: Numbers, graph: Graph) -> Iterator[tuple[str, float]]:
    """Yield the step of each pair, for the tensor of the float `graph` that it would quantize."""
    plan = numbers.plan
    for edge, (*_, pair) in plan.quantizers.items():
        if pair.kind != "activation":
            continue
        grid = numbers.grid(edge)
        if grid.dtype != np.int8 or grid.axis is not None or grid.zero_point.any():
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
    wanted = {
        tensor: Quantizer(
            tensor, "activation", "", tensor, rule=given[0].rule, factor=plan.carried_factor(tensor)
        )
        for node in plan.graph.nodes
        if plan.is_integer(node) and (given := plan.input_quantizers(node))
        for tensor in results(plan.graph, node)
        if all(r.op not in WEIGHTED or plan.is_integer(r) for r in plan.graph.readers(tensor))
    }
    if statistics.available:
        statistics.require(wanted)
        for tensor, pair in wanted.items():
            grid = Grid.covering(*statistics.range(pair), np.int8, symmetric=True)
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


TARGET = TensorRt()
