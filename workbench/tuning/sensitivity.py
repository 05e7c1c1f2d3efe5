"""What keeping each node float gains at the output, and costs in time."""

from __future__ import annotations

import numpy as np
import pandas as pd

from workbench.graph.operators import CLAMPS, MOVES
from workbench.measure.comparison import Comparison
from workbench.progress import quietly, track
from workbench.quantization import Quantization
from workbench.recipe.edits import keeping_float

COLUMNS = ["node", "sqnr_gain", "ms_cost", "op", "sqnr_low", "sqnr_high", "ms_low", "ms_high"]
_RACE_SECONDS = 0.1


def sensitivity(result: Quantization) -> pd.DataFrame:
    """Keep each integer node float in turn, and measure that model against the result.

    The table is sorted by gain, with 95% intervals. It uses at most 64 evaluation feeds.
    """
    baseline, plan, rows = result.baseline, result.plan, []
    evaluator = baseline.evaluator_on(baseline.affordable())
    before = evaluator.measure(result.runner(), baseline.closeness)
    nodes = [n for n in plan.graph.nodes if plan.is_quantized(n) and n.op not in CLAMPS | MOVES]
    for node in track(nodes, "Keeping each node float"):
        with quietly():
            other = Quantization(result.project, keeping_float(result.recipe, [node.name]))
            if other.plan.is_quantized(node):  # it is pinned
                continue
            change = Comparison(before, evaluator.measure(other.runner(), baseline.closeness))
            cost, *bounds = _extra_ms(result, other)
        rows.append((node.name, change.sqnr_delta, cost, node.op, *change.sqnr_interval, *bounds))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.sort_values("sqnr_gain", ascending=False, ignore_index=True)


def _extra_ms(result: Quantization, other: Quantization) -> list[float]:
    """Return how much longer the other model takes, and the interval of that."""
    if result.target.simulated:
        return [np.nan] * 3
    timings = result.baseline.race(result.target, [result.graph, other.graph], _RACE_SECONDS)
    slowdown, bounds = timings.speedup(1, 0)
    return [timings.ms[0] * (ratio - 1) for ratio in (slowdown, *bounds)]
