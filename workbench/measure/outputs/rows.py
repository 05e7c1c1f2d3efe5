"""Pairing the rows that two models chose, whatever their order."""

from collections.abc import Sequence

import numpy as np

from workbench.graph.graph import Array

#: Rows are the same if their values differ by less than this share of their ranges, in RMS.
_NEAR = 0.08
#: The most values of a row, in each output, that are looked at.
_COLUMNS = 32


def matched_rows(wanted: Sequence[Array], got: Sequence[Array]) -> tuple[Array, Array]:
    """Return which rows of one side are which of the other's, the nearest pairs taken first.

    Each side is the outputs of one sample, such as boxes, scores and classes, with a row for each
    detection. Whole numbers, such as classes, must be equal.
    """
    counts = len(wanted[0]), len(got[0])
    if not all(counts):
        return np.empty(0, int), np.empty(0, int)
    squares, unlike, columns = np.zeros(counts), np.zeros(counts, bool), 0
    for ours, theirs in zip(wanted, got, strict=True):
        a, b = (each.reshape(len(each), -1) for each in (ours, theirs))
        for column in range(0, min(a.shape[1], b.shape[1]), a.shape[1] // _COLUMNS + 1):
            gaps = a[:, column, None].astype(np.float64) - b[:, column]
            if a.dtype.kind != "f":
                unlike |= gaps != 0
                continue
            # A box's sides are on one scale, and scores are on a scale of 1.
            extent = 1 if np.abs(a[:, column]).max() <= 1 else np.abs(a).max()
            squares, columns = squares + (gaps / extent) ** 2, columns + 1
    distances = np.where(unlike, np.inf, squares / max(columns, 1))
    near = np.argwhere(distances <= _NEAR**2)
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for row, other in near[np.argsort(distances[tuple(near.T)], kind="stable")].tolist():
        if row not in pairs and other not in taken:
            pairs[row] = other
            taken.add(other)
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)
