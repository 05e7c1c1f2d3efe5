"""The second moments of what each layer's weight multiplies, for adaptive rounding."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.graph.graph import Array, Graph
from workbench.graph.layer import Layer
from workbench.progress import track
from workbench.runtime.probe import Probe
from workbench.runtime.session import Provider, side_by_side
from workbench.samples import Feed

#: The most positions of a layer that are used, over all feeds, and that wait to be multiplied.
_ROWS = 16_384
_BATCH = 1024
#: Correlations shrink as if this many uncorrelated rows had been added for each column.
_DOUBT = 0.5


def second_moments(
    graph: Graph, layers: Sequence[Layer], feeds: Sequence[Feed], providers: Sequence[Provider]
) -> dict[str, Array]:
    """Return, for each layer that ran, `E[x xᵀ]` as `[group, kernel × input, kernel × input]`."""
    probe = Probe(graph, (layer.node.inputs[0] for layer in layers), providers)
    most = max(16, _ROWS // len(feeds))

    def observe(index: int) -> list[list[Array]]:
        values, random = probe(feeds[index]), np.random.default_rng(index)
        return [
            [
                _patches(layer, x, most, random)
                for x in values.get(layer.node.inputs[0], ())
                if x.size
            ]
            for layer in layers
        ]

    totals = [_Total() for _ in layers]
    observed = side_by_side(observe, range(len(feeds)))
    for patches in track(observed, "Measuring second moments", len(feeds)):
        for total, found in zip(totals, patches, strict=True):
            total.add(found)
    pairs = zip(layers, totals, strict=True)
    return {layer.node.name: total.mean() for layer, total in pairs if total.rows}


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
        self._sum: Array | float = 0.0

    def add(self, patches: list[Array]) -> None:
        self._waiting += patches
        self.rows += sum(patch.shape[1] for patch in patches)
        if sum(patch.shape[1] for patch in self._waiting) >= _BATCH:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            rows, self._waiting = np.concatenate(self._waiting, axis=1), []
            self._sum += rows.swapaxes(1, 2) @ rows

    def mean(self) -> Array:
        self._flush()
        moments = np.asarray(self._sum)
        power = np.einsum("gii->gi", moments) / self.rows
        # With few rows for its size, much of what seems correlated is chance.
        moments /= self.rows + _DOUBT * moments.shape[1]
        np.einsum("gii->gi", moments)[:] = power
        return moments
