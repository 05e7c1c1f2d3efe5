"""Seeing the values of any tensor, in any scope, while a model runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from workbench.graph.graph import Array, Graph
from workbench.runtime.session import CPU, Provider
from workbench.runtime.stages import Stages
from workbench.runtime.tapes import records, with_tapes


class Probe:
    """Runs a graph, and gives the values that float tensors took: none, one, or one per trip.

    Told the `sizes` of the values in bytes, it runs in stages, and `stream` holds a few at a time.
    """

    def __init__(
        self,
        graph: Graph,
        tensors: Iterable[str],
        providers: Sequence[Provider] = CPU,
        sizes: Mapping[str, int] | None = None,
        **settings: Any,
    ) -> None:
        tensors = list(dict.fromkeys(tensors))
        self._given = [t for t in tensors if t in graph.inputs]
        self._inner = [t for t in tensors if graph.scope_of(t)]
        outer = [t for t in tensors if not graph.scope_of(t) and t not in graph.inputs]
        self._outer = set(outer)
        graph, self._tapes = with_tapes(graph, self._inner)
        exposed = graph.with_outputs([*outer, *self._tapes] or graph.outputs)
        self._stages = Stages(exposed, sizes or {}, providers, **settings)

    def __call__(self, feed: Mapping[str, Array]) -> dict[str, list[Array]]:
        return dict(self.stream(feed))

    def stream(self, feed: Mapping[str, Array]) -> Iterator[tuple[str, list[Array]]]:
        """Yield each tensor with its values, and keep none that has been yielded."""
        for tensor, array in self._stages(feed):
            if tensor in self._outer:
                yield tensor, [array]
            elif tensor in self._tapes:
                trips = defaultdict(list)
                for number, values in records(array):
                    trips[self._inner[number]].append(values)
                yield from trips.items()
        yield from ((tensor, [feed[tensor]]) for tensor in self._given)
