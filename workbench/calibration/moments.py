"""The second moments of what each layer's weight multiplies, for adaptive rounding."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.graph.arrays import levelled
from workbench.graph.graph import Array, Graph
from workbench.graph.layer import Layer
from workbench.progress import track
from workbench.runtime.blas import single_threaded
from workbench.runtime.noise import with_noise_by_feed
from workbench.runtime.probe import Probe
from workbench.runtime.session import Provider, side_by_side
from workbench.runtime.stages import resumed
from workbench.samples import Feed
from workbench.samples.storage import Shelf, Spool

#: The most positions of a layer that are used, over all feeds, and that wait to be multiplied.
_ROWS = 16_384
_BATCH, _PANEL = 512, 192
#: Correlations shrink as if this many uncorrelated rows had been added for each column.
_DOUBT = 0.5
#: A pass over the data gathers moments of this share of the model's size, or of this many bytes.
_SHARE, _LEAST_BYTES = 1 / 4, 2**27


class Moments:
    """`E[x xᵀ]` of layers' inputs, as `[group, kernel × input, kernel × input]`.

    All of them may be larger than the model. So they are gathered for a few layers at a time, and
    wait on disk. Layers that multiply the same rows share theirs.
    """

    def __init__(
        self, graph: Graph, feeds: Sequence[Feed], providers: Sequence[Provider], tokens: bool
    ) -> None:
        """With `tokens`, no row counts for more than a usual one, as a first token's would."""
        self._graph, self._feeds = with_noise_by_feed(graph, feeds)
        self._providers, self._tokens = providers, tokens
        self._shelf = Shelf()
        #: The diagonals, or None for what never ran.
        self._powers: dict[Hashable, Array | None] = {}

    def require(self, layers: Iterable[Layer]) -> None:
        missing = {key_of(each): each for each in layers if key_of(each) not in self._powers}
        room, groups = max(self._graph.nbytes * _SHARE, _LEAST_BYTES), list[list[Layer]]()
        for layer in missing.values():
            if not groups or sum(map(_nbytes, [*groups[-1], layer])) > room:
                groups.append([])
            groups[-1].append(layer)
        graph = self._graph
        feeds: Sequence[Feed] | Spool = self._feeds
        for done, group in enumerate(groups, 1):
            later = [layer.node.inputs[0] for each in groups[done:] for layer in each]
            rest = resumed(graph, later) if later else None
            graph, feeds = rest or graph, self._gather(group, graph, feeds, rest)

    def power(self, layer: Layer) -> Array | None:
        """Return the diagonal of a layer's moments, unless no feed reached it."""
        self.require([layer])
        return self._powers[key_of(layer)]

    def __getitem__(self, layer: Layer) -> Array:
        return self._shelf[key_of(layer)]["moments"]

    def _gather(
        self,
        layers: Sequence[Layer],
        graph: Graph,
        feeds: Sequence[Feed] | Spool,
        rest: Graph | None,
    ) -> Spool:
        """Return the feeds for the `rest` of the graph, so that no part of it runs twice."""
        handed = rest.inputs if rest else ()
        probe = Probe(
            graph, [*(layer.node.inputs[0] for layer in layers), *handed], self._providers
        )
        most, totals, onward = max(16, _ROWS // len(feeds)), [_Total() for _ in layers], Spool()

        def observe(index: int) -> tuple[list[list[Array]], Feed]:
            values = probe(feeds[index])
            rows = [self._rows(layer, values, most, index) for layer in layers]
            return rows, {tensor: values[tensor][0] for tensor in handed}

        observed = side_by_side(observe, range(len(feeds)))
        with single_threaded():
            for rows, feed in track(observed, "Measuring second moments", len(feeds)):
                onward.append(feed)
                for total, found in zip(totals, rows, strict=True):
                    total.add(found)
                list(side_by_side(_Total.flush, [total for total in totals if total.full]))
            for layer, moments in zip(layers, side_by_side(_Total.mean, totals), strict=True):
                power = None if moments is None else np.einsum("gii->gi", moments).copy()
                if moments is not None:
                    self._shelf[key_of(layer)] = {"moments": moments}
                self._powers[key_of(layer)] = power
        return onward

    def _rows(
        self, layer: Layer, values: Mapping[str, list[Array]], most: int, seed: int
    ) -> list[Array]:
        random, arrays = np.random.default_rng(seed), values.get(layer.node.inputs[0], ())
        found = [_patches(layer, x, most, random) for x in arrays if x.size]
        return [levelled(rows) for rows in found] if self._tokens else found


def key_of(layer: Layer) -> Hashable:
    """Return what is equal for layers whose moments are."""
    return layer.node.inputs[0], layer.node.op == "Conv" and layer.node.name


def _nbytes(layer: Layer) -> int:
    depth = layer.weight.size // layer.outputs
    return 4 * layer.groups * depth * (depth + _BATCH)


def _patches(layer: Layer, x: Array, most: int, random: np.random.Generator) -> Array:
    """Return the inputs of some output positions, as `[group, position, kernel × input]`."""
    if layer.node.op != "Conv":
        rows = x.reshape(-1, x.shape[-1])
        return rows[None, random.choice(len(rows), min(most, len(rows)), replace=False)]
    kernel, node = layer.weight.shape[2:], layer.node
    rank = len(kernel)
    dilations, strides = (node.attribute(name, [1] * rank) for name in ("dilations", "strides"))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    pads = node.attribute("pads", [0] * 2 * rank)
    if (mode := node.attribute("auto_pad", b"")).startswith(b"SAME"):
        total = np.maximum(np.subtract(spans, 1) - np.subtract(x.shape[2:], 1) % strides, 0)
        before = (total + (mode == b"SAME_LOWER")) // 2
        pads = [*before, *(total - before)]
    if any(pads):
        x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    windows = sliding_window_view(np.moveaxis(x, 1, -1), spans, axis=tuple(range(1, rank + 1)))
    every = [slice(None, None, n) for n in (1, *strides, 1, *dilations)]
    windows = windows[tuple(every)]  # [batch, *position, channel, *kernel]
    positions = windows.shape[: rank + 1]
    count = int(np.prod(positions))
    chosen = random.choice(count, min(most, count), replace=False)
    picked = windows[np.unravel_index(chosen, positions)]
    grouped = picked.reshape(len(chosen), layer.groups, layer.inputs // layer.groups, -1)
    return np.asarray(grouped.transpose(1, 0, 3, 2).reshape(layer.groups, len(chosen), -1))


class _Total:
    def __init__(self) -> None:
        self.rows = 0
        self._waiting: list[Array] = []
        self._sum: Array = np.empty(0)

    @property
    def full(self) -> bool:
        return sum(patch.shape[1] for patch in self._waiting) >= _BATCH

    def add(self, patches: list[Array]) -> None:
        self._waiting += patches
        self.rows += sum(patch.shape[1] for patch in patches)

    def flush(self) -> None:
        """Only the panels on and above the diagonal are summed."""
        if not self._waiting:
            return
        rows, self._waiting = np.concatenate(self._waiting, axis=1), []
        groups, _, depth = rows.shape
        if not self._sum.size:
            self._sum = np.zeros((groups, depth, depth), np.float32)
        for start in range(0, depth, _PANEL):
            panel = slice(start, start + _PANEL)
            self._sum[:, panel, start:] += rows[..., panel].swapaxes(1, 2) @ rows[..., start:]

    def mean(self) -> Array | None:
        if not self.rows:
            return None
        self.flush()
        moments, self._sum = self._sum, np.empty(0)
        for end in range(_PANEL, moments.shape[1], _PANEL):
            panel = slice(end - _PANEL, end)
            moments[:, end:, panel] = moments[:, panel, end:].swapaxes(1, 2)
        power = np.einsum("gii->gi", moments) / self.rows
        # With few rows for its size, much of what seems correlated is chance.
        moments /= self.rows + _DOUBT * moments.shape[1]
        np.einsum("gii->gi", moments)[:] = power
        return moments
