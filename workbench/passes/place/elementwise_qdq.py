from dataclasses import dataclass

import numpy as np

from workbench.algorithms.neighbours import isolated, obstacle
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Node
from workbench.graph.operators import ELEMENTWISE, MOVES
from workbench.graph.patterns import skip_operand, split_constant
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft
from workbench.plan.form import INTEGER

#: The smallest entry of a constant factor must keep this share of the largest one's levels.
_LEAST_SHARE = 1 / 8


@dataclass(frozen=True)
class ElementwiseQdq(Pass):
    """Quantize Concat, Mul, Add, activations and moves that lie between integer neighbours.

    A move, such as MaxPool, Resize or Reshape, passes its input's scale on. Hard-sigmoid needs no
    operator at all: a pair whose range is its ramp saturates where it would clip. Hard-swish and
    SiLU are such a gate, times the input.
    """

    stage = "place"
    owns = ELEMENTWISE | MOVES

    gates: bool = option(True, "Compute hard-sigmoid, hard-swish and SiLU in integers too.")

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        graph = plan.graph
        candidates = [
            node
            for node in plan.nodes(*self.owns & plan.table.kernels.keys())
            if node.output in graph.activations
            and not (node.op in MOVES and node.inputs[0] not in graph.activations)
            and not plan.is_quantized(node)
            and skip_operand(graph, node) is None
        ]
        refused = isolated(plan, candidates)
        for node in candidates:
            if node in refused:
                continue
            if reason := self._unsupported(plan, node) or obstacle(plan, statistics, node):
                refused[node] = reason
        refused |= isolated(plan, (node for node in candidates if node not in refused))

        for node in candidates:
            if node in refused:
                plan.decline(node, refused[node])
            elif (kernel := plan.kernel(node)) and kernel.form.reason:
                plan.quantize(node, kernel.form.reason)
            elif node.op in MOVES:
                plan.quantize(node, "it moves codes, and passes their scale on")
            else:
                plan.quantize(node, "it lies between integer nodes")
        for move in plan.nodes(*MOVES):
            if plan.is_quantized(move):  # it may have come so, with scales that are free now
                plan.pass_scale_on(move)

    def _unsupported(self, plan: Draft, node: Node) -> str | None:
        graph, kernel = plan.graph, plan.table.kernels[node.op]
        if kernel.form is not INTEGER and not self.gates:
            return "gates is off"
        if reason := kernel.refusal(graph, node):
            return reason
        given = plan.quantizer(node.inputs[0])
        shared = not graph.sole_reader(node.inputs[0]) or (given and given.pinned)
        if shared and kernel.form.input_grid(node):
            return "its input has a scale that must serve others too"
        if (
            node.op == "Mul"
            and not plan.table.all_integer
            and (operand := split_constant(graph, node))
        ):
            magnitudes = np.abs(operand[1][operand[1] != 0])
            if magnitudes.size and magnitudes.min() < _LEAST_SHARE * magnitudes.max():
                return "the entries of its constant differ too much for one step"
        return None
