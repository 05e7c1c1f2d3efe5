"""The recipes that have been measured, as a table of accuracy against speed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from workbench.measure.accuracy import Accuracy
from workbench.measure.intervals import pareto
from workbench.measure.latency import Latency
from workbench.recipe import Recipe

_COLUMNS = [
    "recipe", "metric", "metric_low", "metric_high", "sqnr", "sqnr_low", "sqnr_high",
    "ms", "speedup", "speedup_low", "speedup_high", "preparing_speedup", "samples",
]  # fmt: skip


def trial_table(trials: Mapping[Recipe, tuple[Accuracy, Latency | None]]) -> pd.DataFrame:
    """Return a row for each trial. `pareto` is by the metric, and `sqnr_pareto` by SQNR."""
    rows, signs = [], []
    for recipe, (accuracy, latency) in list(trials.items()):
        speed = [np.nan] * 5
        if latency:
            ratios = latency.speedup, *latency.interval, latency.preparing_speedup
            speed = [latency.quantized_ms, *ratios]
        closeness = *accuracy.estimate, accuracy.worst_sqnr, *accuracy.sqnr_interval
        rows.append((recipe, *closeness, *speed, accuracy.samples))
        signs.append(1 if accuracy.higher_is_better else -1)
    table = pd.DataFrame(rows, columns=_COLUMNS)
    cost = -table["speedup"].to_numpy(float)
    return table.assign(
        pareto=pareto(cost, table["metric"].to_numpy(float) * signs),
        sqnr_pareto=pareto(cost, table["sqnr"].to_numpy(float)),
    )
