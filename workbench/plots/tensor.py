"""Figures of one tensor: its channels and its distribution."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from workbench.errors import listed
from workbench.plots.canvas import (
    BLUE,
    GREY,
    RED,
    canvas,
    grid,
    legend,
    logarithmic,
    notice,
    short,
)
from workbench.result import Result


def channels(result: Result, tensor: str) -> Figure:
    """Draw the range of each of a tensor's channels, and how many levels it really uses."""
    title, frame = f"Channels of {short(tensor, 80)}", result.channels(tensor)
    if frame.empty:
        return notice(title, "Calibration never reached this tensor.")
    figure, (ranges, levels) = canvas(title, 4.6, rows=2, sharex=True, height_ratios=(2, 1))
    width = min(10.0, max(0.6, 450 / len(frame)))
    outliers = frame[frame["outlier"]]
    outliers = outliers.loc[(outliers["low"] - outliers["high"]).sort_values().index]
    named = f"outliers: {listed(map(str, outliers['channel']), 8)}"
    for part, colour, label, least in (
        (frame[~frame["outlier"]], BLUE, "minimum to maximum", 0.0),
        (outliers, RED, named, 1.5),
    ):
        if len(part):
            thick = max(width, least)
            ranges.vlines(part["channel"], part["low"], part["high"], colour, label=label, lw=thick)
            ranges.plot(part["channel"], part["high"], "_", color=colour, ms=width)  # if constant
            levels.vlines(part["channel"], 0, part["levels"], colour, lw=thick)
    ranges.axhline(0, color=GREY, linewidth=0.6)
    ranges.set_ylabel("value")
    if len(grids := _grids(result, tensor)) == 1:
        _mark_range(ranges.axhline, grids)
    legend(ranges)
    levels.set(xlabel="channel", ylabel="levels used", xlim=(-0.8, len(frame) - 0.2))
    levels.set_ylim(bottom=0)
    levels.xaxis.set_major_locator(MaxNLocator(integer=True))
    grid(levels.yaxis)
    if frame["levels"].isna().all():
        levels.text(0.5, 0.5, "not quantized", ha="center", color=GREY, transform=levels.transAxes)
        levels.set_yticks([])
    return figure


def histogram(result: Result, tensor: str) -> Figure:
    """Draw a tensor's distribution, the range that was chosen for it, and what that clips."""
    title, bins = f"Values of {short(tensor, 80)}", result.distribution(tensor)
    if bins.empty or not bins["count"].any():
        return notice(title, "Calibration never reached this tensor.")
    figure, (axes,) = canvas(title, 3.4)
    edges = np.append(bins["low"], bins["high"].iloc[-1])
    counts = bins["count"]
    axes.stairs(counts, edges, fill=True, color=BLUE)
    logarithmic(axes)
    axes.set_ylim(0.5, max(10, 2 * counts.max()))
    axes.set(xlabel="value", ylabel="count")

    grids = _grids(result, tensor)
    if grids.empty:
        per_token = tensor in set(result.scales["tensor"])
        words = (
            "each token has its own range, so nothing is clipped" if per_token else "not quantized"
        )
        axes.set_title(words, loc="right", fontsize=8)
        return figure
    low, high = grids["low"].min(), grids["high"].max()
    # Half a step beyond either end still rounds to it.
    margin = grids["step"].max() / 2
    tails = [edges.clip(max=low - margin), edges.clip(min=high + margin)]
    looks = {True: (RED, "clipped"), False: (GREY, "all the same to its reader")}
    for tail, matters in zip(tails, result.snapshot.matters(tensor), strict=True):
        colour, label = looks[matters]
        if tail[0] < tail[-1]:
            known = label in axes.get_legend_handles_labels()[1]
            axes.stairs(counts, tail, fill=True, color=colour, label=None if known else label)
    _mark_range(axes.axvline, grids)
    legend(axes)
    return figure


def _grids(result: Result, tensor: str) -> pd.DataFrame:
    """Return the different fixed ranges that a tensor is quantized to."""
    scales = result.scales
    own = scales[(scales["tensor"] == tensor) & (scales["kind"] != "token")]
    return own.drop_duplicates(["low", "high"])


def _mark_range(line: Callable[..., object], grids: pd.DataFrame) -> None:
    low, high = grids["low"].min(), grids["high"].max()
    kind = "chosen range" if len(grids) == 1 else f"widest of {len(grids)} ranges"
    line(low, color="black", ls="--", lw=1, label=f"{kind}, {low:.3g} to {high:.3g}")
    line(high, color="black", ls="--", lw=1)
