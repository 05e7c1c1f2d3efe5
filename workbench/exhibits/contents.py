"""The five forms in which values are shown. The view and the plot can each draw all of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.graph.graph import Array

SIDES = "Float", "Quantized"


class Rank(NamedTuple):
    name: str
    #: The probability that each of the two models gives it.
    shares: tuple[float, float]
    is_label: bool


@dataclass(frozen=True)
class Ranking:
    """The likeliest classes."""

    rows: list[Rank]
    note: str = ""


@dataclass(frozen=True)
class Pictures:
    """Each panel is bytes, as `[row, column, (red, green, blue)]`."""

    panels: dict[str, Array]
    #: What each colour stands for.
    legend: dict[str, str] = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True)
class Sounds:
    """Waves between −1 and 1, with a spectrogram for each. Those span the longest wave."""

    waves: dict[str, Array]
    spectrograms: dict[str, Array]
    note: str = ""


class Span(NamedTuple):
    text: str
    differs: bool = False


@dataclass(frozen=True)
class Passages:
    """Texts, with the parts marked in which they differ."""

    texts: dict[str, list[Span]]
    note: str = ""


@dataclass(frozen=True)
class Scatter:
    """Some of the float model's values, and the other's at the same places."""

    wanted: Array
    got: Array
    note: str = ""


Content = Ranking | Pictures | Sounds | Passages | Scatter


class Exhibit(NamedTuple):
    """An input or an output."""

    name: str
    content: Content
    #: Of an output: its kind, and its figures on this sample.
    summary: str = ""
