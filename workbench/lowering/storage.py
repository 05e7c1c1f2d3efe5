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
from workbench.graph.derivation import Derivation, Origin, stored_arrays, weight_of
from workbench.graph.graph import SMALL, Array, Graph, Node, stored_bytes
from workbench.lowering.builder import QdqBuilder
from workbench.lowering.lowered import Lowered


class Version(NamedTuple):
    """What a constant of a lowered graph is of one of the float graph."""

    #: That of `Numbers`, which is the constant's name if no pass has changed the values.
    identity: Hashable
    origin: Origin
    #: The grid on which it holds the nearest codes, or None if it is float.
    grid: Grid | None = None


def stored_once(lowered: Lowered, source: Graph, made: Mapping[str, Version]) -> Lowered:
    """Return the lowering of `source`, for which these versions were made, without the excess."""
    graph = lowered.graph
    plain = {t: Version(t, source.origin(t)) for t in graph.constants if t in source.constants}
    versions = {
        name: version
        for name, version in {**plain, **made}.items()
        if name in graph.constants and graph.constants[name].size > SMALL
    }
    floats = {version.identity: name for name, version in versions.items() if not version.grid}
    rounded = [name for name, each in versions.items() if each.grid and each.identity in floats]
    derived = _better_derived(graph, {k: v for k, v in versions.items() if k not in rounded})
    if not derived and not rounded:
        return lowered

    build = _Deriving(graph, [*derived, *rounded])
    for name in derived:
        build.derive(name, versions[name].origin, versions[name].grid)
    for name in rounded:
        build.derive(name, floats[versions[name].identity], versions[name].grid)
    build.nodes += graph.nodes
    return replace(
        lowered, graph=build.finish().pruned(), origins={**build.origins, **lowered.origins}
    )


def _better_derived(graph: Graph, versions: Mapping[str, Version]) -> list[str]:
    """Return the versions of each weight that take more room than all that they come from."""
    families, found = defaultdict[int, list[str]](list), []
    for name, version in versions.items():
        families[id(weight_of(version.origin))].append(name)
    for names in families.values():
        arrays = (array for name in names for array in stored_arrays(versions[name].origin))
        stored = {id(array): stored_bytes(array) for array in arrays}
        if sum(stored_bytes(graph.constants[name]) for name in names) > sum(stored.values()):
            found += [name for name in names if graph.constants[name] is not versions[name].origin]
    return found


class _Deriving(QdqBuilder):
    """Puts nodes in the place of constants, ahead of all others."""

    def __init__(self, graph: Graph, names: list[str]) -> None:
        super().__init__(graph)
        for name in names:
            del self.constants[name]
        self._values: dict[int, str] = {}

    def derive(self, name: str, origin: Origin | str, grid: Grid | None) -> None:
        value = origin if isinstance(origin, str) else self._value(origin, name)
        self.rename(self.quantize(value, grid, name) if grid else value, name)

    def _value(self, origin: Origin | None, label: str) -> str:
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
