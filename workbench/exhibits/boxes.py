"""A detector's rows as boxes. Which columns are which is worked out from their values."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from workbench.exhibits import canvas
from workbench.exhibits.canvas import BLUE, ORANGE
from workbench.exhibits.contents import SIDES, Pictures
from workbench.exhibits.maps import MODELS
from workbench.graph.graph import Array
from workbench.measure.outputs.rows import matched_rows

#: Rows are drawn from this score, but at least and at most this many.
_SURE, _FEWEST, _MOST = 0.3, 3, 50
#: An output with more values in a row holds something else, such as a mask for each box.
_WIDEST = 8
_BOTH = "#777777"


class _Layout(NamedTuple):
    """The columns of a table of detections."""

    box: slice
    #: Whether a box is its centre and its size, and not two corners.
    centred: bool
    score: int | None
    label: int | None

    @staticmethod
    def of(table: Array, widths: Sequence[int]) -> "_Layout | None":
        """A box is four neighbours of one output: those in the order of corners, and most alike."""
        peaks = np.abs(table).max(axis=0)

        def fitness(start: int) -> tuple[bool, float]:
            box, sizes = table[:, start : start + 4], peaks[start : start + 4]
            return bool(np.mean(box[:, 2:] >= box[:, :2]) > 0.95), sizes.min() / (sizes.max() or 1)

        ends = np.cumsum(widths).tolist()
        starts = [s for end, n in zip(ends, widths, strict=True) for s in range(end - n, end - 3)]
        if not starts:
            return None
        start = max(starts, key=fitness)
        others = [column for column in range(table.shape[1]) if not 0 <= column - start < 4]
        whole = [column for column in others if not np.any(table[:, column] % 1)]
        scores = (column for column in others if column not in whole and peaks[column] <= 1)
        label = max(whole, key=lambda column: np.ptp(table[:, column]), default=None)
        return _Layout(slice(start, start + 4), not fitness(start)[0], next(scores, None), label)

    def corners(self, table: Array) -> Array:
        first, second = np.split(table[:, self.box], 2, axis=1)
        ends = (first - second / 2, first + second / 2) if self.centred else (first, second)
        return np.hstack([np.minimum(*ends), np.maximum(*ends)])

    def shown(self, table: Array) -> list[int]:
        if self.score is None:
            return list(range(len(table)))[:_MOST]
        scores = table[:, self.score]
        count = np.clip(np.sum(scores >= _SURE), _FEWEST, _MOST)
        return list(np.argsort(-scores, kind="stable")[:count])

    def caption(self, row: Array) -> str:
        parts = (self.label, "{:.0f}"), (self.score, "{:.0%}")
        return ": ".join(style.format(row[column]) for column, style in parts if column is not None)


def boxes(wanted: Sequence[Array], got: Sequence[Array], picture: Array | None) -> Pictures | None:
    """Return each model's boxes, and those that lack a match. A side's arrays share their rows."""
    widths = [int(np.prod(each.shape[1:])) for each in wanted]
    narrow = [place for place, width in enumerate(widths) if width <= _WIDEST]
    if not narrow or not len(wanted[0]) + len(got[0]):
        return None
    tables = [
        np.nan_to_num(np.hstack([side[n].reshape(-1, widths[n]) for n in narrow]).astype(float))
        for side in (wanted, got)
    ]
    if (layout := _Layout.of(both := np.vstack(tables), [widths[n] for n in narrow])) is None:
        return None
    reach = layout.corners(both).max()
    shape = (reach or 1,) * 2 if picture is None else picture.shape[:2]
    size = canvas.size_for(shape)
    factors = np.tile(np.divide(size, 1 if reach <= 1.5 else shape[::-1]), 2)

    def drawn(strength: float, *layers: tuple[int, Iterable[int], str]) -> Array:
        image = Image.fromarray(canvas.backdrop(picture, size, strength))
        pen = ImageDraw.Draw(image)
        for side, rows, colour in layers:
            for row in tables[side][list(rows)]:
                box = (layout.corners(row[None])[0] * factors).clip(0, np.tile(size, 2) - 1)
                pen.rectangle(box.tolist(), outline=colour, width=1 if colour == _BOTH else 3)
                if colour != _BOTH and (caption := layout.caption(row)):
                    at = box[0] + 3, box[1] + 1
                    pen.rectangle(pen.textbbox(at, caption, font_size=15), colour)
                    pen.text(at, caption, "white" if colour == BLUE else "black", font_size=15)
        return np.asarray(image)

    ours, theirs = map(layout.shown, tables)
    matched = matched_rows(wanted, got)
    lost, new = (np.setdiff1d(*pair) for pair in zip((ours, theirs), matched, strict=True))
    kept = np.intersect1d(ours, matched[0])
    panels = {
        SIDES[0]: drawn(1, (0, ours, ORANGE)),
        SIDES[1]: drawn(1, (1, theirs, BLUE)),
        "Difference": drawn(0.3, (0, kept, _BOTH), (0, lost, ORANGE), (1, new, BLUE)),
    }
    form = "centre x, y, width, height" if layout.centred else "left, top, right, bottom"
    note = (
        f"Drawn are the best {len(ours)} of {len(tables[0])} rows, and {len(theirs)} of "
        f"{len(tables[1])}: {len(lost)} lost and {len(new)} new. A box is read as {form}."
    )
    return Pictures(panels, MODELS | {"both": _BOTH}, note)
