from dataclasses import dataclass

from workbench.algorithms.neighbours import obstacle
from workbench.calibration.statistics import Statistics
from workbench.graph.operators import ELEMENTWISE, MOVES, POOLS, WEIGHTED
from workbench.passes.base import Pass
from workbench.plan.draft import Draft

_OWNED_ELSEWHERE = WEIGHTED | POOLS | ELEMENTWISE | MOVES


@dataclass(frozen=True)
class RemainingQdq(Pass):
    """Quantize all other operators that have integer kernels, such as Softmax and LayerNorm.

    A CPU runs these as quickly in float, and more exactly. On an NPU, each would leave the integer
    units, or the device.
    """

    stage = "place"
    on_by_default = False

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        graph = plan.graph
        for node in plan.nodes():
            kernel = None if node.op in _OWNED_ELSEWHERE else plan.kernel(node)
            floats = graph.activations.intersection((*node.inputs, *node.outputs))
            if not kernel or not floats or plan.is_quantized(node):
                continue
            if reason := kernel.refusal(graph, node) or obstacle(plan, statistics, node):
                plan.decline(node, reason)
            else:
                plan.quantize(node, f"the target has an integer kernel for {node.op}")
