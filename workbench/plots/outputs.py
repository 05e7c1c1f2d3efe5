"""A figure of what both models answered for one sample."""

import textwrap
from itertools import groupby
from unicodedata import east_asian_width

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.offsetbox import AnchoredOffsetbox, HPacker, TextArea, VPacker
from matplotlib.patches import Patch

from workbench.exhibits import (
    SIDES,
    Content,
    Passages,
    Pictures,
    Ranking,
    Sample,
    Scatter,
    Sounds,
    exhibited,
)
from workbench.measure.measurement import Measurement
from workbench.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    WIDTH,
    axes_in,
    grid,
    legend,
    name_rows,
    sheet,
    short,
)
from workbench.plots.fonts import legible

#: The outputs that are drawn, and the letters in a line of text.
_OUTPUTS, _LINE = 4, 118
Line = list[tuple[str, bool]]


def outputs(result: Measurement, sample: int | None = None) -> Figure:
    """Draw both models' outputs for an evaluation sample: by default the one that changed most."""
    return drawn(exhibited(result, result.worst_samples["sample"][0] if sample is None else sample))


def drawn(sample: Sample) -> Figure:
    shown, count = [*sample.inputs, *sample.outputs[:_OUTPUTS]], len(sample.outputs)
    heights = [0.55 + _height(each.content) for each in shown]
    title = short(sample.title, 80) + f": {_OUTPUTS} of {count} outputs" * (count > _OUTPUTS)
    figure = sheet(title, 0.35 + sum(heights))
    parts = figure.subfigures(len(shown), squeeze=False, height_ratios=heights).flat
    for part, (name, content, summary) in zip(parts, shown, strict=True):
        heading = f"{short(name, 60)}, {summary or 'the input'}\n{short(content.note, 150)}".strip()
        part.suptitle(heading, x=0.01, ha="left", fontsize=9, parse_math=False)
        match content:
            case Ranking():
                _ranking(part, content)
            case Pictures():
                _pictures(part, content)
            case Sounds():
                _sounds(part, content)
            case Passages():
                _passages(part, content)
            case Scatter():
                _scatter(part, content)
    return figure


def _height(content: Content) -> float:
    match content:
        case Ranking(rows):
            return 0.5 + 0.27 * len(rows)
        case Pictures(panels, keys):
            height, width, _ = next(iter(panels.values())).shape
            return min(WIDTH / 3 * height / width, 3.3 if len(panels) > 1 else 1.5) + 0.3 * bool(
                keys
            )
        case Sounds(waves):
            return 0.3 + 1.2 * len(waves)
        case Passages():
            return 0.18 * len(_lines(content))
        case Scatter():
            return 2.4


def _ranking(part: SubFigure, ranking: Ranking) -> None:
    (axes,) = axes_in(part)
    places, shares = np.arange(len(ranking.rows)), np.array([row.shares for row in ranking.rows])
    for side, shift, colour, own in zip(SIDES, (-0.2, 0.2), (ORANGE, BLUE), shares.T, strict=True):
        bars = axes.barh(places + shift, own, 0.4, color=colour, label=side.lower())
        axes.bar_label(bars, fmt="{:.1%}", fontsize=7, padding=2)
    name_rows(axes, (row.name + " (the label)" * row.is_label for row in ranking.rows))
    axes.margins(x=0.08)
    axes.xaxis.set_major_formatter("{x:.0%}")
    legend(axes)


def _pictures(part: SubFigure, pictures: Pictures) -> None:
    for axes, (title, panel) in zip(axes_in(part, 1, 3), pictures.panels.items(), strict=False):
        axes.imshow(panel)
        axes.set_anchor("W")
        axes.set_title(title * (len(pictures.panels) > 1), fontsize=9, loc="left")
    for axes in part.axes:
        axes.set_axis_off()
    if keys := [Patch(color=colour, label=short(text)) for text, colour in pictures.legend.items()]:
        box = part.legend(
            handles=keys, loc="outside lower left", ncols=8, frameon=False, fontsize=8
        )
        for text in box.get_texts():
            text.set_parse_math(False)


def _sounds(part: SubFigure, sounds: Sounds) -> None:
    """The rate is not known, so the axes count values."""
    panels, longest = (
        axes_in(part, len(sounds.waves), sharex=True),
        max(map(len, sounds.waves.values())),
    )
    for axes, (title, spectrogram) in zip(panels, sounds.spectrograms.items(), strict=True):
        axes.imshow(spectrogram, aspect="auto", extent=(0, longest, 0, 0.5))
        axes.set_ylabel(f"{title}\nfrequency / rate")
    panels[-1].set_xlabel("time, in values of the wave")


def _passages(part: SubFigure, passages: Passages) -> None:
    (axes,) = axes_in(part)
    axes.set_axis_off()

    def run(text: str, differs: bool) -> TextArea:
        look = {"color": RED, "weight": "bold"} if differs else {}
        return TextArea(
            text, textprops={"family": "monospace", "size": 9, "parse_math": False} | look
        )

    rows = [HPacker(0, 0, children=[run(*each) for each in line]) for line in _lines(passages)]
    text = VPacker(0, 3, children=list(rows))
    axes.add_artist(AnchoredOffsetbox("upper left", pad=0, borderpad=0, child=text, frameon=False))


def _lines(passages: Passages) -> list[Line]:
    """Wrap each text beside its title, in runs of letters that differ or do not."""
    lines = []
    for title, spans in passages.texts.items():
        letters = [(each, differs) for text, differs in spans for each in legible(text)]
        whole = "".join(each if each.isprintable() else " " for each, _ in letters)
        start, width = 0, _LINE // 2 if "W" in map(east_asian_width, whole) else _LINE - 11
        for piece in textwrap.wrap(whole, width, drop_whitespace=False) or [""]:
            marks = zip(piece, (differs for _, differs in letters[start:]), strict=False)
            runs = [
                ("".join(a for a, _ in run), mark) for mark, run in groupby(marks, lambda m: m[1])
            ]
            lines.append([(f"{title * (start == 0):<11}", False), *runs])
            start += len(piece)
    return lines


def _scatter(part: SubFigure, scatter: Scatter) -> None:
    both, apart = axes_in(part, 1, 2)
    both.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    apart.axhline(0, color=GREY, linewidth=0.6)
    difference = scatter.got - scatter.wanted
    for axes, values, title in (both, scatter.got, "quantized"), (apart, difference, "difference"):
        axes.plot(scatter.wanted, values, ".", color=BLUE, ms=3)
        axes.set(xlabel="float", ylabel=title)
        grid(axes.yaxis)
