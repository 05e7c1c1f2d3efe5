"""What every figure shares: its look, and showing a model's names as plain text."""

import io
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure, FigureBase
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter

from workbench.plots.fonts import families, legible

# Okabe and Ito's palette, which stays distinct under every common colour blindness.
BLUE, SKY, ORANGE, RED, GREY = "#0072B2", "#56B4E9", "#E69F00", "#D55E00", "#777777"

WIDTH = 10.0
#: As many names as fit side by side across a figure.
NAMES = 64
#: The length to which a name on an axis is cut.
LETTERS = 32


class NotebookFigure(Figure):
    """A figure that Jupyter can show although pyplot was never imported."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            if needed := families(text.get_text()):
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *needed])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def canvas(
    title: str, height: float, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a titled figure and its axes."""
    figure = sheet(title, height)
    return figure, axes_in(figure, rows, columns, **options)


def sheet(title: str, height: float) -> Figure:
    figure = NotebookFigure(figsize=(WIDTH, height), dpi=100, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontsize=11, fontweight="bold", parse_math=False)
    return figure


def axes_in(figure: FigureBase, rows: int = 1, columns: int = 1, **options: Any) -> list[Axes]:
    panels: list[Axes] = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.set_axisbelow(True)
        axes.xaxis.label.set_fontsize(9)
        axes.yaxis.label.set_fontsize(9)
    return panels


def notice(title: str, reason: str) -> Figure:
    """Return a figure that says why there is nothing to draw."""
    figure, (axes,) = canvas(title, 1.2)
    axes.set_axis_off()
    axes.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, parse_math=False)
    return figure


def table(source: Any, name: str) -> pd.DataFrame:
    """Return a result's table, or `source` itself if it is one."""
    frame = source if isinstance(source, pd.DataFrame) else getattr(source, name)
    return frame.reset_index(drop=True)


def short(name: object, limit: int = LETTERS) -> str:
    """Return a name on one line, without its middle if it is long."""
    text = legible("".join(each if each.isprintable() else " " for each in str(name)))
    head = limit // 4
    return text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}"


def abridged(names: Iterable[object]) -> list[str]:
    """Shorten paths by the parts that say least: those with no number, the commonest first."""
    paths = [str(name).split("/") for name in names]
    uses = Counter(part for path in paths for part in set(path))
    labels = []
    for path in paths:
        if len("/".join(path)) > LETTERS:
            path[-1] = path[-1].removesuffix("_output_0")
        plain = [part for part in path[:-1] if not any(map(str.isdigit, part))]
        for part in sorted(plain, key=lambda part: -uses[part]):
            if len("/".join(path)) > LETTERS:
                path.remove(part)
        labels.append(short("/".join(path)))
    return labels


def name_columns(axes: Axes, names: Sequence[str], notable: Iterable[int] = ()) -> None:
    """Name the positions along x: the notable ones in red, and as many others as have room."""
    gap = math.ceil(len(names) / NAMES)
    marked = [int(position) for position in notable]
    chosen: list[int] = []
    for position in [*marked, *range(len(names))]:
        if all(abs(position - other) >= gap for other in chosen):
            chosen.append(position)
    chosen.sort()
    every = abridged(names)
    labels = [every[position] for position in chosen]
    axes.set_xticks(chosen, labels, rotation=90, fontsize=7, parse_math=False)
    for position, label in zip(chosen, axes.get_xticklabels(), strict=True):
        if position in marked:
            label.set(color=RED, fontweight="bold")
    axes.set_xlim(-0.75, len(names) - 0.25)


def name_rows(axes: Axes, names: Iterable[object]) -> None:
    """Name the positions along y, from the top down."""
    labels = abridged(names)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def logarithmic(axes: Axes) -> None:
    """Make y logarithmic, with plain labels: mathtext's parser is not safe across threads."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    low, high = axes.get_ylim()
    if high < 20 * low:
        axes.set_ylim(math.sqrt(low * high / 20), math.sqrt(low * high * 20))
    if high < 100 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    grid(axes.yaxis)


def grid(axis: Axis) -> None:
    axis.grid(color="#E5E5E5", linewidth=0.6)


def legend(axes: Axes) -> None:
    """Put the legend above the axes, where it hides nothing."""
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, fontsize=8, borderpad=0
    )
