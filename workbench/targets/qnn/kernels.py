"""Reading from QNN's compiler which kernels it made, and what it left to the CPU."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from workbench.graph.graph import Graph
from workbench.graph.operators import QDQ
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
    """Compile a model, and return its kernels in the order of its nodes, with no times."""
    process = Process(numbered(graph), **_TRACING, **options)
    try:
        path = process.folder / "qnn_op_trace.json"  # there is none if it took no node at all
        trace = json.loads(path.read_bytes()) if path.exists() else {}
        reasons = {each["node_name"]: each["reason"] for each in trace.get("unsupported_nodes", ())}
        pieces = enumerate(trace.get("subgraph_traces", ()), 1)
        found = [each for n, piece in pieces for each in _on_npu(graph, process.folder, piece, n)]
    finally:
        process.close()
    found += _on_cpu(graph, process.on_cpu, reasons)
    return [kernel for _, kernel in sorted(found, key=lambda placed: placed[0])]


def _on_npu(
    graph: Graph, folder: Path, piece: Mapping[str, Any], number: int
) -> Iterator[tuple[int, KernelRun]]:
    made, place = json.loads((folder / f"{piece['graph_name']}.json").read_bytes())["graph"], 0
    for mapping in piece["op_mappings"]:
        kind, kernel = mapping["dst_qnn_op_type"], made["nodes"][mapping["dst_name"]]
        sources = numbers_in(*(each["name"] for each in mapping["sources"] if each["type"] == "OP"))
        work = [n for n in sources if graph.nodes[n].op not in QDQ]
        place = min(work, default=max(sources, default=place))
        node = graph.nodes[place]
        tensors = (made["tensors"][t] for t in kernel["input_names"] + kernel["output_names"])
        integer = _FLOATS.isdisjoint(tensor["data_type"] for tensor in tensors)
        serves = kind in ("Reshape", "Transpose") and node.op in ("Conv", "Gemm", "MatMul")
        if not work or serves or kind in _CONVERSIONS:
            yield place, KernelRun(node.name, kind, False, math.nan, _CONVERTS, number)
        else:
            yield place, KernelRun(node.name, kind, integer, math.nan, "", number)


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
