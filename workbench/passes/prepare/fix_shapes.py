from dataclasses import dataclass

import numpy as np

from workbench.graph.graph import Node
from workbench.graph.operators import SHAPE_READERS
from workbench.io.shapes import free_inputs, in_words, is_fixed, with_shapes
from workbench.passes.base import PreparePass
from workbench.passes.prepare.fold_constants import FoldConstants
from workbench.plan.rewrite import Rewrite


@dataclass(frozen=True)
class FixShapes(PreparePass):
    """Where inputs have fixed shapes, turn every size that follows from them into a constant.

    It acts if `shapes=` is given, or if the target takes no free size. Such a target gets the shape
    of the data for any input that `shapes=` leaves free.
    """

    def apply(self, plan: Rewrite) -> None:
        needed = plan.table.fixed_shapes
        if not needed and not plan.inputs.fixed_by_user:
            return
        shapes = plan.inputs.of_data(free_inputs(plan.graph), plan.table.title) if needed else {}
        if shapes:
            plan.warnings.append(
                f"{plan.table.title} takes no free size, so the file has {in_words(shapes)}, as "
                "the data has it. Choose otherwise with shapes=."
            )
        plan.graph = with_shapes(plan.graph, shapes)
        while known := [node for node in plan.nodes(*SHAPE_READERS) if _is_known(plan, node)]:
            for node in known:
                _fold(plan, node)
            plan.commit()
            FoldConstants().apply(plan)
            plan.commit()
            plan.graph = with_shapes(plan.graph, {})


def _is_known(plan: Rewrite, node: Node) -> bool:
    return is_fixed(plan.graph.shape(node.inputs[0])) and not plan.graph.is_output(node.output)


def _fold(plan: Rewrite, node: Node) -> None:
    shape = np.array(plan.graph.shape(node.inputs[0]), np.int64)
    sizes = shape[node.attribute("start") : node.attribute("end")]
    plan.constants[node.output] = np.asarray(sizes.prod() if node.op == "Size" else sizes)
    plan.replace([node], [])
    plan.note(node, "folded", f"{node.inputs[0]} has the shape {shape.tolist()}")
