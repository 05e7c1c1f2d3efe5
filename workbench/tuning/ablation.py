"""What each pass is worth: the recipe with it flipped, against the recipe."""

import numpy as np
import pandas as pd

from workbench.errors import WorkbenchError
from workbench.progress import quietly, track
from workbench.quantization import Quantization

_COLUMNS = [
    "name", "enabled", "metric_delta", "sqnr_delta", "latency_delta",
    "metric_low", "metric_high", "sqnr_low", "sqnr_high", "latency_low", "latency_high", "verdict",
]  # fmt: skip


def ablation_table(base: Quantization) -> pd.DataFrame:
    """Return, for each pass, the result with it flipped minus `base`. Latency is in ms."""
    recipe, rows = base.recipe, []
    ms = base.latency.quantized_ms if base.latency else np.nan
    for each in track(recipe.passes, "Flipping each pass"):
        enabled = recipe.is_enabled(each.name)
        flipped = recipe.disable(each.name) if enabled else recipe.enable(each.name)
        try:
            with quietly():
                change = base.with_recipe(flipped).compare(base)
        except WorkbenchError as error:  # such as keep_float naming a node that the flip removes
            rows.append((each.name, enabled, *[np.nan] * 9, str(error)))
            continue
        slowest, fastest = change.speedup_interval or (1, 1)
        latency, *bounds = (ms / ratio - ms for ratio in (change.speedup or 1, fastest, slowest))
        deltas = change.metric_delta, change.sqnr_delta, latency
        intervals = *change.metric_interval, *change.sqnr_interval, *bounds
        rows.append((each.name, enabled, *deltas, *intervals, str(change)))
    return pd.DataFrame(rows, columns=_COLUMNS)
