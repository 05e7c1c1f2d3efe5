"""Finding the nodes that a recipe names. Users know the names in their own file."""

from fnmatch import fnmatchcase

from workbench.errors import unknown
from workbench.graph.graph import Graph, Node
from workbench.plan.draft import Draft


def named(plan: Draft, name: str, by: str) -> tuple[Node, str] | None:
    """Return the node that does the work of the one of this name, and a reason that says so."""
    graph = plan.graph
    if name in graph.by_name:
        return graph.by_name[name], "the recipe names it"
    if name not in graph.node_heirs:
        raise unknown(f"node, for {by},", name, [*graph.node_heirs, *graph.by_name])
    if heir := graph.by_name.get(graph.node_heirs[name]):
        return heir, f"the recipe names {name}, which is now part of it"
    plan.decline(name, "the prepare passes have removed it")
    return None


def matching(graph: Graph, pattern: str) -> list[Node]:
    """Return the nodes whose names match or, if none do, the heirs of those that did."""
    own = [node for node in graph.nodes if fnmatchcase(node.name, pattern)]
    folded = (heir for name, heir in graph.node_heirs.items() if fnmatchcase(name, pattern))
    return own or [graph.by_name[heir] for heir in folded if heir in graph.by_name]
