"""Tables that compare the results of several recipes."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from workbench.errors import WorkbenchError
from workbench.measure.accuracy import Accuracy
from workbench.measure.intervals import pareto
from workbench.measure.latency import Latency
from workbench.progress import quietly, track
from workbench.recipe import Recipe
from workbench.result import Result

_TRIAL_COLUMNS = [
    "recipe", "metric", "metric_low", "metric_high", "sqnr", "sqnr_low", "sqnr_high",
    "ms", "speedup", "speedup_low", "speedup_high", "preparing_speedup", "samples",
]  # fmt: skip
_ABLATION_COLUMNS = [
    "name", "enabled", "metric_delta", "sqnr_delta", "latency_delta",
    "metric_low", "metric_high", "sqnr_low", "sqnr_high", "latency_low", "latency_high", "verdict",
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
    table = pd.DataFrame(rows, columns=_TRIAL_COLUMNS)
    cost = -table["speedup"].to_numpy(float)
    return table.assign(
        pareto=pareto(cost, table["metric"].to_numpy(float) * signs),
        sqnr_pareto=pareto(cost, table["sqnr"].to_numpy(float)),
    )


def ablation_table(run: Callable[[Recipe], Result], base: Result) -> pd.DataFrame:
    """Return, for each pass, the result with it flipped minus `base`. Latency is in ms."""
    recipe, rows = base.recipe, []
    ms = base.latency.quantized_ms if base.latency else np.nan
    for each in track(recipe.passes, "Flipping each pass"):
        enabled = recipe.is_enabled(each.name)
        flipped = recipe.disable(each.name) if enabled else recipe.enable(each.name)
        try:
            with quietly():
                change = run(flipped).compare(base)
        except WorkbenchError as error:  # such as keep_float naming a node that the flip removes
            rows.append((each.name, enabled, *[np.nan] * 9, str(error)))
            continue
        slowest, fastest = change.speedup_interval or (1, 1)
        latency, *bounds = (ms / ratio - ms for ratio in (change.speedup or 1, fastest, slowest))
        deltas = change.metric_delta, change.sqnr_delta, latency
        intervals = *change.metric_interval, *change.sqnr_interval, *bounds
        rows.append((each.name, enabled, *deltas, *intervals, str(change)))
    return pd.DataFrame(rows, columns=_ABLATION_COLUMNS)
