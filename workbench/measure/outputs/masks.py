"""Entries that a model has masked out, by setting them far below all the others."""

import numpy as np

from workbench.graph.graph import Array

#: A mask is at least this low, and this many times the size of every other value.
_HIGHEST, _APART = -900, 20


def masked(values: Array) -> Array:
    """Tell which entries are masks, such as −1e4, −1e9 or −inf."""
    if values.dtype.kind != "f" or not np.any(low := values <= _HIGHEST):
        return np.zeros(values.shape, bool)
    others = np.abs(values[~low & np.isfinite(values)])
    if others.size and _APART * float(others.max()) < -float(values[low].max()):
        return np.asarray(low)
    return np.asarray(values.astype(np.float64) <= -1e30)


def without_masks(wanted: Array, got: Array) -> tuple[Array, Array]:
    """Return both with zeros where a mask is still a mask, or where the two are equally unusable.

    A mask that is lost keeps its error, but adds nothing to the signal.
    """
    hidden = masked(wanted)
    if not hidden.any() and np.isfinite(wanted).all():
        return wanted, got
    kept = hidden & (got <= np.maximum(0.9 * wanted, -1e4))
    same = kept | (~np.isfinite(wanted) & ((wanted == got) | (np.isnan(wanted) & np.isnan(got))))
    left = np.where(hidden, _HIGHEST, got)
    return np.where(same | hidden, 0, wanted), np.where(same, 0, left)
