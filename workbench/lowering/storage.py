"""Storing each weight once, in no more bytes than the user's file does.

Readers may need several versions of a weight: codes and floats, a table and its transpose, or
float32 for what came in float16. Where those would take more room than one of them, or than the
stored weight, nodes make them from that. A runtime folds such nodes when it opens the model.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.derivation import Derivation
from workbench.graph.graph import SMALL, Array, Graph, Node
from workbench.lowering.builder import QdqBuilder
from workbench.lowering.lowered import Lowered


class Version(NamedTuple):
    """What a constant of a lowered graph is of one of the float graph."""

    tensor: str
    #: That of `Numbers`, which is `tensor` if no pass has changed the values.
    identity: Hashable
    #: The grid on which it holds the nearest codes, or None if it is float.
    grid: Grid | None = None


def stored_once(lowered: Lowered, source: Graph, made: Mapping[str, Version]) -> Lowered:
    """Return the lowering of `source`, for which these versions were made, without the excess."""
    graph = lowered.graph
    versions = {
        name: version
        for name, values in graph.constants.items()
        if values.size > SMALL
        and (version := Version(name, name) if name in source.constants else made.get(name))
    }
    floats = {version.identity: name for name, version in versions.items() if not version.grid}
    derived = _smaller_sources(graph, source, versions, floats)
    rounded = [name for name, v in versions.items() if v.grid and v.identity in floats]
    if not derived and not rounded:
        return lowered

    build = _Deriving(graph, [*derived, *rounded])
    for name, origin in derived.items():
        build.derive(name, origin, versions[name].grid)
    for name in rounded:
        build.derive(name, floats[versions[name].identity], versions[name].grid)
    build.nodes += graph.nodes
    return replace(
        lowered, graph=build.finish().pruned(), origins={**build.origins, **lowered.origins}
    )


def _smaller_sources(
    graph: Graph, source: Graph, versions: Mapping[str, Version], floats: Mapping[Hashable, str]
) -> dict[str, Derivation | Array]:
    """Return the versions that are better made from something else than stored, and from what."""
    found: dict[str, Derivation | Array] = {}
    families = defaultdict[int, list[str]](list)
    for name, (tensor, identity, grid) in versions.items():
        derivation = source.derivations.get(tensor)
        if identity == tensor and not (grid and identity in floats):
            families[id(source.stored(tensor))].append(name)
        elif not grid and derivation and (half := derivation.revised(graph.constants[name])):
            found[name] = half
    for names in families.values():
        stored = source.stored(versions[names[0]].tensor)
        if sum(graph.constants[name].nbytes for name in names) > stored.nbytes:
            tensors = {name: versions[name].tensor for name in names}
            found |= {
                name: source.derivations.get(tensor, stored)
                for name, tensor in tensors.items()
                if graph.constants[name] is not stored
            }
    return found


class _Deriving(QdqBuilder):
    """Puts nodes in the place of constants, ahead of all others."""

    def __init__(self, graph: Graph, names: list[str]) -> None:
        super().__init__(graph)
        for name in names:
            del self.constants[name]
        self._values: dict[int, str] = {}

    def derive(self, name: str, origin: Derivation | Array | str, grid: Grid | None) -> None:
        value = origin if isinstance(origin, str) else self._value(origin, name)
        self.rename(self.quantize(value, grid, name) if grid else value, name)

    def _value(self, origin: Derivation | Array | None, label: str) -> str:
        if origin is None:
            return ""
        if id(origin) not in self._values:
            self._values[id(origin)] = (
                self._node(origin, label)
                if isinstance(origin, Derivation)
                else self._array(origin, label)
            )
        return self._values[id(origin)]

    def _node(self, derivation: Derivation, label: str) -> str:
        inputs = tuple(self._value(operand, label) for operand in derivation.operands)
        name = self.names.fresh(f"{label}/{derivation.op}")
        self.append(Node(name, derivation.op, inputs, (name,), "", derivation.attributes))
        return name

    def _array(self, values: Array, label: str) -> str:
        """Use a constant that has these values, such as the codes that an imported weight had."""
        equal = (
            name
            for name, other in self.constants.items()
            if other.size > SMALL and other.dtype == values.dtype and np.array_equal(other, values)
        )
        return next(equal, None) or self.constant(values, f"{label}/stored")
