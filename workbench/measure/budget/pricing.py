"""Pricing errors on as many feeds as a bounded amount of work allows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.graph.graph import Array, Graph
from workbench.measure.accuracy import Accuracy
from workbench.measure.budget.backward import BackwardPass
from workbench.measure.budget.sources import Source
from workbench.measure.budget.weighing import Weighing
from workbench.measure.evaluator import Evaluator
from workbench.memory import LARGE_BYTES, release
from workbench.progress import check, track
from workbench.runtime.noise import with_fixed_noise
from workbench.runtime.operators import Operators
from workbench.runtime.session import cores, side_by_side
from workbench.runtime.trace import Trace

PASSES = 16
#: Feeds are priced side by side while their activations and errors have this many values.
_HELD_VALUES = 2**27
#: No error costs more than this many times the signal.
_RUINOUS = 1e6
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Prices:
    """What some sources cost, and how much work the graph does."""

    #: For each source and pass: its noise over the signal, summed over the outputs.
    by_pass: Mapping[Source, Array]
    #: For each activation, its mean number of values in a feed.
    sizes: Mapping[str, float]

    def __getitem__(self, source: Source) -> float:
        return float(self.by_pass[source].mean())


def price(
    graph: Graph,
    sources: Sequence[Source],
    evaluator: Evaluator,
    measured: Accuracy,
    values: int,
    least: int = 2,
    most: int = PASSES,
) -> Prices:
    """Price errors in a float graph, on feeds that hold about this many values in all.

    A few feeds often have most of the noise. So they are drawn by the noise that was `measured`,
    and count for less in proportion.
    """
    feeds, chances = _draws(measured)
    examples = {feed: evaluator.example(feed) for feed in set(feeds)}
    weighing = Weighing(
        [each.output for each in measured.by_output],
        [examples[feed] for feed in feeds],
        1 / chances,
    )
    graph = with_fixed_noise(graph)
    operators, sizes, rows = Operators(graph), Counter[str](), []

    if graph.nbytes > LARGE_BYTES:
        release()
    operators.threads = cores()
    first = [Trace(graph, operators, examples[feeds[0]].feed)]
    affordable = values // (first[0].sizes.total() + graph.nbytes // 8 + 1)
    passes = int(np.clip(affordable, least, min(most, PASSES)))
    held = first[0].sizes.total() + 3 * max(map(np.size, graph.constants.values()), default=0)
    workers = min(passes, cores(), max(_HELD_VALUES // (held + 1), 1))
    operators.threads = cores() // workers

    def one(turn: int) -> tuple[Array, Counter[str]]:
        trace = Trace(graph, operators, examples[feeds[turn]].feed) if turn else first.pop()
        with np.errstate(all="ignore"):
            noise = BackwardPass(trace, sources, list(weighing(trace)), turn).noise()
        return np.nan_to_num(noise, nan=_RUINOUS).clip(max=_RUINOUS) / chances[turn], trace.sizes

    priced = (
        side_by_side(one, range(passes), check, workers) if workers > 1 else map(one, range(passes))
    )
    for noise, seen in track(priced, "Pricing the errors", passes):
        rows.append(noise)
        sizes.update(seen)
    mean_sizes = {tensor: size / len(rows) for tensor, size in sizes.items()}
    return Prices(dict(zip(sources, np.transpose(rows), strict=True)), mean_sizes)


def _draws(measured: Accuracy) -> tuple[list[int], Array]:
    """Return feeds, of which any first few are a fair draw, and their chances over an even one."""
    feeds = measured.by_sample["feed"].to_numpy()
    noise = pd.Series(measured.sample_noise).fillna(_RUINOUS).groupby(feeds).sum()
    noise = noise.sort_values(ascending=False, kind="stable")
    harm = noise.to_numpy().clip(1e-30, _RUINOUS)
    chances = 0.25 + 0.75 * harm / harm.mean()
    places = (0.25 + _GOLDEN * np.arange(PASSES)) % 1 * chances.sum()
    drawn = np.searchsorted(np.cumsum(chances), places)
    return noise.index[drawn].tolist(), chances[drawn]
