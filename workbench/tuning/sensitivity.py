"""What keeping each node float gains at the output, and costs in time."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import pandas as pd

from workbench.graph.graph import Array, Node
from workbench.graph.operators import CLAMPS, MOVES
from workbench.measure.budget.pricing import price
from workbench.measure.budget.sources import sources_of
from workbench.measure.budget.table import VALUES, resampled_shares
from workbench.quantization import Quantization
from workbench.recipe.edits import keeping_float
from workbench.tuning.front import node_times

COLUMNS = ["node", "sqnr_gain", "ms_cost", "op", "sqnr_low", "sqnr_high", "ms_low", "ms_high"]
#: Times are the mean of this many profiles. The second is Student's t for their 95% interval.
_PROFILES, _T = 3, 4.3
#: No gain is said to be more than 60 dB.
_LEAST_LEFT = 1e-6


def sensitivity(result: Quantization) -> pd.DataFrame:
    """Return each quantized node's gain by the error budget, and its cost by the kernels' times.

    A pair that a neighbour needs too stays. The table is sorted by gain, with 95% intervals.
    """
    plan = result.plan
    nodes = [
        node
        for node in plan.graph.nodes
        if plan.is_quantized(node) and node.op not in CLAMPS | MOVES and not plan.is_imported(node)
    ]
    if not nodes:
        return pd.DataFrame(columns=COLUMNS)
    gain, low, high = _gains(result, nodes)
    cost, margin = _extra_ms(result, nodes)
    names, ops = [node.name for node in nodes], [node.op for node in nodes]
    columns = names, gain, cost, ops, low, high, cost - margin, cost + margin
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    return table.sort_values("sqnr_gain", ascending=False, ignore_index=True)


def _gains(result: Quantization, nodes: list[Node]) -> list[Array]:
    plan, evaluator = result.plan, result.baseline.evaluator
    sources = [each.on(edge) for each in sources_of(result.snapshot.numbers) for edge in each.edges]
    prices = price(result.unrounded, sources, evaluator, result.accuracy, VALUES)
    rows = defaultdict(lambda: len(nodes), {node.name: row for row, node in enumerate(nodes)})
    noise = np.zeros((len(nodes) + 1, len(prices.by_pass[sources[0]])))
    for source in sources:
        pair = plan.quantizer(edge := source.edges[0])
        first, *others = pair.serves if pair and pair.serves else [edge.reader]
        noise[-1 if others else rows[first]] += prices.by_pass[source]
    return [-10 * np.log10((1 - each[:-1]).clip(_LEAST_LEFT)) for each in resampled_shares(noise)]


def _extra_ms(result: Quantization, nodes: list[Node]) -> tuple[Array, Array]:
    if result.target.simulated:
        return np.full(len(nodes), np.nan), np.full(len(nodes), np.nan)
    in_float = result.with_recipe(keeping_float(result.recipe, [node.name for node in nodes]))
    rounds = []
    for _ in range(_PROFILES):
        before, after = (node_times(each.profiled(), False) for each in (result, in_float))
        rounds.append([after[node.name] - before[node.name] for node in nodes])
    return np.mean(rounds, axis=0), _T * np.std(rounds, axis=0, ddof=1) / np.sqrt(_PROFILES)
