"""Which layers to return to float: the sets that remove the most noise for their time.

Give noise a price in milliseconds. A layer then costs its float time or else its integer time and
its noise, and a tensor costs a conversion if it runs between the two kinds. The cheapest choice is
a minimum cut, and as the price rises, the set of float layers only grows.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import networkx as nx

Layers = frozenset[str]

_FLOAT, _INTEGER = ("float",), ("integer",)
#: Flows are exact only in integers, so costs are counted in these parts of a millisecond.
_PARTS = 10**9


@dataclass(frozen=True)
class Frontier:
    """A model of the time and the noise of every choice of float layers."""

    #: For each layer: the noise that it adds in integers, and how much longer it takes in float.
    noise: Mapping[str, float]
    extra_ms: Mapping[str, float]
    #: What it takes to convert the tensors between two layers, if only one of them is float.
    conversion_ms: Mapping[tuple[str, str], float]

    @property
    def everything(self) -> Layers:
        return frozenset(self.noise)

    @property
    def fastest(self) -> Layers:
        """The layers that are better float even if noise costs nothing."""
        return self._cheapest(0, frozenset(), self.everything)

    def ms(self, layers: Layers) -> float:
        """Return the time that keeping these layers float adds."""
        cut = (ms for (a, b), ms in self.conversion_ms.items() if (a in layers) != (b in layers))
        return sum(self.extra_ms[name] for name in layers) + sum(cut)

    def between(self, fewer: Layers, more: Layers) -> Layers | None:
        """Return a set between two others that is a better bargain than either, if there is one."""
        removed = sum(self.noise[name] for name in more - fewer)
        price = max(self.ms(more) - self.ms(fewer), 0) / (removed or 1)
        found = self._cheapest(price, fewer, more)
        return None if found in (fewer, more) else found

    def _cheapest(self, price: float, fewer: Layers, more: Layers) -> Layers:
        network = nx.DiGraph()
        network.add_nodes_from([_FLOAT, _INTEGER])

        def place(name: str) -> object:
            return _FLOAT if name in fewer else name if name in more else _INTEGER

        def charge(in_float: object, in_integers: object, ms: float) -> None:
            earlier = network.get_edge_data(in_float, in_integers, {"capacity": 0})["capacity"]
            network.add_edge(in_float, in_integers, capacity=earlier + round(ms * _PARTS))

        for name in sorted(more - fewer):
            saved = price * self.noise[name] - self.extra_ms[name]
            charge(_FLOAT, name, max(saved, 0))
            charge(name, _INTEGER, max(-saved, 0))
        for (a, b), ms in self.conversion_ms.items():
            charge(place(a), place(b), ms)
            charge(place(b), place(a), ms)
        _, (in_float, _) = nx.minimum_cut(network, _FLOAT, _INTEGER)
        return fewer.union(in_float - {_FLOAT})
