"""A figure of the error budget."""

import pandas as pd
from matplotlib.figure import Figure

from workbench.plots.canvas import ORANGE, SKY, canvas, grid, legend, name_rows, notice, table
from workbench.result import Result

_BARS = 15
#: Light, so that a black whisker shows on it.
_SILVER = "#BBBBBB"


def error_budget(result: Result | pd.DataFrame) -> Figure:
    """Draw the quantizers with the largest shares of the outputs' error, and what they clip."""
    title, frame = "Where the outputs' error comes from", table(result, "error_budget")
    shown = frame[frame["share"] > 0].nlargest(_BARS, "share").reset_index(drop=True)
    if shown.empty:
        return notice(title, "No quantizer changes the outputs.")
    figure, (axes,) = canvas(title, 1.4 + 0.22 * len(shown))
    share, low, high = shown["share"], shown["share_low"], shown["share_high"]
    clipping = share * shown["clipping"]
    rounding = share - clipping
    for kind, colour in (("activation", SKY), ("weight", _SILVER)):
        if len(part := rounding[shown["kind"] == kind]):
            axes.barh(part.index, part, color=colour, label=kind)
    if clipping.any():
        axes.barh(shown.index, clipping, left=rounding, color=ORANGE, label="clipping")
    axes.errorbar(
        share,
        shown.index,
        xerr=[share - low, high - share],
        fmt="none",
        color="black",
        linewidth=0.8,
        capsize=2,
        label="95% interval",
    )
    beside = axes.get_yaxis_transform()
    for row, value in enumerate(share):
        axes.text(1.05, row, f"{value:.1%}", transform=beside, ha="right", va="center", size=8)
    name_rows(axes, shown["node"].where(shown["node"] != "", shown["tensor"]))
    axes.set_xlim(0, 1.01 * high.max())
    axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
    which = f"these {len(shown)} of {len(frame)} quantizers hold {share.sum():.0%}"
    axes.set_xlabel(f"share of the error; {which}")
    grid(axes.xaxis)
    legend(axes)
    return figure
