"""Reading from QNN's compiler which kernels it made, and what it left to the CPU."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from workbench.graph.graph import Graph
from workbench.graph.operators import MOVES, QDQ
from workbench.io.shapes import free_inputs
from workbench.targets.base import KernelRun
from workbench.targets.numbering import numbered, numbers_in, restored
from workbench.targets.qnn.backend import Process

_TRACING = {
    "enable_framework_op_trace": "1",
    "framework_op_trace_dir": ".",
    "dump_json_qnn_graph": "1",
    "json_qnn_graph_dir": ".",
}
#: QNN's numbers for the types float16 and float32.
_FLOATS = frozenset({0x216, 0x232})
_CONVERSIONS = frozenset({"Cast", "Convert", "Dequantize", "Quantize"})
_CONVERTS = "it converts between types or layouts"


def compiled(graph: Graph, **options: str) -> list[KernelRun]:
    """Compile a model, and return its kernels in the order of its nodes, with no times.

    The trace is of the last round of partitioning alone, so it serves only for the reasons.
    """
    process = Process(numbered(graph), **_TRACING, **options)
    try:
        traces = [json.loads(path.read_bytes()) for path in process.folder.glob("*_op_trace.json")]
        dumps = (json.loads(path.read_bytes()) for path in process.folder.glob("*[0-9].json"))
        pieces = sorted((list(_on_npu(graph, dump["graph"])) for dump in dumps), key=_start)
    finally:
        process.close()
    refused = (node for trace in traces for node in trace["unsupported_nodes"])
    found = list(_on_cpu(graph, process.on_cpu, {n["node_name"]: n["reason"] for n in refused}))
    for number, piece in enumerate(pieces, 1):
        found += [(place, kernel._replace(piece=number)) for place, kernel in piece]
    return [kernel for _, kernel in sorted(found, key=lambda placed: placed[0])]


def _start(piece: list[tuple[int, KernelRun]]) -> int:
    return min(place for place, _ in piece)


def _on_npu(graph: Graph, made: Mapping[str, Any]) -> Iterator[tuple[int, KernelRun]]:
    """A kernel that the provider added has no node's name, and goes with one of its tensors."""
    everywhere = numbers_in(*made["nodes"], *made["tensors"])
    for name, kernel in made["nodes"].items():
        kind, tensors = kernel["type"], kernel["output_names"] + kernel["input_names"]
        place = (numbers_in(name) or numbers_in(*tensors) or everywhere or [0])[0]
        node = graph.nodes[place]
        serves = kind in ("Reshape", "Transpose") and node.op not in MOVES
        if not numbers_in(name) or node.op in QDQ or serves or kind in _CONVERSIONS:
            yield place, KernelRun(node.name, kind, False, math.nan, _CONVERTS)
        else:
            integer = _FLOATS.isdisjoint(made["tensors"][t]["data_type"] for t in tensors)
            yield place, KernelRun(node.name, kind, integer, math.nan)


def _on_cpu(
    graph: Graph, nodes: list[tuple[str, str]], reasons: Mapping[str, str]
) -> Iterator[tuple[int, KernelRun]]:
    """The pairs of a node go to the CPU with it, and are not listed."""
    unsaid = "QNN gives no reason"
    if free := free_inputs(graph):
        unsaid = f"QNN takes no free size, and {free[0]!r} has one"
    for name, op in nodes:
        if op not in QDQ and (numbers := numbers_in(name)):
            node, said = graph.nodes[numbers[0]], reasons.get(name)
            why = "it is in a subgraph" if node.scope else unsaid
            why = f"QNN says: {_tidied(restored(graph, said))}" if said else why
            yield numbers[0], KernelRun(node.name, op, False, math.nan, f"on the CPU, since {why}")


def _tidied(reason: str) -> str:
    """Leave out the closing sentence, which says only that the node was refused."""
    first = re.split(r"(?<=\.)\w+ node `", reason)[0]
    return " ".join(first.split()).removesuffix(".")
