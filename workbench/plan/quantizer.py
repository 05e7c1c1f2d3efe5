"""One Q/DQ pair, as a decision."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from workbench.errors import unknown
from workbench.formats.format import Format
from workbench.formats.grid import Grid
from workbench.graph.graph import Edge, Graph
from workbench.graph.layer import Layer
from workbench.plan.adjustment import PerChannel

Method = Literal["headroom", "minmax", "average", "percentile", "entropy", "mse"]
Kind = Literal["activation", "weight", "constant"]

#: The owner of the quantizers that came with the model.
IMPORTER = "import_qdq"


class RangeRule(NamedTuple):
    """How an activation's range is chosen from its statistics."""

    method: Method = "minmax"
    percentile: float = 99.999


@dataclass(frozen=True)
class Quantizer:
    """One Q/DQ pair on one edge.

    A `constant`, such as an operand of Add, is no `weight`: it takes the format of the activations
    that it meets.
    """

    tensor: str
    kind: Kind
    #: The pass that put it there.
    owner: str
    #: Quantizers of one group share a scale, which covers all their ranges.
    group: str
    #: That of its grid, if it is pinned.
    format: Format
    rule: RangeRule = field(default_factory=RangeRule)
    #: It quantizes the tensor divided by this.
    factor: PerChannel | None = None
    #: The numbers of an imported quantizer, which no pass may change.
    grid: Grid | None = None
    #: The nodes whose kernels need it.
    serves: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if isinstance(self.grid, Grid):
            object.__setattr__(self, "format", self.grid.format)

    def updated(self, **fields: Any) -> Self:
        """Return it with these fields set. Any that it lacks, as `bits`, are its format's."""
        own = {name: fields.pop(name) for name in vars(self).keys() & fields}
        if fields:
            format = own.get("format", self.format)
            known = format.__dataclass_fields__
            for name in fields.keys() - known:
                raise unknown("field", name, [*known, *vars(self)])
            same = all(getattr(format, name) == value for name, value in fields.items())
            own["format"] = format if same else replace(format, **fields)
        return replace(self, **own)

    @property
    def bits(self) -> int:
        return self.format.bits

    @property
    def axis(self) -> int | None:
        return self.format.axis

    @property
    def pinned(self) -> bool:
        return self.grid is not None


def kind_of(graph: Graph, edge: Edge) -> Kind:
    """Return the kind of quantizer that belongs on an edge."""
    if edge.tensor not in graph.constants:
        return "activation"
    layer = Layer.of(graph, graph.by_name.get(edge.reader))
    return "weight" if layer and edge == layer.weight_edge else "constant"
