"""Regions of a graph in which each channel can be divided by a factor without changing the result.

A region starts at *sources*, runs through nodes that commute with a positive factor for each
channel, and ends at *sinks*. A layer absorbs the factor at either end for free. At any other end
in float, lowering adds a Mul. Layers that share a weight must absorb the same factors, which ties
their regions into one of several *parts*.
"""

from dataclasses import dataclass, field

from workbench.graph.graph import Array, Edge, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import GATED
from workbench.plan.adjustment import PerChannel
from workbench.plan.draft import Draft


@dataclass
class Region:
    """Tensors that must be rescaled together."""

    #: For each tensor, which of the region's factors each of its channels takes.
    channels: dict[str, Array] = field(default_factory=dict)
    #: For each tensor, its channel axis, and the first tensor of its part.
    axes: dict[str, int] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)
    #: The nodes that carry the factor, with the inputs on which it arrives.
    carriers: dict[Node, tuple[int, ...]] = field(default_factory=dict)
    sources: list[Layer] = field(default_factory=list)
    sinks: list[Layer] = field(default_factory=list)
    #: The ends that need a Mul: float tensors that come in, and edges that go out.
    entries: list[str] = field(default_factory=list)
    exits: list[Edge] = field(default_factory=list)
    #: The tensors that are rounded, or that multiply a weight that is.
    quantized: list[str] = field(default_factory=list)
    #: Why it cannot be rescaled, if it cannot.
    obstacle: str = ""

    @property
    def size(self) -> int:
        """The number of factors."""
        return 1 + max(int(channels.max()) for channels in self.channels.values())

    @property
    def needs_mul(self) -> bool:
        return bool(self.entries or self.exits)

    @property
    def gated(self) -> bool:
        return any(node.op in GATED for node in self.carriers)

    def rescale(self, plan: Draft, factors: Array) -> None:
        """Divide every tensor by its channels' factors."""
        of = {t: PerChannel(factors[each], self.axes[t]) for t, each in self.channels.items()}
        for tensor in self.quantized:
            plan.update(tensor, factor=of[tensor])
        for layer in self.sources:
            plan.adjust(layer.node, output_factor=of[layer.node.output])
        for sink in self.sinks:
            for layer in sink.sharers:  # one whose input is outside gets a Mul
                plan.adjust(layer.node, input_factors=((0, of[sink.data_edge.tensor]),))
        for node, indices in self.carriers.items():
            given = tuple((index, of[node.inputs[index]]) for index in indices)
            plan.adjust(node, input_factors=given, output_factor=of[node.output])
