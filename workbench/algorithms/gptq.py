"""Rounding a weight one input at a time, each error being offset by the inputs still to come."""

import numpy as np

from workbench.formats.format import Format
from workbench.graph.graph import Array
from workbench.plan.kernels import CodeLimit

_BLOCK = 64


def round_in_turn(
    weights: Array,
    moments: Array,
    damping: float,
    format: Format,
    limit: CodeLimit | None,
    steps: Array | None = None,
) -> Array:
    """Round `[group, output, column]`, given in steps, the strongest inputs first.

    `steps` has each weight's step, where those of one output differ.
    """
    depth = weights.shape[2]
    power = np.einsum("gii->gi", moments)
    order = np.argsort(-power.sum(axis=0), kind="stable")
    feedback = _feedback(moments, order, damping * power.mean(axis=1) + 1e-20)
    exact = np.ascontiguousarray(weights.swapaxes(1, 2)[:, order])  # [group, turn, output]
    sizes = np.ones((1, depth, 1), exact.dtype) if steps is None else steps.swapaxes(1, 2)[:, order]
    exact *= sizes
    errors, codes = np.zeros_like(exact), np.zeros_like(exact)  # by turn, and by column

    for start in range(0, depth, _BLOCK):
        block = slice(start, min(start + _BLOCK, depth))
        wanted = exact[:, block] + feedback[:, block, :start] @ errors[:, :start]
        for turn in range(block.start, block.stop):
            column = order[turn]
            carried = feedback[:, turn, None, start:turn] @ errors[:, start:turn]
            code = format.nearest((wanted[:, turn - start] + carried[:, 0]) / sizes[:, turn])
            code = code.clip(*format.usable)
            code = limit(code, column, codes) if limit else code
            codes[:, column], errors[:, turn] = code, exact[:, turn] - code * sizes[:, turn]
    return codes.swapaxes(1, 2)


def _feedback(moments: Array, order: Array, ridge: Array) -> Array:
    """Return how much of each earlier turn's error each turn makes up for.

    That is `A` in `H = (A + I)ᵀ D (A + I)`, from a Cholesky factor of `H` in reverse order.
    """
    backwards = order[::-1]
    matrix = moments[:, backwards][:, :, backwards].astype(np.float64)
    np.einsum("gii->gi", matrix)[:] += ridge[:, None]
    factor = np.linalg.cholesky(matrix)
    factor /= np.einsum("gii->gi", factor)[:, None, :].copy()
    return np.ascontiguousarray(factor[:, ::-1, ::-1].swapaxes(1, 2), np.float32)
