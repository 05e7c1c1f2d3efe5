"""What a file meets on its target alone: other results than it states, and trips to the CPU."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from onnx import TensorProto, helper

from workbench import targets
from workbench.diagnose.remedies import from_scratch
from workbench.diagnose.suspect import HIGH, LOW, MEDIUM, Suspect, counted, tallied
from workbench.diagnose.weighing import Finding
from workbench.errors import WorkbenchError, listed
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import QDQ
from workbench.importing.pairs import pair_ending_at
from workbench.io.shapes import free_inputs, with_shapes
from workbench.measure.baseline import reference
from workbench.measure.comparison import Comparison
from workbench.measure.confirmation import Confirmation, confirm
from workbench.measure.ends import typed
from workbench.measure.intervals import decibels
from workbench.measure.measurement import Measurement
from workbench.measure.stored import Stored
from workbench.progress import check
from workbench.quantization import Quantization
from workbench.recipe.edits import keeping_none_float, with_usual_passes
from workbench.runtime.noise import with_fixed_noise

#: In dB: tensors that only round in another order agree better than this.
_AGREEING = 20.0

#: Gives the same model in a recipe that may mend a cause.
Mend = Callable[[], Quantization | None]


def of_result(result: Quantization) -> Iterator[Finding]:
    """Examine a result or, where it has only the pairs that came with the model, the user's file.

    Writing those pairs again would mend what is to be found.
    """
    pairs = [pair for chain in result.plan.quantizers.values() for pair in chain]
    imported = result.project.pipeline.graph.quantized and all(pair.pinned for pair in pairs)

    def mend() -> Quantization | None:
        recipe = from_scratch(result.recipe) if imported else with_usual_passes(result.recipe)
        recipe = keeping_none_float(recipe)
        possible = recipe != result.recipe and result.project.calibration
        return result.with_recipe(recipe) if possible else None

    if imported:
        file = result.project.model.graph
        needed = free_inputs(file) if result.target.table.fixed_shapes else []
        shapes = result.project.pipeline.inputs.of_data(needed, result.target.title)
        file = with_shapes(file, shapes) if shapes else file
        yield from of_file(Stored(file, result.baseline, result.target, []), mend)
    elif result.target.simulated:
        yield from of_file(result, mend)


def of_file(model: Measurement, mend: Mend = lambda: None) -> Iterator[Finding]:
    """The default target is the laptop, whose own differences the detectors look for."""
    if model.target.name == targets.DEFAULT:
        return
    found = model.confirmation or confirm(model.baseline, model.target, model.file)
    if found and found.parts:
        yield _mismatch(model, found, mend)
    if found and found.measured and model.pieces is not None:
        yield from _fallbacks(model, mend)


def _mismatch(model: Measurement, found: Confirmation, mend: Mend) -> Finding:
    title, nodes, weight = model.target.title, list[str](), 4 * HIGH
    evidence = f"Computed as it is written, the file has {found.simulated.worst_sqnr:.1f} dB. "
    if found.measured is None:
        evidence += found.failure
        if nodes := _float_nodes(model):
            evidence += f" It may have no float kernel for {listed(nodes, 3)}."
    else:
        weight = min(found.simulated.worst_sqnr - found.measured.worst_sqnr, weight)
        evidence += (
            f"In {title}'s own back end it has {found.measured.worst_sqnr:.1f} dB, on the same "
            f"{counted(found.measured.samples, 'sample')}."
        )
        if model.target.table.all_integer and (nodes := _misread(model.graph)):
            evidence += (
                f" At {listed(nodes, 2)}, a DQ reads codes with another step or zero point than "
                "their Q has, which an NPU ignores."
            )
        elif node := _first_to_differ(model):
            nodes = [node.name]
            evidence += f" They first differ at the {node.op} {node.name}."
    advice = model.target.advice or f"Keep these nodes float, or quantize the model for {title}."
    suspect = Suspect("runtime_mismatch", "accuracy", nodes, evidence)
    fixed = mend()
    again = fixed and confirm(fixed.baseline, fixed.target, fixed.file, found.simulated.samples)
    if not fixed or not again or not again.measured or again.parts:
        return Finding(suspect, weight, advice)
    gain = Comparison(found.measured, again.measured).sqnr_delta if found.measured else math.nan
    return Finding(suspect, weight, _usual(title), fixed.recipe, gain, f"it then has {again}")


def _float_nodes(model: Measurement) -> list[str]:
    """The compiler may take a float node and fail later, where a chip with no floats refuses it."""
    return [k.node for k in model.target.kernels_without_float(model.file) if not k.piece]


def _usual(title: str) -> str:
    return f"Quantize the float model with the usual passes for {title}."


def _misread(graph: Graph) -> list[str]:
    pairs = ((node, pair_ending_at(graph, node)) for node in graph.nodes)
    return [node.name for node, pair in pairs if pair and pair.written != pair.read]


def _first_to_differ(model: Measurement) -> Node | None:
    """Find it by halving. Each run ends at a pair, so that kernels are fused as in the whole."""
    graph = with_fixed_noise(model.graph)
    feed = typed(model.baseline.samples[0], graph)
    ends = [n for n in graph.nodes if n.op == "DequantizeLinear" and not n.scope]
    ends = [node for node in ends if node.output in graph.varying]

    def differs(end: Node) -> bool:
        check()
        floats = {end.output: helper.make_tensor_type_proto(TensorProto.FLOAT, None)}
        part = replace(graph, types={**floats, **graph.types}).with_outputs([end.output])
        backend = model.target.backend(part)
        assert backend is not None
        try:
            wanted, got = (
                run(feed)[end.output] for run in (reference(part, optimize=False), backend)
            )
        except WorkbenchError:
            return False
        noise = np.square(got - wanted, dtype=float).sum() if got.shape == wanted.shape else np.inf
        return not decibels(np.square(wanted, dtype=float).sum(), noise) >= _AGREEING

    place = bisect_left(ends, True, key=differs)
    node = ends[place] if place < len(ends) else None
    while node and node.op in QDQ:
        node = graph.producer(node.inputs[0])
    return node


def _fallbacks(model: Measurement, mend: Mend) -> Iterator[Finding]:
    kernels = model.kernels
    own = kernels[kernels["node"] != ""]
    left, floats = own[own["piece"] == 0], own[(own["piece"] > 0) & ~own["integer"]]
    if len(left):
        first = left.iloc[0]
        evidence = (
            f"{_by_type(left)} cannot run on the NPU, which {_cut(model.pieces)}. The first, "
            f"{first['node']}, is {first['reason']}."
        )
        advice = "Replace these by operators that the NPU has, or move them to an end of the model."
        suspect = Suspect("cpu_fallback", "speed", list(dict.fromkeys(left["node"])), evidence)
        yield _counted(model, mend, suspect, MEDIUM if model.pieces == 1 else HIGH, advice)
    if len(floats):
        first, pieces = floats.iloc[0], model.pieces_without_float
        evidence = (
            f"{_by_type(floats)} ran on the NPU in float. For {first['node']}, {first['reason']}."
        )
        evidence += f" An NPU without float arithmetic leaves them to the CPU, and {_cut(pieces)}."
        advice = "Give these nodes their pairs, or check that the device's NPU computes in float."
        suspect = Suspect("float_on_npu", "speed", list(dict.fromkeys(floats["node"])), evidence)
        yield _counted(model, mend, suspect, LOW if pieces == 1 else MEDIUM, advice)


def _counted(
    model: Measurement, mend: Mend, suspect: Suspect, weight: float, advice: str
) -> Finding:
    """An emulator's times mean nothing, so a fix is judged by the nodes that it leaves in float."""
    if (fixed := mend()) and _in_float(fixed) < _in_float(model):
        words = (
            f"{counted(_in_float(fixed), 'node')} then in float, and the NPU {_cut(fixed.pieces)}"
        )
        return Finding(suspect, weight, _usual(model.target.title), fixed.recipe, verdict=words)
    return Finding(suspect, weight, advice)


def _in_float(model: Measurement) -> int:
    kernels = model.kernels
    return int(kernels["node"][~kernels["integer"] & (kernels["node"] != "")].nunique())


def _cut(pieces: int | None) -> str:
    if pieces is None:
        return "cannot open the model"
    return f"gets the model in {counted(pieces, 'piece')}" if pieces else "gets none of the model"


def _by_type(kernels: pd.DataFrame) -> str:
    return tallied(kernels.drop_duplicates("node")["op"])
