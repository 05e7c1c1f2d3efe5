"""One sample's inputs, and what both models answered, in forms to look at or listen to."""

from workbench.exhibits.contents import (
    SIDES,
    Content,
    Exhibit,
    Passages,
    Pictures,
    Ranking,
    Scatter,
    Sounds,
)
from workbench.exhibits.sample import Sample, exhibited, glimpse, title_of

__all__ = [
    "SIDES",
    "Content",
    "Exhibit",
    "Passages",
    "Pictures",
    "Ranking",
    "Sample",
    "Scatter",
    "Sounds",
    "exhibited",
    "glimpse",
    "title_of",
]
