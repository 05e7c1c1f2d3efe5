"""The like blocks of a graph, found from its structure alone.

The longest path is cut wherever no edge passes it by, which in a transformer is after each residual
Add. Parts with the same layers that follow each other again and again are the blocks.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

#: Blocks are worth folding if there are this many, of this many nodes each, and this many in all.
_LEAST_BLOCKS, _LEAST_EACH, _LEAST_IN_ALL = 3, 8, 100
#: The most parts with layers that one block has.
_LONGEST_PERIOD = 12
#: The part of a node that several parts read, and that is not computed from the path.
_SHARED = -1


class Vertex(NamedTuple):
    #: Its operator if it is a layer, or else "".
    layer: str
    #: Whether it only works out shapes.
    shape: bool
    sources: Sequence[str]


class Stack(NamedTuple):
    """The nodes of each block, and those that work out what several parts read, such as a mask."""

    blocks: list[list[str]]
    shared: list[str]


def stacks(graph: Mapping[str, Vertex]) -> Iterator[Stack]:
    """Yield the blocks along a sorted graph's longest path, then along the longest that is left."""
    while graph:
        parts, shared = _parts(graph)
        blocks = [block for run in _runs(graph, parts) for block in run]
        if not blocks:
            return
        yield Stack(blocks, shared)
        taken = {*shared, *(name for block in blocks for name in block)}
        graph = {name: vertex for name, vertex in graph.items() if name not in taken}


def _parts(graph: Mapping[str, Vertex]) -> tuple[list[list[str]], list[str]]:
    """Return the nodes between each two cuts, and the shared ones."""
    path, readers = _longest_path(graph), defaultdict(list)
    # The path's nodes have even places. Any other comes just after the last that it depends on.
    places: dict[str, int] = {}
    for name, vertex in graph.items():
        for source in vertex.sources:
            readers[source].append(name)
        if name in path:
            places[name] = 2 * path[name]
        elif not vertex.shape and (known := [places[s] for s in vertex.sources if s in places]):
            places[name] = max(known) | 1
    passed: set[int] = set()
    for name, place in places.items():
        reach = max((places.get(reader, 0) for reader in readers[name]), default=0)
        if reach - place < len(path):  # what is read over half the path away prevents no cut
            passed.update(range(place + 1, reach))
    cuts = (place % 2 == 0 and place not in passed for place in range(2 * len(path)))
    part_at = list(accumulate(cuts, initial=0))

    part_of: dict[str, int] = {}
    for name in reversed(list(graph)):
        if name in places:
            part_of[name] = part_at[places[name]]
            continue
        counted = (r for r in readers[name] if graph[name].shape or not graph[r].shape)
        if found := {part_of[reader] for reader in counted if reader in part_of}:
            part_of[name] = found.pop() if len(found) == 1 else _SHARED
    members = defaultdict(list)
    for name, vertex in graph.items():
        if name not in part_of and (known := [part_of[s] for s in vertex.sources if s in part_of]):
            part_of[name] = max(known)  # nothing here reads it
        members[part_of.get(name)].append(name)
    return [members[part] for part in range(part_at[-1] + 1)], members[_SHARED]


def _longest_path(graph: Mapping[str, Vertex]) -> dict[str, int]:
    """Number the nodes of the path with the most layers, and of those the most nodes."""
    lengths: dict[str, int] = {}
    previous: dict[str, str | None] = {}
    for name, vertex in graph.items():
        if not vertex.shape:
            best = max(
                (s for s in vertex.sources if s in lengths), key=lengths.__getitem__, default=None
            )
            previous[name] = best
            lengths[name] = (lengths[best] if best else 0) + (len(graph) if vertex.layer else 1)
    path, last = [], max(lengths, key=lengths.__getitem__, default=None)
    while last:
        path.append(last)
        last = previous[last]
    return {name: index for index, name in enumerate(reversed(path))}


def _runs(graph: Mapping[str, Vertex], parts: list[list[str]]) -> Iterator[list[list[str]]]:
    """Yield each run of like blocks. A block starts with a part that has layers."""
    layers = [sorted(filter(None, (graph[name].layer for name in part))) for part in parts]
    starts = [index for index, found in enumerate(layers) if found]
    kinds, first = [layers[start] for start in starts], 0
    while first < len(kinds):
        period, count = _repeats(kinds[first:])
        if count < _LEAST_BLOCKS:
            first += 1
            continue
        after = first + period * count
        bounds = starts[first:after:period]
        # The last block ends as the one before it does, and not with all that follows it.
        tail = bounds[-1] - starts[after - period - 1]
        bounds.append(min([starts[after - 1] + tail, *starts[after : after + 1]]))
        run = [[name for part in parts[a:b] for name in part] for a, b in pairwise(bounds)]
        sizes = [sum(not graph[name].shape for name in block) for block in run]
        if min(sizes) >= _LEAST_EACH and sum(sizes) >= _LEAST_IN_ALL:
            yield run
        first = after


def _repeats(kinds: list[list[str]]) -> tuple[int, int]:
    """Return the shortest beginning that covers the most by its repeats, and how often it comes."""
    best = 1, 1
    for period in range(1, min(_LONGEST_PERIOD, len(kinds) // _LEAST_BLOCKS) + 1):
        count = 1
        while kinds[period * count : period * (count + 1)] == kinds[:period]:
            count += 1
        if count >= _LEAST_BLOCKS and period * count > best[0] * best[1]:
            best = period, count
    return best
