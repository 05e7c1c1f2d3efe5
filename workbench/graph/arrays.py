"""Looking at an array along one of its axes."""

import math
from collections.abc import Iterator

import numpy as np

from workbench.graph.graph import Array


def along(vector: Array, axis: int, rank: int) -> Array:
    """Shape a vector so that it broadcasts along one axis of a tensor."""
    return vector.reshape(-1, *[1] * (rank - 1 - axis % rank))


def by_channel(array: Array, axis: int) -> Array:
    """View a tensor as `[outer, channel, inner]`. One that lacks the axis has a single channel."""
    if not -array.ndim <= axis < array.ndim:
        return array.reshape(-1, 1, 1)
    return array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)


def abs_max(array: Array, axis: int | None = None) -> Array:
    """Return the largest magnitude of an array, or that for each index of one axis."""
    others = None if axis is None else tuple(a for a in range(array.ndim) if a != axis)
    return np.asarray(np.maximum(array.max(others, initial=0), -array.min(others, initial=0)))


def levelled(rows: Array) -> Array:
    """Scale long rows down. With no step to share, a huge token counts for no more than another."""
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.asarray(rows * np.minimum(np.median(lengths) / np.maximum(lengths, 1e-30), 1))


def pieces(count: int, size: int, values: int = 2**17) -> Iterator[slice]:
    """Yield runs of `count` rows of some size, with as many values as stay in a CPU's cache."""
    step = max(values // max(size, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))
