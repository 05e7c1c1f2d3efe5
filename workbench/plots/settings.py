"""Figures that compare settings: flipping each pass, and accuracy against latency."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.plots.canvas import BLUE, GREY, canvas, grid, legend, name_rows, notice, short
from workbench.result import Result
from workbench.tuning.trials import trial_table

#: How many settings are numbered and listed, those on a Pareto front first.
KEYED = 12
_CHANGES = {"metric": "the metric", "sqnr": "SQNR (dB)", "latency": "latency (ms)"}


def ablation(frame: pd.DataFrame) -> Figure:
    """Draw what flipping each pass changes, from the table of `Workbench.ablate`."""
    title, frame = "What flipping each pass changes", frame.reset_index(drop=True)
    if frame.empty:
        return notice(title, "No pass was flipped.")
    figure, panels = canvas(title, 1.4 + 0.22 * len(frame), columns=3, sharey=True)
    for axes, (name, words) in zip(panels, _CHANGES.items(), strict=True):
        delta, low, high = (
            frame[f"{name}_{end}"].astype(float) for end in ("delta", "low", "high")
        )
        finite = np.isfinite(delta)
        clear = finite & ((low > 0) | (high < 0))
        axes.axvline(0, color="black", linewidth=0.6)
        axes.hlines(frame.index, low, high, color=GREY, linewidth=1, label="95% interval")
        sure, unsure = delta[clear], delta[finite & ~clear]
        axes.plot(sure, sure.index, "o", color=BLUE, ms=5, label="measurable")
        axes.plot(unsure, unsure.index, "o", color=GREY, mfc="white", ms=4, label="not measurable")
        for row in np.flatnonzero(~finite).tolist():
            text = {np.inf: "exact", -np.inf: "no longer exact"}.get(delta[row], "not measured")
            across = axes.get_yaxis_transform()
            axes.text(0.02, row, text, transform=across, va="center", fontsize=7, color=GREY)
        axes.set_xlabel(f"change in {words}")
        axes.locator_params(axis="x", nbins=5)
        grid(axes.yaxis)
    flips = zip(frame["name"], frame["enabled"], strict=True)
    name_rows(panels[0], (f"{name} {'off' if enabled else 'on'}" for name, enabled in flips))
    handles, _ = panels[0].get_legend_handles_labels()
    figure.legend(handles=handles, loc="outside lower right", ncols=3, frameon=False, fontsize=8)
    return figure


def tradeoff(results: Iterable[Result] | Mapping[str, Result] | pd.DataFrame) -> Figure:
    """Draw accuracy against speed, with 95% intervals and the Pareto front.

    `results` may be a mapping from the names to show, or the table of `Workbench.trials`.
    Speed is relative to the float model of the same rounds, which cancels the machine's drift.
    """
    title, metric, reference = "Accuracy against latency", "metric", None
    if isinstance(results, pd.DataFrame):
        frame = results.reset_index(drop=True)
    else:
        named: Mapping[Any, Result] = (
            results if isinstance(results, Mapping) else {each.recipe: each for each in results}
        )
        frame = trial_table({name: (r.accuracy, r.latency) for name, r in named.items()})
        for result in named.values():
            metric, reference = short(result.accuracy.figure.title), result.accuracy.reference
    if frame["speedup"].isna().all():
        return notice(title, "No setting has been timed.")

    fronts_first = (frame["pareto"] | frame["sqnr_pareto"]).sort_values(
        ascending=False, kind="stable"
    )
    keyed = sorted(fronts_first.index[:KEYED])
    times = frame["ms"].map("{:.3g} ms".format).where(frame["ms"].notna(), "not timed")
    lines = [
        f"{number:>2}  {times[row]:>9}  {short(frame['recipe'][row], 120)}"
        for number, row in enumerate(keyed, 1)
    ]
    if len(frame) > len(keyed):
        lines.append(f"and {len(frame) - len(keyed)} more, without numbers")
    figure, (by_metric, by_sqnr) = canvas(title, 4 + 0.14 * len(lines), columns=2, sharex=True)
    _front(by_metric, frame, "metric", "pareto", keyed)
    _front(by_sqnr, frame, "sqnr", "sqnr_pareto", keyed)
    by_metric.set_ylabel(metric, parse_math=False)
    by_sqnr.set_ylabel("SQNR of the worst output (dB)")
    if reference is not None and np.isfinite(reference):
        by_metric.axhline(reference, color="black", linewidth=0.8, linestyle=":")
    legend(by_sqnr)
    figure.supxlabel(
        "\n".join(lines), x=0.01, ha="left", fontsize=8, family="monospace", parse_math=False
    )
    return figure


def _front(axes: Axes, frame: pd.DataFrame, column: str, on_front: str, keyed: list[int]) -> None:
    frame = frame[np.isfinite(frame[column]) & frame["speedup"].notna()]
    x, y = frame["speedup"], frame[column]
    front = frame[frame[on_front]].sort_values("speedup").index
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":", label="float model")
    if len(frame):
        prepared = frame["preparing_speedup"].median()
        axes.axvline(prepared, color=GREY, linewidth=0.8, linestyle="--", label="prepared float")
    axes.hlines(y, frame["speedup_low"], frame["speedup_high"], color="#BBBBBB", linewidth=1)
    axes.vlines(x, frame[f"{column}_low"], frame[f"{column}_high"], color="#BBBBBB", linewidth=1)
    axes.plot(x.drop(front), y.drop(front), "o", color=GREY, mfc="white", ms=5, label="beaten")
    axes.plot(x[front], y[front], "o-", color=BLUE, ms=6, ds="steps-pre", label="Pareto front")
    for number, row in enumerate(keyed, 1):
        if row in frame.index:
            corner = ((4, 4), (4, -10), (-9, 4), (-9, -10))[number % 4]  # neighbours often coincide
            point = x[row], y[row]
            axes.annotate(str(number), point, corner, textcoords="offset points", fontsize=8)
    axes.set_xlabel("speed, as a multiple of the float model's")
    axes.margins(0.08)
