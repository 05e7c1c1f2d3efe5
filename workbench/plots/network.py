"""Figures of the whole network: its steps, its error and its time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.measure.measurement import Measurement
from workbench.measure.snapshot import STEP_DEPTH
from workbench.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    SKY,
    canvas,
    grid,
    legend,
    logarithmic,
    name_columns,
    name_rows,
    notice,
    table,
)
from workbench.result import Result

#: How many layers a figure points out, and how many bars it draws at most.
NOTABLE, BARS = 3, 20
#: In dB. A tensor that is as good as exact would flatten the rest of the curve.
CEILING = 60
_KINDS = "weight", "activation", "token"


def scales(result: Result | pd.DataFrame) -> Figure:
    """Draw the step of every channel of every weight, and of every activation, in network order."""
    title, frame = "Steps along the network", table(result, "scales")
    kinds = [kind for kind in _KINDS if len(frame) and kind in set(frame["kind"])]
    if not kinds:
        return notice(title, "Nothing is quantized.")
    figure, panels = canvas(title, 4.2 * len(kinds), rows=len(kinds))
    for kind, axes in zip(kinds, panels, strict=True):
        # Exporters give a layer a better name than its weight.
        by = "node" if kind == "weight" and "node" in frame else "tensor"
        _steps(axes, frame[frame["kind"] == kind], by)
        axes.set_ylabel(f"{kind} step")
    return figure


def _steps(axes: Axes, frame: pd.DataFrame, by: str) -> None:
    positions, names = pd.factorize(frame[by])
    floor = frame["step"].median() * STEP_DEPTH
    steps = frame["step"].clip(lower=floor).groupby(positions)
    least, median, most = steps.min(), steps.median(), steps.max()
    size = min(6.0, max(2.0, 400 / len(names)))
    blocks = "block" in frame and frame["block"].any()
    each = "token" if "token" in set(frame["kind"]) else "channel or block" if blocks else "channel"
    widest = (most / median)[most > least].nlargest(NOTABLE).index
    if len(widest):
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(frame))
        x, y = positions + jitter, frame["step"].clip(lower=floor)
        axes.vlines(least.index, least, most, color=SKY, linewidth=0.5)
        dot = 4 if len(frame) < 3000 else 2.5
        axes.plot(x, y, ".", color=SKY, ms=dot, mew=0, rasterized=True, label=each)
        axes.plot(median, "_", color="black", ms=size + 2, label="median")
        axes.vlines(widest, median[widest], most[widest], color=RED, lw=1, label="most uneven")
    else:
        axes.plot(median, "o", color=BLUE, ms=size, label="one step for the tensor")
    if len(dead := np.unique(positions[frame["step"] < floor])):
        axes.plot(dead, np.full(len(dead), floor), "v", color=GREY, ms=4, label="smaller still")
    logarithmic(axes)
    name_columns(axes, list(names), widest)
    legend(axes)


def layers(result: Measurement | pd.DataFrame) -> Figure:
    """Draw the error that each tensor adds, the error so far, and how much is clipped."""
    title, frame = "Error along the network", table(result, "layers")
    if frame.empty:
        return notice(title, "No tensor is quantized, so there is no error to follow.")
    if "clipped" in frame:
        figure, panels = canvas(title, 5.9, rows=2, sharex=True, height_ratios=(3, 1))
        _clipped(panels[1], frame)
    else:  # two files as they are have no ranges to clip at
        figure, panels = canvas(title, 4.6)
    error = panels[0]
    local, cumulative = (frame[name].astype(float) for name in ("local_sqnr", "cumulative_sqnr"))
    worst = local[np.isfinite(local)].nsmallest(NOTABLE)
    top = max([CEILING, *(worst + 20)])
    cleaner = local[local >= top].clip(upper=top)
    local, cumulative = local.where(local < top), cumulative.clip(upper=top)
    error.plot(local, "o", color=SKY, ms=4, label="this tensor's own error")
    error.plot(cumulative, ".-", color=BLUE, ms=3, label="all error so far")
    if len(cleaner):
        error.plot(cleaner, "^", color=SKY, ms=6, label=f"{top:.0f} dB or more")
    error.plot(worst, "D", color=RED, ms=5, label="noisiest")
    error.set_ylabel("SQNR (dB), higher is better")
    grid(error.yaxis)
    legend(error)
    name_columns(panels[-1], list(frame["tensor"]), worst.index)
    return figure


def _clipped(axes: Axes, frame: pd.DataFrame) -> None:
    axes.bar(frame.index, frame["clipped"].fillna(0), color=ORANGE)
    axes.set_ylabel("values clipped")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1e-4))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def kernels(result: Measurement | pd.DataFrame) -> Figure:
    """Draw where the runtime's time goes, integer against float: by kernel, and by node."""
    title, frame = "Time by kernel", table(result, "kernels")
    if frame.empty or not frame["ms"].gt(0).any():
        return notice(title, "The runtime reported no time for any kernel.")
    totals = frame.groupby(["kernel", "integer"], as_index=False).agg(
        ms=("ms", "sum"), calls=("ms", "size")
    )
    totals["name"] = totals["kernel"] + " ×" + totals["calls"].astype(str)
    rows = min(BARS, len(frame))
    figure, (by_kernel, by_node) = canvas(title, 1.4 + 0.22 * rows, columns=2)
    _bars(by_kernel, totals, "name", "kernels", rows)
    _bars(by_node, frame, "serves" if "serves" in frame else "node", "nodes", rows)
    legend(by_node)
    return figure


def _bars(axes: Axes, frame: pd.DataFrame, names: str, things: str, rows: int) -> None:
    shown = frame.nlargest(rows, "ms").reset_index(drop=True)
    for integer, colour, label in ((True, BLUE, "integer"), (False, ORANGE, "float")):
        part = shown[shown["integer"] == integer]
        bars = axes.barh(part.index, part["ms"], color=colour)
        axes.bar_label(bars, fmt="{:.3g}", fontsize=7, padding=2)
        axes.plot([], [], "s", color=colour, label=label)
    name_rows(axes, shown[names])
    axes.set_ylim(rows - 0.4, -0.6)
    axes.margins(x=0.12)
    axes.locator_params(axis="x", nbins=4)
    which = "all" if len(shown) == len(frame) else f"the slowest {len(shown)} of"
    axes.set_xlabel(f"ms, {which} {len(frame)} {things}")
    grid(axes.xaxis)
