"""Whether a node can run in integers, and whether its neighbours make that worthwhile."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import networkx as nx

from workbench.calibration.statistics import Statistics
from workbench.calibration.summary import holds_mask
from workbench.graph.graph import Node
from workbench.graph.operators import CLAMPS, WEIGHTED
from workbench.graph.patterns import operands, results, source
from workbench.graph.weights import weights_of
from workbench.plan.draft import Draft
from workbench.plan.form import FOLDED
from workbench.plan.plan import PlanView


def obstacle(
    plan: PlanView, statistics: Statistics, node: Node, outputs: bool = True
) -> str | None:
    """Return why a node's tensors cannot be quantized, if they cannot."""
    graph = plan.graph
    tensors = [node.inputs[index] for index in operands(graph, node)]
    chooses = plan.table.all_integer and node.op == "Where" and tensors  # between two constants
    if graph.activations.isdisjoint(tensors) and not chooses:
        return "it reads no float32 activation"
    if outputs and plan.needs_output_pair(node):
        tensors += results(graph, node)
    for tensor in tensors:
        if tensor in graph.constants:
            low, high = statistics.constant_extremes(tensor)
        elif summary := statistics.get(tensor):
            low, high = summary.extremes
        else:
            return f"calibration saw no values of {tensor}"
        if holds_mask(low, high):
            return (
                f"{tensor} runs from {low:.3g} to {high:.3g}, as a mask does; no step serves that"
            )
    return None


def isolated(plan: Draft, candidates: Iterable[Node]) -> dict[Node, str]:
    """Return the candidates that integers would not both reach and leave, with the reason.

    Such a node would only add conversions. The others lie on a path between integer nodes.
    """
    if plan.table.all_integer:
        return {}
    graph, candidates = plan.graph, list(candidates)
    pending = set(candidates)

    def settled(node: Node | None) -> bool:
        return node not in pending and plan.is_static(node)

    reached: set[Node | None] = set()
    for node in candidates:
        sources = [_kernel_of(plan, node.inputs[index]) for index in operands(graph, node)]
        if any(s in reached or (s and settled(s) and _gives_codes(plan, s)) for s in sources):
            reached.add(node)
    useful: set[Node] = set()
    for node in reversed(candidates):
        readers = [reader for tensor in results(graph, node) for reader in graph.readers(tensor)]
        if node in reached and any(reader in useful or settled(reader) for reader in readers):
            useful.add(node)
    return {
        node: "no integer node reads its result" if node in reached else "its inputs are float"
        for node in candidates
        if node not in useful
    }


@contextmanager
def releasing_followers(plan: Draft) -> Iterator[None]:
    """After the block, release the nodes without weights that it left between float neighbours.

    So are the lookups in a table whose layer it left float.
    """
    nodes = plan.graph.nodes
    followers = [
        node for node in nodes if plan.is_integer(node) and node.op not in WEIGHTED | CLAMPS
    ]
    isolated_anyway = isolated(plan, followers)
    yield
    remaining = [n for n in followers if plan.is_quantized(n) and n not in isolated_anyway]
    for node, reason in isolated(plan, remaining).items():
        plan.release(node, f"now {reason}")
    for table, weight in plan.graph.ties.items():
        if not all(map(plan.is_quantized, plan.graph.readers(weight))):
            for lookup in filter(plan.is_quantized, plan.graph.readers(table)):
                if lookup.op == "Gather":
                    plan.release(
                        lookup, "a float layer holds its table, so codes would save nothing"
                    )


def orphans(plan: Draft) -> list[Node]:
    """Return the nodes without weights whose pairs no chain of such nodes joins to a layer's."""
    if plan.table.all_integer:
        return []
    graph, links = plan.graph, nx.Graph()
    for node in filter(plan.is_static, graph.nodes):
        tensors = graph.activations.intersection((*node.inputs, *node.outputs))
        if node.op in WEIGHTED or not weights_of(graph, node):
            links.add_edges_from(("layer" if node.op in WEIGHTED else node, (t,)) for t in tensors)
    joined = nx.node_connected_component(links, "layer") if "layer" in links else set()
    alone = (node for node in graph.nodes if node in links and node not in joined)
    return [node for node in alone if plan.forms[node.name] is not FOLDED]


def _gives_codes(plan: Draft, node: Node) -> bool:
    kernel = plan.kernel(node)
    return kernel is None or not kernel.float_result


def _kernel_of(plan: Draft, tensor: str) -> Node | None:
    """Return the node whose kernel gives a tensor, looking through the activation it absorbs."""
    node = source(plan.graph, tensor)
    absorbed = node and node.op in plan.table.epilogue and node.op != "Mul"
    return source(plan.graph, node.inputs[0]) if node and absorbed else node
