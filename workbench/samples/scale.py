"""Noticing samples that lack the preprocessing of the others, or that hold nothing."""

from collections.abc import Sequence

import numpy as np

from workbench.samples.inputs import Feed, Input

#: Samples are out of scale if they are this many times the size of all the rest, and at most this
#: share of the data. Other signals than pictures have real bursts, so theirs must be plain errors.
_PICTURES, _OTHERS = (8, 1 / 4), (100, 1 / 16)
_LEAST_SAMPLES = 4
_LEAST_SIDE = 8


class Scales:
    """The size of every sample's values: their mean magnitude, in each float input."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        floats = [each.name for each in inputs if np.dtype(each.dtype).kind == "f"]
        self._sizes: dict[str, list[float]] = {name: [] for name in floats}
        self._pictures: set[str] = set()
        self._first: dict[str, object] = {}
        self._values = 0
        self._varies = False
        #: The float inputs that were given as bytes, with more than two values.
        self.raw: dict[str, None] = {}

    def add(self, feed: Feed, count: int) -> None:
        """Take in a feed of `count` samples, in the types that the user gave."""
        for name, array in feed.items():
            if array.size and not self._varies:
                self._varies = bool(np.any(array != self._first.setdefault(name, array.flat[0])))
                self._values += array.size
            if name not in self._sizes:
                continue
            if array.dtype == np.uint8 and array.max(initial=0) > 1:
                self.raw[name] = None
            if _is_picture(array.shape):
                self._pictures.add(name)
            rows = count if array.shape[:1] == (count,) else 1
            sizes = np.zeros(rows)
            if array.size and array.max() > 0:  # or it may be an additive mask
                sizes = np.abs(array, dtype=np.float32).reshape(rows, -1).mean(1, np.float64)
            self._sizes[name] += np.resize(sizes, count).tolist()

    @property
    def blank(self) -> bool:
        return not self._varies and self._values > len(self._first)

    def outliers(self) -> tuple[str, list[int], float] | None:
        """Return an input, its few samples that dwarf all others, and by how many times."""
        for name, listed in self._sizes.items():
            sizes = np.nan_to_num(listed, posinf=0)
            order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
            if len(order) < _LEAST_SAMPLES:
                continue
            gap, share = _PICTURES if name in self._pictures else _OTHERS
            top = sizes[order[: max(1, int(share * len(order))) + 1]]
            if len(steps := np.flatnonzero(top[:-1] > gap * top[1:])):
                last = steps[-1]
                return name, sorted(order[: last + 1].tolist()), top[last] / top[last + 1]
        return None


def _is_picture(shape: tuple[int, ...]) -> bool:
    if len(shape) not in (3, 4):
        return False
    first, middle, last = shape[-3:]
    channels, *sides = (first, middle, last) if first <= 4 else (last, first, middle)
    return channels in (1, 3, 4) and min(sides) >= _LEAST_SIDE
