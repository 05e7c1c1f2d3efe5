"""Rounding a weight a few inputs at a time, each error being offset by the inputs still to come."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workbench.formats.format import Format
from workbench.graph.graph import Array
from workbench.plan.kernels import CodeLimit

#: A weight is rounded in about this many turns. The inputs of one turn do not offset each other.
_TURNS = 64


class Feedback(NamedTuple):
    """In which order inputs are rounded, and how much of each earlier error each makes up for."""

    order: Array
    #: Where each turn starts in that order, and where the last one ends.
    bounds: Array
    #: `A` in `H = (A + I)ᵀ D (A + I)`, from a Cholesky factor of the moments in reverse order.
    values: Array

    @staticmethod
    def of(moments: Array, damping: float) -> "Feedback":
        power = np.einsum("gii->gi", moments)
        order, bounds = _turns(power.sum(axis=0))
        matrix = moments.take(order[::-1], 1).take(order[::-1], 2).astype(np.float64)
        diagonal = np.einsum("gii->gi", matrix)
        diagonal += damping * (diagonal + np.median(power, axis=1, keepdims=True)) + 1e-20
        factor = np.linalg.cholesky(matrix)
        factor /= np.einsum("gii->gi", factor)[:, None, :].copy()
        values = np.ascontiguousarray(factor[:, ::-1, ::-1].swapaxes(1, 2), np.float32)
        for start, end in pairwise(bounds):  # the errors within a turn are not known to each other
            own = values[:, start:end]
            if end - start > 1:
                own[..., :start] = np.linalg.inv(own[..., start:end]) @ own[..., :start]
        return Feedback(order, bounds, values)


def _turns(power: Array) -> tuple[Array, Array]:
    """The strongest inputs go first, in the smallest turns.

    No turn has two neighbours, whose codes limit each other.
    """
    order = np.argsort(-power, kind="stable")
    turn = np.arange(len(order))
    if len(order) > _TURNS:
        turn = 2 * (np.sqrt(turn / len(order)) * _TURNS / 2).astype(int) + order % 2
    place = np.argsort(turn, kind="stable")
    return order[place], np.flatnonzero(np.diff(turn[place], prepend=-1, append=-1))


def round_in_turn(
    weights: Array,
    sizes: Array | np.float32,
    feedback: Feedback,
    format: Format,
    limit: CodeLimit | None,
) -> Array:
    """Round `[group, output, column]`, given in steps. `sizes` are what a step of each is worth."""
    order, bounds = feedback.order, feedback.bounds
    exact = weights.swapaxes(1, 2)[:, order]  # [group, place in the order, output]
    sizes = np.broadcast_to(sizes, (1, 1, len(order)) if np.ndim(sizes) == 0 else sizes.shape)
    sizes = sizes.swapaxes(1, 2)[:, order]
    errors, codes = np.zeros(exact.shape, np.float32), np.zeros(exact.shape, np.float32)
    for start, end in pairwise(bounds):
        turn, columns = slice(start, end), order[start:end]
        carried = feedback.values[:, turn, :start] @ errors[:, :start]
        code = format.nearest(exact[:, turn] + carried / sizes[:, turn]).clip(*format.usable)
        code = limit(code, columns, codes) if limit else code
        codes[:, columns], errors[:, turn] = code, (exact[:, turn] - code) * sizes[:, turn]
    return codes.swapaxes(1, 2)
