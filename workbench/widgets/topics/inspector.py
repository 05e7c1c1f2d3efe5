"""What the inspector says of one node, and of one of its tensors."""

from collections.abc import Iterator
from typing import get_args

from workbench.algorithms.reformat import refusal
from workbench.formats.grid import Grid
from workbench.formats.names import STATIC
from workbench.graph.graph import Edge, Node
from workbench.graph.operators import WEIGHTED
from workbench.graph.patterns import results
from workbench.plan.quantizer import Method
from workbench.result import Result
from workbench.widgets.history import Subject
from workbench.widgets.topics.graph_diff import port_name
from workbench.widgets.topics.scales import channel_columns
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.worker import Urgency


@topic(Urgency.DRAW)
def node(subject: Subject, name: str | None) -> Json:
    """Describe a node, or a drawn input or output. Without a name, the first layer."""
    result, recipe = subject.result, subject.recipe
    graph = result.plan.graph
    name = name or next((n.name for n in graph.nodes if n.op in WEIGHTED), graph.nodes[0].name)
    described: Json = {
        "name": name,
        "title": name,
        "quantizers": [],
        "methods": get_args(Method),
        "decisions": [
            {"step": step.name, "action": change.action, "reason": change.reason}
            for step in result.steps.values()
            for change in step.record.changes
            if change.node == name
        ],
    }
    if found := graph.by_name.get(name):
        return described | {
            "op": found.op,
            "form": form.title if (form := result.plan.forms.get(name)) else "float",
            "integer": result.plan.is_integer(found),
            "quantized": result.plan.is_quantized(found),
            "keptFloat": recipe.is_enabled("keep_float")
            and recipe["keep_float"].keeps(graph, name),
            "quantizers": _quantizers(result, _edges(result, found)),
            "format": _format(result, found),
        }
    for scope in graph.scopes.values():
        for role, tensors in (("input", scope.inputs), ("output", scope.outputs)):
            for tensor in tensors:
                if name == port_name(role, tensor):
                    edges = ((role, edge) for edge in graph.edges(tensor))
                    return described | {
                        "title": tensor,
                        "op": role,
                        "quantizers": _quantizers(result, edges),
                    }
    return described | {"absent": "The finished model has no such node."}


@topic(Urgency.DRAW)
def values(subject: Subject, tensor: str) -> Json:
    result = subject.result
    bins, scales = result.distribution(tensor), result.scales
    own = scales[(scales["tensor"] == tensor) & (scales["kind"] != "token")]
    covered = (own["low"].iloc[0], own["high"].iloc[0]) if len(own) == 1 else None
    columns = {name: bins[name].to_numpy() for name in ("low", "high", "count")}
    return {
        "distribution": columns | {"range": covered, "matters": result.snapshot.matters(tensor)}
        if len(bins)
        else None,
        "channels": channel_columns(result.snapshot, tensor),
    }


def _format(result: Result, node: Node) -> Json | None:
    """Return a node's format, whether the recipe names it, and those that it could be given."""
    plan, statistics, recipe = result.plan, result.snapshot.statistics, result.recipe
    if (current := plan.format_of(node)) is None:
        return None
    possible = (name for name in plan.table.formats if statistics.available or name not in STATIC)
    choices = [name for name in possible if not refusal(plan, statistics, node, name)]
    pinned = plan.has_pinned_weight(node)
    return {
        "name": current,
        "own": recipe.is_enabled("formats") and node.name in dict(recipe["formats"].nodes),
        "choices": list(dict.fromkeys([current] if pinned else [*choices, current])),
    }


def _edges(result: Result, node: Node) -> Iterator[tuple[str, Edge]]:
    graph = result.plan.graph
    for index in range(len(node.inputs)):
        yield "input", node.edge(index)
    for tensor in (*node.outputs, *results(graph, node)):
        for edge in graph.edges(tensor):
            yield "output", edge


def _quantizers(result: Result, edges: Iterator[tuple[str, Edge]]) -> list[Json]:
    plan, numbers, found = result.plan, result.snapshot.numbers, {}
    ranges = result.recipe["activation_ranges"]
    exceptions = dict(ranges.methods) if result.recipe.is_enabled(ranges.name) else {}
    for role, edge in edges:
        if (pair := plan.quantizer(edge)) is None:
            if unit := plan.token_grid(edge):
                found[edge.tensor] = _of_tokens(edge, role, unit, result.snapshot.token_steps(edge))
            continue
        grid = numbers.grid(edge)
        found[edge.tensor] = {
            "tensor": edge.tensor,
            "role": role if pair.kind == "activation" else pair.kind,
            "type": pair.format.name,
            "bits": pair.bits,
            "channels": grid.step.size,
            "block": grid.format.block,
            "step": (grid.step.min(), grid.step.max()),
            "zeroPoint": float(grid.zero_point.flat[0]),
            "range": (grid.low.min(), grid.high.max()),
            "group": pair.group if pair.group != edge.tensor else None,
            "method": pair.rule.method if pair.kind == "activation" and not pair.pinned else None,
            "ownMethod": edge.tensor in exceptions,
        }
    return list(found.values())


def _of_tokens(edge: Edge, role: str, unit: Grid, seen: Grid | None) -> Json:
    """Its steps are found at run time, so all that can be shown is those of some samples."""
    return {
        "tensor": edge.tensor,
        "role": role,
        "type": unit.format.name,
        "perToken": True,
        "step": seen and (seen.step.min(), seen.step.max()),
    }
