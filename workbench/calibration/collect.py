"""The streaming pass over the calibration data."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from workbench.calibration.reduction import Part, Total, draw_positions, reduce_values
from workbench.calibration.summary import Summary
from workbench.graph.graph import Graph
from workbench.progress import track
from workbench.runtime.decoder import Decoder
from workbench.runtime.noise import with_noise_by_feed
from workbench.runtime.probe import Probe
from workbench.runtime.session import Provider, side_by_side
from workbench.samples import Feed

#: In bytes, for the activations of one feed.
_LARGE = 2**26


def collect(
    graph: Graph,
    axes: Mapping[str, int],
    feeds: Sequence[Feed],
    providers: Sequence[Provider],
    histograms: bool,
    decoder: Decoder | None = None,
) -> dict[str, Summary]:
    """Summarize the tensors in `axes`, along those channel axes. One never computed is left out.

    Each feed is reduced on its own thread with its own seed, and the parts are merged in the
    order of the feeds, so the result does not depend on which thread finishes first.
    """
    totals: defaultdict[str, Total] = defaultdict(Total)
    graph, feeds = with_noise_by_feed(graph, feeds)

    def observe(probe: Probe, index: int) -> dict[str, list[Part]]:
        draw, parts = cache(partial(draw_positions, index)), defaultdict[str, list[Part]](list)
        for tensor, arrays in probe.stream(feeds[index]):
            for array in (array for array in arrays if array.size):
                trip = len(parts[tensor])
                parts[tensor].append(
                    reduce_values(array, axes[tensor], partial(draw, trip), histograms)
                )
        return parts

    def observe_all() -> Iterator[dict[str, list[Part]]]:
        """Run in stages if activations are large, which the shapes or else the first feed show."""
        open_probe = partial(
            Probe, graph, axes, providers, decoder=decoder, enable_mem_pattern=False
        )
        sizes, indices = {tensor: _least_bytes(graph, tensor) for tensor in axes}, range(len(feeds))
        probe = None
        if sum(sizes.values()) <= _LARGE:
            probe, indices = open_probe(), indices[1:]
            yield (first := observe(probe, 0))
            sizes = {tensor: sum(part.nbytes for part in parts) for tensor, parts in first.items()}
        if probe is None or (indices and sum(sizes.values()) > _LARGE):
            del probe  # and its memory, before more is taken
            probe = open_probe(sizes)
        yield from side_by_side(partial(observe, probe), indices)

    for parts in track(observe_all(), "Calibrating", len(feeds)):
        for tensor, found in parts.items():
            totals[tensor].add(found)
    return {tensor: total.summary() for tensor, total in totals.items()}


def _least_bytes(graph: Graph, tensor: str) -> int:
    return 4 * math.prod(size for size in graph.shape(tensor) or () if isinstance(size, int))
