"""Seeing the values of any tensor, in any scope, while a model runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.graph.graph import Array, Graph
from workbench.runtime.decoder import Decoder
from workbench.runtime.session import CPU, Provider
from workbench.runtime.stages import Stages
from workbench.runtime.tapes import records, with_tapes


class Probe:
    """Runs a graph, and gives the values that float tensors took: none, one, or one per trip.

    Told the `sizes` of the values in bytes, it runs in stages, and `stream` holds a few at a time.
    A `decoder` reads each feed in pieces, each of which is a trip.
    """

    def __init__(
        self,
        graph: Graph,
        tensors: Iterable[str],
        providers: Sequence[Provider] = CPU,
        sizes: Mapping[str, int] | None = None,
        decoder: Decoder | None = None,
        **settings: Any,
    ) -> None:
        tensors = list(dict.fromkeys(tensors))
        self._given = [t for t in tensors if t in graph.inputs]
        self._inner = [t for t in tensors if graph.scope_of(t)]
        outer = [t for t in tensors if not graph.scope_of(t) and t not in graph.inputs]
        self._outer = set(outer)
        graph, self._tapes = with_tapes(graph, self._inner)
        self._decoder, cache = decoder, decoder.cache if decoder else ()
        exposed = graph.with_outputs(dict.fromkeys([*outer, *self._tapes, *cache]) or graph.outputs)
        self._stages = Stages(exposed, sizes or {}, providers, **settings)

    def __call__(self, feed: Mapping[str, Array]) -> dict[str, list[Array]]:
        found = defaultdict[str, list[Array]](list)
        for tensor, arrays in self.stream(feed):
            found[tensor] += arrays
        return dict(found)

    def stream(self, feed: Mapping[str, Array]) -> Iterator[tuple[str, list[Array]]]:
        """Yield each tensor with its values, and keep none that has been yielded."""
        if self._decoder is None:
            yield from self._call(feed, {})
            return
        carried: Mapping[str, Array] = {}
        for piece in self._decoder.pieces(feed):
            cache = dict.fromkeys(self._decoder.cache, np.empty(0))
            yield from self._call({**piece, **carried}, cache)
            carried = self._decoder.carried(cache, carried)

    def _call(
        self, feed: Mapping[str, Array], kept: dict[str, Array]
    ) -> Iterator[tuple[str, list[Array]]]:
        for tensor, array in self._stages(feed):
            if tensor in kept:
                kept[tensor] = array
            if tensor in self._outer:
                yield tensor, [array]
            elif tensor in self._tapes:
                trips = defaultdict(list)
                for number, values in records(array):
                    trips[self._inner[number]].append(values)
                yield from trips.items()
        yield from ((tensor, [feed[tensor]]) for tensor in self._given)
