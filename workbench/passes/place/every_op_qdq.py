from dataclasses import dataclass

from workbench.algorithms.neighbours import obstacle
from workbench.calibration.statistics import Statistics
from workbench.graph.operators import MOVES, QDQ, SHAPE_READERS
from workbench.graph.patterns import operands
from workbench.passes.base import Pass
from workbench.plan.draft import Draft
from workbench.plan.form import INTEGER, ROUNDED


@dataclass(frozen=True)
class EveryOpQdq(Pass):
    """Put a pair before the float inputs of every operator, as PaddleSlim's format does.

    Shapes, indices, bounds, Resize's scales and masks are left alone.
    """

    stage = "place"
    on_by_default = False

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        graph = plan.graph
        for node in plan.nodes():
            edges = [node.edge(index) for index in operands(graph, node)]
            edges = [
                e for e in edges if e.tensor in graph.activations or node.op in plan.table.kernels
            ]
            ignored = node.op in QDQ | SHAPE_READERS or node.name in graph.subgraphs
            if ignored or plan.is_quantized(node) or graph.activations.isdisjoint(node.inputs):
                continue
            producers = filter(None, (graph.producer(edge.tensor) for edge in edges))
            if any(producer.op in QDQ for producer in producers):
                plan.decline(node, "it is quantized already")  # a runtime merges adjacent pairs
                continue
            if reason := obstacle(plan, statistics, node, outputs=False):
                plan.decline(node, reason)
                continue
            for edge in edges:
                plan.add_pair(edge, node)
            plan.forms[node.name] = INTEGER if node.op in plan.table.kernels else ROUNDED
            plan.note(node, "quantized", "every operator's inputs get a pair")
        for node in plan.nodes(*MOVES):
            if plan.is_quantized(node):
                plan.pass_scale_on(node)
