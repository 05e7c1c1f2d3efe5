"""Which 4-bit weights are worth 8 bits: a market in which only size counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.allocation.check import Check
from workbench.allocation.market import Formats, Market, Offer
from workbench.formats.names import FormatName
from workbench.measure.accuracy import Accuracy
from workbench.measure.budget.pricing import price
from workbench.measure.budget.sources import sources_of
from workbench.plan.numbers import Numbers

#: The bits of a weight, with its share of a step, and its noise against that of 4 bits.
_FORMATS: dict[FormatName, Offer] = {
    "w4": Offer(5, 1),
    "w8": Offer(9, 1 / 256),
    "float": Offer(32, 0),
}
#: A weight is sensitive if it has this many times the others' noise for its size.
_SENSITIVE = 2
#: Those that get 8 bits unasked make the weights at most this many times as large, but for one
#: that has the second number of times the others' noise.
_MOST_GROWTH, _RUINOUS = 1.125, 10
_VALUES, _LEAST_PASSES = 2**28, 4


@dataclass(frozen=True)
class Widening:
    """A weight is offered under the name of its first reader, and all its readers follow."""

    market: Market
    readers: Mapping[str, Sequence[str]]

    @staticmethod
    def of(numbers: Numbers, check: Check, measured: Accuracy) -> "Widening":
        plan, graph = numbers.plan, check.baseline.graph
        sources = [
            source
            for source in sources_of(numbers)
            if (pair := plan.quantizer(source.edges[0])) and pair.bits == 4
        ]
        prices = price(graph, sources, check.baseline.evaluator, measured, _VALUES, _LEAST_PASSES)
        first, noise, sizes = dict[str, str](), defaultdict[str, float](float), dict[str, int]()
        readers = defaultdict[str, list[str]](list)
        for source in sources:
            reader, weight = source.edges[0].reader, plan.graph.relatives(source.tensor)[0]
            name = first.setdefault(weight, reader)
            noise[name] += prices[source]
            readers[name].append(reader)
            if name == reader:
                sizes[name] = sizes.get(name, 0) + plan.graph.constants[source.tensor].size
        whole = sum(sizes.values()) * _FORMATS["w4"].cost
        offers = {
            name: {
                k: Offer(v.cost * size / whole, v.noise * noise[name]) for k, v in _FORMATS.items()
            }
            for name, size in sizes.items()
        }
        return Widening(Market(offers, []), readers)

    @property
    def narrow(self) -> Formats:
        return dict.fromkeys(self.market.offers, "w4")

    def few(self, allowed: float) -> Formats:
        """Return formats that widen the sensitive weights, and no more than gives this noise."""
        market, formats = self.market, dict(self.narrow)
        density = {name: own["w4"].noise / own["w4"].cost for name, own in market.offers.items()}
        for name in sorted(density, key=density.__getitem__, reverse=True):
            others = [
                own["w4"] for n, own in market.offers.items() if formats[n] == "w4" and n != name
            ]
            cost, noise = np.sum(others, axis=0) if others else (0, 1)
            excess, wider = density[name] * cost / (noise or 1e-30), {**formats, name: "w8"}
            if excess < _SENSITIVE or market.noise(formats) <= allowed:
                break
            if market.cost(wider) <= _MOST_GROWTH or excess > _RUINOUS:
                formats = wider
        return formats

    def explained(self, formats: Formats) -> dict[str, tuple[FormatName, str]]:
        total = self.market.noise(self.narrow) or 1
        return {
            reader: (
                formats[name],
                f"it held {own['w4'].noise / total:.1%} of the error, "
                f"in {own['w4'].cost:.1%} of the 4-bit weights",
            )
            for name, own in self.market.offers.items()
            if formats[name] != "w4"
            for reader in self.readers[name]
        }
