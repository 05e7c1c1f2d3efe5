"""Two plans as one drawing: every node and edge of either, with its state before and after.

Constants are folded into their readers and quantizers become badges on edges, so plans of the same
float graph differ only in their labels.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from workbench.graph.graph import Edge, Node
from workbench.graph.operators import SHAPE_READERS, WEIGHTED
from workbench.graph.weights import weights_of
from workbench.plan.plan import Change, Plan
from workbench.plan.quantizer import Quantizer

Json = dict[str, Any]


def graph_diff(before: Plan, after: Plan, changes: Iterable[Change]) -> Json:
    """Return the drawing. `changes` give the reasons, and mark what the tables do not show."""
    old, new = _Drawing(before), _Drawing(after)
    notes = defaultdict(list)
    for change in changes:
        notes[change.node].append(change)

    def node(name: str) -> Json:
        was, now = old.nodes.get(name), new.nodes.get(name)
        actions = {change.action for change in notes[name]}
        differs = (
            was != now or actions - {"declined"} or old.tables.get(name) != new.tables.get(name)
        )
        change = "added" if not was else "removed" if not now else "changed" if differs else None
        return {
            "name": name,
            **(new if now else old).places[name],
            "before": was,
            "after": now,
            "change": change,
            "declined": "declined" in actions,
            "reasons": [f"{change.action}: {change.reason}" for change in notes[name]],
        }

    def edge(ends: tuple[str, str]) -> Json:
        was, now = old.edges.get(ends), new.edges.get(ends)
        return {
            "from": ends[0],
            "to": ends[1],
            "tensor": (new if now else old).tensors[ends],
            "before": was,
            "after": now,
            "changed": was != now if was and now else bool((now or was or {})["badges"]),
        }

    scopes = {**before.graph.scopes, **after.graph.scopes}
    return {
        "nodes": [node(name) for name in _merged(list(old.nodes), list(new.nodes))],
        "edges": [edge(ends) for ends in old.edges | new.edges],
        "scopes": [
            {"path": path, "owner": scope.owner, "parent": scope.parent}
            for path, scope in scopes.items()
            if path
        ],
    }


def port_name(direction: str, tensor: str) -> str:
    """Return the name under which an input or output is drawn, which no node has."""
    return f"\n{direction}\n{tensor}"


class _Drawing:
    """One plan's nodes and edges, each with what is to be compared."""

    def __init__(self, plan: Plan) -> None:
        self.nodes: dict[str, Json] = {}
        self.places: dict[str, Json] = {}
        self.tables: dict[str, object] = {}
        self.edges: dict[tuple[str, str], Json] = {}
        self.tensors: dict[tuple[str, str], str] = {}
        self._plan, graph = plan, plan.graph
        self._shapes: set[str] = set()
        self._sources = {t: node.name for node in graph.nodes for t in node.outputs if t}
        for path, scope in graph.scopes.items():
            for tensor in scope.inputs:
                if graph.edges(tensor):
                    self._sources[tensor] = self._add_port("input", tensor, path)
        for node in graph.nodes:
            self._add_node(node)
        for index, tensor in enumerate(graph.outputs):
            self._connect(Edge(tensor, "", index), self._add_port("output", tensor, ""))

    def _add_port(self, direction: str, tensor: str, scope: str) -> str:
        name = port_name(direction, tensor)
        self.places[name] = {"scope": scope, "port": tensor}
        self.nodes[name] = {"op": direction}
        return name

    def _add_node(self, node: Node) -> None:
        plan, graph = self._plan, self._plan.graph
        edges = [node.edge(index) for index in range(len(node.inputs))]
        stored = [q for e in edges if e.tensor in graph.constants and (q := plan.quantizer(e))]
        constants = [tensor for tensor in node.inputs if tensor in graph.constants]
        weighted = bool(weights_of(graph, node))
        self.places[node.name] = {
            "scope": node.scope,
            "layer": node.op in WEIGHTED or weighted,
            "weighted": weighted,
            "shape": self._works_on_shapes(node),
            "tensors": [*filter(None, node.outputs), *constants],
        }
        self.nodes[node.name] = {
            "op": node.op.rpartition("::")[2],
            "integer": plan.is_integer(node),
            "weight": _weight_label(plan.format_of(node), stored[0]) if stored else None,
        }
        self.tables[node.name] = plan.forms.get(node.name), plan.adjustment(node), constants
        for edge in edges:
            self._connect(edge, node.name)
        for path in graph.subgraphs.get(node.name, ()):
            for index, tensor in enumerate(graph.scopes[path].outputs):
                self._connect(Edge(tensor, path, index), node.name)

    def _works_on_shapes(self, node: Node) -> bool:
        graph = self._plan.graph
        variable = {tensor for tensor in node.inputs if tensor and tensor not in graph.constants}
        derived = bool(variable) and variable <= self._shapes and node.name not in graph.subgraphs
        if found := node.op in SHAPE_READERS or (derived and node.op not in WEIGHTED):
            self._shapes.update(node.outputs)
        return found

    def _connect(self, edge: Edge, reader: str) -> None:
        if edge.tensor not in self._sources:
            return
        ends = self._sources[edge.tensor], reader
        if not self.edges.get(ends, {}).get("badges"):
            pairs = self._plan.quantizers.get(edge, ())
            badges = [_badge(pair) for pair in pairs]
            if grid := self._plan.token_grid(edge):
                badges.append({"type": grid.format.name, "detail": "a step for each token"})
            self.edges[ends] = {"badges": badges}
            self.tensors[ends] = edge.tensor


def _weight_label(name: str | None, quantizer: Quantizer) -> str:
    """Return a node's format or its constant's type, and what shares a step if there is room."""
    format = quantizer.format
    if name == "w8a8-token":
        return name
    return (name or format.name) + ("" if format.axis is None else f"/{format.block or 'ch'}")


def _badge(quantizer: Quantizer) -> Json:
    method, percentile = quantizer.rule
    facts = [f"range by {method}" + (f" {percentile}" if method == "percentile" else "")]
    if quantizer.pinned:
        facts = ["pinned"]
    if quantizer.group != quantizer.tensor:
        facts.append(f"shares the scale of {quantizer.group}")
    if quantizer.factor:
        facts.append("channels rescaled")
    return {"type": quantizer.format.name, "detail": ", ".join(facts)}


def _merged(old: list[str], new: list[str]) -> list[str]:
    """Return the names of both lists, each new one after the name that it follows in `new`."""
    known, followers, last = set(old), defaultdict(list), None
    for name in new:
        if name in known:
            last = name
        else:
            followers[last].append(name)
    return followers[None] + [name for kept in old for name in (kept, *followers[kept])]
