"""Telling a tensor that another tool has changed on purpose from one that it has damaged.

Equalizing and smoothing rescale a tensor's channels and keep its name, and later layers undo that.
Damage is not undone, and the layers after it do better on the original's values, not worse.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from workbench.graph.arrays import along, by_channel
from workbench.graph.graph import Array, Graph
from workbench.graph.patterns import channel_axes
from workbench.measure.intervals import decibels
from workbench.measure.parting.cut import Cut, Twin, energies, sqnr
from workbench.measure.parting.pairing import pair_tensors
from workbench.progress import track
from workbench.runtime.probe import Probe
from workbench.samples import Feed

#: In dB: a pair is in doubt below the first, and a gain of the second is taken for evidence.
_DOUBTFUL, _EVIDENT = 25, 3


def find_twins(original: Graph, other: Graph, feeds: Sequence[Feed]) -> dict[str, Twin]:
    """Return, for the original's tensors in order, what holds the same in the other graph."""
    pairs = pair_tensors(original, other, feeds[0])
    twins = {tensor: Twin(twin) for tensor, twin in pairs.items()}
    twins |= _rescaled(original, other, outermost(original, other, twins), feeds)
    false = _false(original, other, outermost(original, other, twins), feeds[0])
    return {tensor: twin for tensor, twin in twins.items() if tensor not in false}


def outermost(original: Graph, other: Graph, twins: Mapping[str, Twin]) -> dict[str, Twin]:
    """Return the twins that are in no subgraph, and so can be given values."""
    return {
        tensor: twin
        for tensor, twin in twins.items()
        if not original.scope_of(tensor) and not other.scope_of(twin.tensor)
    }


def _rescaled(
    original: Graph, other: Graph, twins: Mapping[str, Twin], feeds: Sequence[Feed]
) -> dict[str, Twin]:
    """Return the twins that a factor for each channel fits far better, and that are mended later.

    The error so far can look like a factor too, so they are fitted again without it.
    """
    plain, fitted = _fit(original, Cut(other, twins, uncut=twins), twins, feeds)
    found = {}

    def visit(tensor: str, best_later: float) -> float:
        if tensor in fitted and best_later > plain[tensor] + _EVIDENT:
            found[tensor] = fitted[tensor]
        return max(best_later, plain.get(tensor, -np.inf))

    _backwards(other, twins, visit)
    if not found:
        return {}
    _, fitted = _fit(original, Cut(other, {**twins, **found}), {**twins, **found}, feeds)
    return {tensor: fitted[tensor] for tensor in found if tensor in fitted}


def _fit(
    original: Graph, other: Cut, twins: Mapping[str, Twin], feeds: Sequence[Feed]
) -> tuple[dict[str, float], dict[str, Twin]]:
    """Return each twin's SQNR without a factor, and the factors that evidently improve on it."""
    axes, probe = channel_axes(original), Probe(original, twins, optimize=False)
    moments, ranks = defaultdict[str, list[Array]](list), {}
    for feed in track(feeds, "Pairing tensors"):
        exact = probe(feed)
        for tensor, (made,) in other(feed, exact).items():
            wanted, got = exact[tensor][0], made * twins[tensor].factor
            if wanted.shape == got.shape and wanted.size:
                a, b = (by_channel(each, axes.get(tensor, 1)) for each in (wanted, got))
                with np.errstate(all="ignore"):
                    products = [np.einsum("ocp,ocp->c", x, y) for x, y in ((a, a), (a, b), (b, b))]
                moments[tensor].append(np.array(products, np.float64))
                ranks[tensor] = wanted.ndim
    plain, fitted = {}, {}
    for tensor in (t for t, parts in moments.items() if len({p.shape for p in parts}) == 1):
        with np.errstate(all="ignore"):
            aa, ab, bb = np.sum(moments[tensor], axis=0)
            factor = np.where((ab > 0) & (ab**2 > aa * bb / 4), ab / aa, 1)
            noises = ((aa - 2 * ab / f + bb / f**2).sum().clip(0) for f in (1, factor))
            plain[tensor], scaled = (float(decibels(aa.sum(), noise)) for noise in noises)
        if plain[tensor] < min(scaled - _EVIDENT, _DOUBTFUL) and ranks[tensor] > 1:
            spread = along(factor.astype(np.float32), axes.get(tensor, 1), ranks[tensor])
            fitted[tensor] = Twin(twins[tensor].tensor, spread)
    return plain, fitted


def _false(original: Graph, other: Graph, twins: Mapping[str, Twin], feed: Feed) -> set[str]:
    """Return the tensors with false twins: the next true ones do better without their values."""
    exact = Probe(original, twins, optimize=False)(feed)

    def own_sqnr(uncut: Collection[str]) -> dict[str, float]:
        values = Cut(other, twins, uncut)(feed, exact)
        return {tensor: min(sqnr(energies(exact[tensor], values[tensor])), 100) for tensor in twins}

    cut = own_sqnr(())
    doubtful = {tensor for tensor in twins if cut[tensor] < _DOUBTFUL}
    uncut, false = own_sqnr(doubtful) if doubtful else cut, set()

    def visit(tensor: str, relief: float) -> float:
        if tensor in doubtful and uncut[tensor] < _DOUBTFUL and relief > _EVIDENT:
            false.add(tensor)
            return relief
        return uncut[tensor] - cut[tensor]

    _backwards(other, twins, visit)
    return false - set(original.outputs)


def _backwards(
    graph: Graph, twins: Mapping[str, Twin], visit: Callable[[str, float], float]
) -> None:
    """Visit each twin, the last first, with the most that the nearest ones after it returned."""
    tensors = {twin.tensor: tensor for tensor, twin in twins.items()}
    later = defaultdict[str, float](lambda: -np.inf)
    for node in reversed(graph.nodes):
        for output in filter(None, node.outputs):
            value = visit(tensors[output], later[output]) if output in tensors else later[output]
            later.update({tensor: max(later[tensor], value) for tensor in node.inputs})
