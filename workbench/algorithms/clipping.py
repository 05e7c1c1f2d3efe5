"""Choosing each block's step. A narrower one clips its largest weight, and serves the others."""

from itertools import product

import numpy as np

from workbench.formats.format import Format
from workbench.graph.arrays import pieces
from workbench.graph.graph import Array

#: The steps that are tried, as shares of the one that clips nothing.
_SHARES = np.linspace(1.08, 0.72, 13, dtype=np.float32)
#: This many weights stay in the CPU's cache while they are.
_PIECE = 2**15


def best_steps(weight: Array, steps: Array, power: Array, format: Format) -> Array:
    """Return the steps with the least `Σ power × error²` in each block.

    `weight` is `[input, output]`, `steps` is `[block, output]`, and `power` is that of each input.
    """
    assert format.block
    best = np.empty_like(steps)
    for block, columns in product(range(len(steps)), pieces(steps.shape[1], format.block, _PIECE)):
        rows = slice(block * format.block, (block + 1) * format.block)
        exact, costs = weight[rows, columns] / steps[block, columns], []
        for share in _SHARES:
            error = exact / share
            error -= format.nearest(error.clip(*format.usable))
            costs.append(power[rows] @ np.square(error, out=error) * share**2)
        best[block, columns] = steps[block, columns] * _SHARES[np.argmin(costs, axis=0)]
    return best
