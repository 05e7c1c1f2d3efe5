"""The error budget of a plan, as a table."""

import numpy as np
import pandas as pd

from workbench.graph.graph import Array, Graph
from workbench.graph.patterns import source as maker_of
from workbench.measure.accuracy import Accuracy
from workbench.measure.budget.pricing import price
from workbench.measure.budget.sources import Source, sources_of
from workbench.measure.evaluator import Evaluator
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Plan

COLUMNS = ["node", "tensor", "kind", "share", "clipping", "share_low", "share_high"]
#: The feeds that are priced hold about this many values.
VALUES = 2**29
_RESAMPLES, _FEW = 400, 8


def budget_table(
    numbers: Numbers, graph: Graph, evaluator: Evaluator, measured: Accuracy
) -> pd.DataFrame:
    """Return each quantizer's share of the noise, largest first. `graph` has the true weights.

    The table's `attrs["noise"]` is the noise over the signal that the shares add up to.
    """
    plan, sources = numbers.plan, sources_of(numbers)
    if not sources:
        return pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS[3:], float))
    clipped = filter(None, (source.clipping for source in sources))
    prices = price(graph, [*sources, *clipped], evaluator, measured, VALUES)
    shares, low, high = resampled_shares(np.array([prices.by_pass[each] for each in sources]))
    columns = (
        [node_of(plan, source) for source in sources],
        [source.tensor for source in sources],
        ["weight" if source.tensor in graph.constants else "activation" for source in sources],
        shares,
        [min(prices[s.clipping] / (prices[s] or 1), 1) if s.clipping else 0.0 for s in sources],
        low,
        high,
    )
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    table.attrs["noise"] = sum(prices[each] for each in sources)
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def resampled_shares(noise: Array) -> tuple[Array, Array, Array]:
    """Return each row's share of `[row, pass]`, and the ends of its 95% interval."""

    def shares_of(sums: Array) -> Array:
        total = sums.sum(axis=0)
        return np.asarray(sums / np.where(total > 0, total, 1))

    shares, count = shares_of(noise.sum(axis=1)), noise.shape[1]
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)
    ends = np.quantile(shares_of(noise @ draws.T), [0.025, 0.975], axis=1)
    # Resampling few passes understates their spread, much as z does Student's t.
    low, high = shares + (ends - shares) * (1 + _FEW / (count - 1) ** 2)
    return shares, low.clip(0, shares), high.clip(shares, 1)


def node_of(plan: Plan, source: Source) -> str:
    """Return the node for whose sake a tensor is rounded: its maker, or else its first reader."""
    maker = maker_of(plan.graph, source.tensor)
    pairs = [pair for edge in source.edges for pair in plan.quantizers.get(edge, ())]
    readers = [edge.reader for edge in source.edges if edge.reader in plan.graph.by_name]
    if maker and (not readers or any(maker.name in pair.serves for pair in pairs)):
        return maker.name
    return readers[0] if readers else ""
