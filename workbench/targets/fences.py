"""Keeping a runtime from fusing what the plan has apart. A Sum of one operand only copies."""

from dataclasses import replace

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Node
from workbench.graph.operators import MOVES
from workbench.lowering.gated import GATED_KERNEL
from workbench.plan.form import INTEGER
from workbench.plan.plan import Plan
from workbench.plan.quantizer import IMPORTER


def float_fences(plan: Plan, fence: Edit | None = None) -> dict[str, Edit]:
    """Fence the float nodes that their neighbours' pairs would make integer by accident."""
    nodes = (node for node in plan.graph.nodes if _would_fuse(plan, node))
    return {node.name: fence or fence_after for node in nodes}


def fence_after(
    build: Builder, node: Node, op: str = "Sum", operands: int = 1, label: str = "stays_float"
) -> None:
    fence = build.names.fresh(f"{node.name}/{label}")
    build.append(replace(node, outputs=(fence,)))
    build.append(Node(fence, op, (fence,) * operands, node.outputs, node.scope))


def fence_before(build: Builder, node: Node, op: str = "Sum", operands: int = 1) -> None:
    fence = build.add(op, *node.inputs[:1] * operands, name=f"{node.name}/apart")
    build.append(replace(node, inputs=(fence, *node.inputs[1:])))


def fence_around(build: Builder, node: Node) -> None:
    fence_before(build, node)
    fence_after(build, build.nodes.pop())


def _would_fuse(plan: Plan, node: Node) -> bool:
    """A runtime fuses whatever it has a kernel for between a DQ and a Q."""
    kernel = None if plan.is_quantized(node) or node.op in MOVES else plan.kernel(node)
    if kernel is None or not kernel.output_pair or kernel.form not in (INTEGER, GATED_KERNEL):
        return False
    return is_between_our_pairs(plan, node, node)


def is_between_our_pairs(plan: Plan, first: Node, last: Node) -> bool:
    """Tell whether a run of nodes has pairs on all sides, and did not come so."""
    before = plan.pairs_before(first)
    after = plan.pairs_after(last) if before else []
    return bool(after) and not all(pair.owner == IMPORTER for pair in before + after)
