"""A plan, written out as a graph that runs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from workbench.graph.builder import Edit, edited
from workbench.graph.graph import Array, Graph
from workbench.io.downgrade import downgrade


class Counterpart(NamedTuple):
    """The tensor of a lowered graph that has `gain × x / factor + offset` for a float tensor."""

    tensor: str
    #: That of its quantizer. The others are a matter of lowering, and leave its codes as they are.
    factor: Array | None
    gain: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Lowered:
    """A runnable graph, and how it relates to the float one, whose nodes keep their names."""

    graph: Graph
    #: For each node, the name of the float node that it was made for.
    origins: Mapping[str, str]
    #: For each activation with a pair, its dequantized values, and for a layer's float input, that.
    counterparts: Mapping[str, Counterpart]

    def edited(self, edits: Mapping[str, Edit]) -> Self:
        """Return it with the nodes of these names replaced."""
        if not edits:
            return self
        build = edited(self.graph, edits)
        origins = {name: self.origins[origin] for name, origin in build.origins.items()}
        return replace(self, graph=build.finish().pruned(), origins=origins)

    def in_own_opset(self, expand: bool = True) -> Self:
        """Return it as its file is written."""
        graph, edits = downgrade(self.graph, expand)
        return replace(self, graph=graph).edited(edits)

    def bypassed(self, equal: Mapping[str, str]) -> Self:
        """Return it with the readers of some tensors taking others, which have the same values."""
        if not equal:
            return self
        nodes = (node for node in self.graph.nodes if node.output not in equal)
        graph = replace(self.graph, nodes=tuple(nodes)).renamed(equal).pruned()
        counterparts = {
            tensor: twin._replace(tensor=equal.get(twin.tensor, twin.tensor))
            for tensor, twin in self.counterparts.items()
        }
        return replace(self, graph=graph, counterparts=counterparts)
