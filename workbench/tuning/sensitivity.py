"""What keeping each node float gains at the output, and costs in time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workbench.diagnose.experiment import Case
from workbench.graph.operators import CLAMPS, MOVES
from workbench.measure.comparison import Comparison
from workbench.progress import quietly, track
from workbench.recipe import Recipe
from workbench.result import Result

if TYPE_CHECKING:
    from workbench.bench import Workbench

COLUMNS = ["node", "sqnr_gain", "ms_cost", "op", "sqnr_low", "sqnr_high", "ms_low", "ms_high"]
_RACE_SECONDS = 0.1


def sensitivity(bench: Workbench, result: Result) -> pd.DataFrame:
    """Keep each integer node float in turn, and measure that model against the result.

    The table is sorted by gain, with 95% intervals. It uses at most 64 evaluation feeds.
    """
    case, plan, rows = Case(bench, result), result.plan, []
    nodes = [n for n in plan.graph.nodes if plan.is_integer(n) and n.op not in CLAMPS | MOVES]
    for node in track(nodes, "Keeping each node float"):
        with quietly():
            other = Result(bench, keeping_float(result.recipe, [node.name]))
            if other.plan.is_integer(node):  # it is pinned
                continue
            change = Comparison(case.baseline, case.measure(other.runner()))
            cost, *bounds = _extra_ms(result, other)
        rows.append((node.name, change.sqnr_delta, cost, node.op, *change.sqnr_interval, *bounds))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.sort_values("sqnr_gain", ascending=False, ignore_index=True)


def keeping_float(recipe: Recipe, nodes: list[str]) -> Recipe:
    """Return a recipe that keeps these nodes float too."""
    if not recipe.is_enabled("keep_float"):
        return recipe.enable("keep_float", nodes=nodes, patterns=(), op_types=())
    return recipe.enable(
        "keep_float", nodes=dict.fromkeys([*recipe["keep_float"].nodes, *nodes]).keys()
    )


def _extra_ms(result: Result, other: Result) -> list[float]:
    """Return how much longer the other model takes, and the interval of that."""
    if result.target.simulated:
        return [np.nan] * 3
    timings = result.baseline.race(result.target, [result.graph, other.graph], _RACE_SECONDS)
    slowdown, bounds = timings.speedup(1, 0)
    return [timings.ms[0] * (ratio - 1) for ratio in (slowdown, *bounds)]
