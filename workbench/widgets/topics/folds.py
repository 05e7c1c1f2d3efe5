"""The boxes into which a drawing folds: like blocks, what they share, and rows of ports.

A fold is a scope of the drawing, as a subgraph is, with a title and with no node that owns it.
"""

from collections import defaultdict
from itertools import permutations
from os.path import commonprefix

from workbench.widgets.topics.blocks import Vertex, stacks
from workbench.widgets.topics.topic import Json

#: This many inputs or outputs with the same neighbours are drawn as one.
_MANY_PORTS = 8


def with_folds(drawing: Json) -> Json:
    """Return the drawing with a scope for each fold. Without like blocks, it has none."""
    nodes = {node["name"]: node for node in drawing["nodes"]}
    folds: list[Json] = []
    homes: dict[str, str] = {}

    def add(title: str, members: list[str], named: str, block: bool = False) -> None:
        # Named for a member that passes leave in place, so that it stays open from step to step.
        path = f"\nfold\n{named}"
        parent = nodes[members[0]]["scope"]
        folds.append(
            {"path": path, "owner": path, "parent": parent, "title": title, "block": block}
        )
        homes.update(dict.fromkeys(members, path))

    for scope, graph in _graphs(nodes, drawing).items():
        for index, (blocks, shared) in enumerate(stacks(graph)):
            layers = [[name for name in block if graph[name].layer] for block in blocks]
            for title, block, own in zip(_titles(layers), blocks, layers, strict=True):
                add(title, block, own[0], block=True)
            shared = [name for name in shared if "port" not in nodes[name]]
            if sum(not graph[name].shape for name in shared) > 1:
                add("Shared", shared, f"{scope}\n{index}")
    if not folds:
        return drawing

    blocks_only = {fold["path"] for fold in folds if fold["block"]}
    rows = defaultdict(list)
    for port, neighbours in _ports(nodes, drawing["edges"]).items():
        node, around = nodes[port], frozenset(homes.get(name, name) for name in neighbours)
        inner = all(nodes[name]["scope"] != node["scope"] for name in neighbours)
        if inner and len(around) == 1 and around <= blocks_only:
            (homes[port],) = around
        elif port not in homes:
            rows[_op(node), node["scope"], around].append(port)
    for (direction, *_), ports in rows.items():
        if len(ports) >= _MANY_PORTS:
            add(f"{len(ports)} {direction}s", ports, ports[0])

    def moved(item: Json, name: str, field: str) -> Json:
        return item | {field: homes[name]} if name in homes else item

    return drawing | {
        "nodes": [moved(node, name, "scope") for name, node in nodes.items()],
        "scopes": [moved(scope, scope["owner"], "parent") for scope in drawing["scopes"]] + folds,
    }


def blocks_of(drawing: Json) -> tuple[list[str], dict[str, int]]:
    """Return the titles of a folded drawing's blocks, and the number of each node's block."""
    scopes = {scope["path"]: scope for scope in drawing["scopes"]}
    blocks = {path: scope for path, scope in scopes.items() if scope.get("block")}
    numbers, homes = {path: number for number, path in enumerate(blocks)}, {}
    for node in drawing["nodes"]:
        path = node["scope"]
        while path and path not in blocks:
            path = scopes[path]["parent"]
        if path:
            homes[node["name"]] = numbers[path]
    return [f"{b['parent']} {b['title']}".strip() for b in blocks.values()], homes


def _op(node: Json) -> str:
    return str((node["after"] or node["before"])["op"])


def _graphs(nodes: dict[str, Json], drawing: Json) -> dict[str, dict[str, Vertex]]:
    """Return each scope's own graph, in which a node reads all that its subgraphs read."""
    owners = {scope["path"]: scope["owner"] for scope in drawing["scopes"]}
    sources = defaultdict(list)
    for edge in drawing["edges"]:
        home, reader = nodes[edge["from"]]["scope"], edge["to"]
        while (scope := nodes[reader]["scope"]) and scope != home:
            reader = owners[scope]
        if scope == home:
            sources[reader].append(edge["from"])
    graphs = defaultdict[str, dict[str, Vertex]](dict)
    for name, node in nodes.items():
        shape = node.get("shape", False)
        layer = _op(node) if node.get("layer") and not shape else ""
        graphs[node["scope"]][name] = Vertex(layer, shape, sources[name])
    return graphs


def _ports(nodes: dict[str, Json], edges: list[Json]) -> dict[str, list[str]]:
    """Return each input's readers and each output's source, but none that works out shapes."""
    found: dict[str, list[str]] = {name: [] for name, node in nodes.items() if "port" in node}
    for edge in edges:
        for port, other in permutations((edge["from"], edge["to"])):
            if port in found and not nodes[other].get("shape"):
                found[port].append(other)
    return found


def _titles(blocks: list[list[str]]) -> list[str]:
    """Call blocks what their layers' names begin with, as `layers.3`, if that tells them apart."""
    stems = map(commonprefix, blocks)
    paths = [stem.split("/")[:-1] or [stem.rpartition(".")[0]] for stem in stems]
    for depth in range(1, max(map(len, paths)) + 1):
        titles = ["/".join(path[-depth:]) for path in paths]
        if all(titles) and len(set(titles)) == len(titles):
            return titles
    return [f"Block {index}" for index in range(len(blocks))]
