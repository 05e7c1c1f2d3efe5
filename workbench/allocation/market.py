"""The cheapest formats for a given noise.

Give noise a price. A node then costs its time and its noise, with pairs or in the best format that
has none. A pair costs its noise if either of its nodes needs it, and a conversion if just one
computes on codes. The cheapest choice is a minimum cut, and a higher price gives less noise.
On an NPU, 16-bit pairs take the place of floats, and their noise counts as none.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx
from networkx.algorithms.flow import boykov_kolmogorov

from workbench.formats.names import FormatName

#: A format for each node. One without weights has `w8a8`, and `float` or `w8a16`.
Formats = Mapping[str, FormatName]
STATIC: FormatName = "w8a8"
WIDE: FormatName = "w8a16"

_CODES, _FLOATS = ("codes",), ("floats",)
#: Flows are exact only in integers, so costs are counted in these parts.
_PARTS = 10**12
_MOST_CUTS = 12
#: Costs within this ratio are the same.
_CLOSE = 1.003


class Offer(NamedTuple):
    """A node in one format. Its cost is a share of the float model's."""

    cost: float
    noise: float


class Link(NamedTuple):
    """A pair on one edge."""

    #: The nodes that it serves: one or two.
    serves: tuple[str, ...]
    noise: float
    #: The nodes that give and take its codes, or "", and the cost if only one of them does.
    ends: tuple[str, str]
    conversion: float


@dataclass(frozen=True)
class Market:
    """A model of the cost and the noise of every choice of formats."""

    offers: Mapping[str, Mapping[FormatName, Offer]]
    links: Sequence[Link]
    _cuts: dict[float, Formats] = field(default_factory=dict, init=False)

    def noise(self, formats: Formats) -> float:
        return sum(self.noise_by_node(formats).values())

    def noise_by_node(self, formats: Formats) -> dict[str, float]:
        noise = {node: self.offers[node][name].noise for node, name in formats.items()}
        for link in self.links:
            needing = [node for node in link.serves if formats[node] == STATIC]
            for node in needing:
                noise[node] += link.noise / len(needing)
        return noise

    def cost(self, formats: Formats) -> float:
        def converts(link: Link) -> bool:
            return len({formats.get(node) == STATIC for node in link.ends}) > 1

        own = sum(self.offers[node][name].cost for node, name in formats.items())
        return own + sum(link.conversion for link in self.links if converts(link))

    @property
    def exact(self) -> Formats:
        """The richest formats: float, where that is on offer."""
        return {n: "float" if "float" in own else WIDE for n, own in self.offers.items()}

    def within(self, noise: float) -> Formats:
        """Return the cheapest formats with at most this noise."""
        return self._around(lambda formats: self.noise(formats) <= noise)[1]

    def short_of(self, too_dear: Callable[[Formats], bool]) -> Formats:
        """Return the quietest formats that are not too dear, or else the cheapest."""
        return self._around(too_dear)[0]

    def _around(self, beyond: Callable[[Formats], bool]) -> tuple[Formats, Formats]:
        """Return the neighbours between which a test starts to hold, as the price rises."""
        cheap, quiet = self.at(0), self.exact
        if beyond(cheap):
            return cheap, cheap
        for _ in range(_MOST_CUTS):
            close = self.cost(quiet) < _CLOSE * self.cost(cheap)
            if close or (middle := self.between(cheap, quiet)) is None:
                break
            cheap, quiet = (cheap, middle) if beyond(middle) else (middle, quiet)
        return cheap, quiet

    def between(self, cheap: Formats, quiet: Formats) -> Formats | None:
        """Return formats between two others that are a better bargain than either, if any are."""
        removed = self.noise(cheap) - self.noise(quiet)
        if removed <= 0:
            return None
        price = max(self.cost(quiet) - self.cost(cheap), 0) / removed
        found = self.at(price, {n: name for n, name in cheap.items() if name == quiet[n]})
        return found if self.noise(quiet) < self.noise(found) < self.noise(cheap) else None

    def at(self, price: float, settled: Formats | None = None) -> Formats:
        """Return the formats whose cost and noise together are least, at a price of noise.

        What is `settled`, being the same at a lower price and a higher one, makes the cut smaller.
        """
        if price not in self._cuts:
            self._cuts[price] = self._cut(price, settled or {})
        return self._cuts[price]

    def _cut(self, price: float, settled: Formats) -> Formats:
        network, others = nx.DiGraph(), dict[str, FormatName]()
        sides: dict[object, object] = {
            node: _CODES if name == STATIC else _FLOATS for node, name in settled.items()
        }
        network.add_nodes_from([_CODES, _FLOATS])

        def charge(with_pairs: object, without: object, cost: float) -> None:
            ends = sides.get(with_pairs, with_pairs), sides.get(without, without)
            if cost > 0 and ends[0] not in (_FLOATS, ends[1]) and ends[1] != _CODES:
                earlier = network.get_edge_data(*ends, {"capacity": 0})["capacity"]
                network.add_edge(*ends, capacity=earlier + round(cost * _PARTS))

        for node, offers in self.offers.items():
            totals = {name: offer.cost + price * offer.noise for name, offer in offers.items()}
            others[node] = min((name for name in totals if name != STATIC), key=totals.__getitem__)
            if STATIC in totals:
                saved = totals[others[node]] - totals[STATIC]
                charge(_CODES, node, saved)
                charge(node, _FLOATS, -saved)
        for link in self.links:
            for node, unless in zip(link.serves, (_FLOATS, *link.serves), strict=False):
                charge(node, unless, price * link.noise)
            giver, taker = (node or _FLOATS for node in link.ends)
            charge(giver, taker, link.conversion)
            charge(taker, giver, link.conversion)
        _, (static, _) = nx.minimum_cut(network, _CODES, _FLOATS, flow_func=boykov_kolmogorov)
        return {n: STATIC if sides.get(n, n) in static else name for n, name in others.items()}
