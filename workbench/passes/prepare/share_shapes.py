from dataclasses import dataclass

from workbench.algorithms.sizes import sizes_in, varies
from workbench.passes.base import PreparePass
from workbench.plan.rewrite import Rewrite
from workbench.runtime.decoder import scopes_for_each_token


@dataclass(frozen=True)
class ShareShapes(PreparePass):
    """In a decoder, work out each size once, and not again in every block.

    An export reads shapes with dozens of tiny nodes in each block, which take a good part of a
    token's time. A size that is fixed becomes a constant, and equal sizes share one node. It trusts
    only the fixed sizes of the model's inputs, which a runtime checks, and no name of a dimension.
    """

    def apply(self, plan: Rewrite) -> None:
        graph, first = plan.graph, dict[object, str]()
        scopes = scopes_for_each_token(graph)
        for node, values in sizes_in(graph) if scopes else ():
            constant = graph.constants.keys() >= set(node.inputs)
            if constant or node.scope not in scopes or graph.is_output(node.output):
                continue
            key = node.scope, values.shape, values.tobytes()
            if not varies(values).any():
                plan.constants[node.output] = values
                plan.replace([node], [])
                plan.note(node, "folded", "it is the same for every feed")
            elif (earlier := first.setdefault(key, node.output)) != node.output:
                plan.alias(node.output, earlier)
                plan.replace([node], [])
                plan.note(node, "removed", f"{earlier} has the same sizes")
