"""Reading from OpenVINO's runtime model which kernels ran, and for which nodes."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from workbench.graph.graph import Graph, Node
from workbench.graph.operators import QDQ, WEIGHTED
from workbench.targets.base import KernelRun
from workbench.targets.numbering import numbers_in

_CONVERSIONS = frozenset({"Convert", "FakeQuantize", "Reorder"})
_NO_WORK = frozenset({"Input", "Output", "Reshape"})
#: Kernels that compute in float, even when they read and write codes.
_IN_FLOAT = frozenset({"Eltwise", "Subgraph"})
_LAYERS = frozenset({"Convolution", "Deconvolution", "FullyConnected"})
_CODES = frozenset({"i4", "i8", "u4", "u8"})


def mean_times(ran: Any) -> dict[str, float]:
    """Return each kernel's milliseconds. One under a microsecond is said not to have run."""
    texts = {each.get_friendly_name(): _fact(each, "execTimeMcs") for each in ran.get_ops()}
    return {name: float(text.replace("not_executed", "0")) / 1000 for name, text in texts.items()}


def kernel_runs(ran: Any, graph: Graph, times: Mapping[str, float]) -> Iterator[KernelRun]:
    """Yield what ran, each on behalf of the layer, or else of the first node, that it took in."""
    origins: dict[str, str] = {}  # of everything that depends on the feed
    in_integers, layers = set[str](), set[str]()
    for operation in ran.get_ordered_ops():
        kind, name = _fact(operation, "layerType"), operation.get_friendly_name()
        makers = [value.get_node().get_friendly_name() for value in operation.input_values()]
        before = [origins[maker] for maker in makers if maker in origins]
        if kind != "Input" and not before:
            continue
        taken = [graph.nodes[n] for n in numbers_in(_fact(operation, "originalLayersNames"))]
        work = [node for node in taken if node.op not in QDQ and node.name not in in_integers]
        if kind in _LAYERS:  # its list may lack its layer, or be that of the kernel before it
            clues = [graph.nodes[n] for n in numbers_in(name)] + work
            layer = _layer_before(graph, clues) if clues else _layer_after(graph, before[0], layers)
            if layer and layer.name not in layers:
                layers.add(layer.name)
                work = [layer]
        node = min(work or taken, key=lambda node: node.op not in WEIGHTED, default=None)
        origins[name] = node.name if node else next(iter(before), "")
        if kind in _NO_WORK:
            continue
        integer, reason = False, ""
        if kind in _CONVERSIONS or node is None or not work:
            reason = "it converts between types or layouts"
        elif node.name in graph.subgraphs:
            reason = "OpenVINO does not tell which kernels run inside it"
        elif kind not in _IN_FLOAT and _fact(operation, "primitiveType").lower().endswith("_i8"):
            integer = True
            in_integers.add(node.name)
        elif kind == "FullyConnected" and _fact(operation, "runtimePrecision") in _CODES:
            reason = "only its weight is quantized, but with VNNI it rounds its input to 8 bits"
        yield KernelRun(origins[name], kind, integer, times[name], reason)


def _fact(operation: Any, key: str) -> str:
    return str(operation.get_rt_info()[key].astype(str))


def _layer_before(graph: Graph, clues: Iterable[Node | None]) -> Node | None:
    """Return the first layer whose kernel could take in one of these, as the Add of its bias."""
    for node in clues:
        while node and node.op not in WEIGHTED | QDQ:
            tensors = graph.varying.intersection(node.inputs)
            node = graph.producer(*tensors) if len(tensors) == 1 else None
        if node and node.op in WEIGHTED:
            return node
    return None


def _layer_after(graph: Graph, start: str, known: Container[str]) -> Node | None:
    """Return the first unknown layer that a node's results reach with no other between."""
    reached = set(graph.by_name[start].outputs if start else graph.inputs)
    for node in graph.nodes:
        if reached.isdisjoint(node.inputs):
            continue
        if node.op not in WEIGHTED:
            reached.update(node.outputs)
        elif node.name not in known:
            return node
    return None
