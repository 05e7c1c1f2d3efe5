"""Finding the cheapest formats that meet an aim, with few measurements.

The market ranks well, but its total is a first-order one. So each measurement sets it right: if
formats with the noise `n` came out `d` dB under the aim, the next may have `n × 10^(−d / 10)`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from workbench.allocation.market import Formats, Market

#: The first candidate aims this many dB over the aim, and each after a miss twice as many.
_MARGIN = 0.5
#: Once the aim is met, cheaper formats are measured if they would save this share of the cost.
_LEAST_SAVING = 0.03
_MOST_CANDIDATES = 4
#: Formats that are good enough are not given up for fewer dB than this.
_LEAST_GAIN = 1.0
#: Other data fares worse, so more than the aim is bought while a dB costs less than this share.
_CHEAP = 0.005

Limit = Callable[[Formats], bool]


class Candidate(NamedTuple):
    """Formats, with their noise in the market, and their dB as measured."""

    formats: Formats
    noise: float
    level: float

    def allowed(self, aim: float) -> float:
        """Return the market's noise that would just meet an aim, going by this measurement."""
        return float(self.noise * 10 ** (min(max(self.level - aim, -60), 60) / 10))


class Approach:
    """Goes on from formats that miss the aim. In the end every node is float, which is exact."""

    def __init__(
        self, market: Market, start: Candidate, outputs: float, measure: Callable[[Formats], float]
    ) -> None:
        self._market, self._start, self._outputs, self._measure = market, start, outputs, measure
        self._tried = list[Candidate]()

    def to(
        self,
        aim: float,
        enough: float = math.inf,
        too_dear: Limit | None = None,
        thrift: bool = True,
    ) -> Candidate:
        """Return formats that meet the aim or, where that costs too much, that give `enough`.

        With `thrift`, formats that give enough already are kept unless others measure much better.
        """
        noisy, best = self._climb(self._start, aim, too_dear if enough < aim else None)
        if best.level >= aim:
            return self._cheapen(noisy, best, aim)
        if thrift and self._start.level >= max(enough, best.level - _LEAST_GAIN):
            return self._start
        return best if best.level >= enough else self._cheapen(*self._climb(best, enough), enough)

    def up_to(self, aim: float) -> Candidate:
        """Return the first formats that meet the aim, which takes the fewest measurements."""
        return self._climb(self._start, aim)[1]

    def _climb(
        self, best: Candidate, aim: float, too_dear: Limit | None = None
    ) -> tuple[Candidate, Candidate]:
        """Return the last two candidates on the way up to the aim, or to what is too dear."""
        market, noisy, margin = self._market, best, _MARGIN
        while best.level < aim and best.formats != market.exact:
            noisy, first = best, best is self._start
            noise = best.allowed(aim + margin)
            formats = self._bargain(
                first_guess(best, aim + margin, self._outputs) if first else noise
            )
            if not first and formats == best.formats:
                formats = market.exact
            if too_dear and too_dear(formats):
                return noisy, self._measured(market.short_of(too_dear))
            best, margin = self._measured(formats), 2 * margin
        return noisy, best

    def _cheapen(self, noisy: Candidate, best: Candidate, aim: float) -> Candidate:
        cost = self._market.cost
        while best.level >= aim and len(self._tried) < _MOST_CANDIDATES:
            formats = self._bargain(_between(noisy, best, aim + _MARGIN / 2))
            saves = cost(formats) < (1 - _LEAST_SAVING) * cost(best.formats)
            if not saves or any(formats == each.formats for each in self._tried):
                break
            found = self._measured(formats)
            noisy, best = (noisy, found) if found.level >= aim else (found, best)
        return best

    def _measured(self, formats: Formats) -> Candidate:
        if known := next((each for each in self._tried if each.formats == formats), None):
            return known
        self._tried.append(Candidate(formats, self._market.noise(formats), self._measure(formats)))
        return self._tried[-1]

    def _bargain(self, noise: float) -> Formats:
        market = self._market
        formats = market.within(noise)
        price = _CHEAP * market.cost(formats) * 10 / math.log(10) / noise if noise else 0
        return min(formats, market.at(price), key=market.noise)


def first_guess(start: Candidate, aim: float, outputs: float) -> float:
    """Return the noise to try first. Real damage levels off, where the market's does not."""
    return min(start.allowed(aim), float(outputs * 10 ** (-aim / 10)))


def _between(noisy: Candidate, quiet: Candidate, aim: float) -> float:
    """Return the noise at which the line through two candidates, in dB, comes to the aim."""
    if quiet.level <= aim or noisy.noise <= quiet.noise:
        return quiet.noise
    if quiet.noise and math.isfinite(quiet.level - noisy.level):
        way = (quiet.level - aim) / (quiet.level - noisy.level)
        return float(quiet.noise * (noisy.noise / quiet.noise) ** way)
    return noisy.allowed(aim + 2 * _MARGIN) / 2
