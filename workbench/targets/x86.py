"""How x86 CPUs without VNNI multiply: two neighbouring products are summed in 16 bits.

The kernel's operands are unsigned input codes `a` and signed weight codes `w`, in the order of
`Layer.columns`. So `|a₀ w₀ + a₁ w₁| ≤ LIMIT` must hold.
"""

import numpy as np

from workbench.formats.format import Format
from workbench.formats.grid import Grid
from workbench.formats.integer import INT8, UINT8, Integer
from workbench.graph.graph import Array
from workbench.graph.layer import Layer
from workbench.plan.kernels import Accumulator, CodeLimit

LIMIT = Integer(bits=16).largest


class PairSums(Accumulator):
    def exposes(self, layer: Layer, data: Format, weight: Format) -> bool:
        """Depthwise kernels do not sum in pairs, and other formats have no integer kernel."""
        in_bytes = data.dtype in (UINT8.dtype, INT8.dtype) and weight.dtype == INT8.dtype
        return in_bytes and data.axis is None and not weight.block and not layer.depthwise

    def largest_inputs(self, layer: Layer, grid: Grid, peaks: Array | None) -> Array:
        if peaks is None:
            return np.full(layer.inputs, UINT8.largest, np.float32)
        codes = np.ceil(unsigned_zero(grid) + peaks / grid.step)
        return np.minimum(codes, UINT8.largest).astype(np.float32)

    def least_steps(self, layer: Layer, weight: Array, inputs: Array) -> Array:
        products = layer.blocks(weight) * layer.per_input(inputs)
        if _pairs_vary(layer):
            flat = layer.columns(products)[..., None]
            sums = flat[:, :, :-1] + flat[:, :, 1:]
        else:
            sums = products[:, :, 0::2] + products[:, :, 1::2]
        largest = np.abs(sums, out=sums).max(axis=(2, 3), initial=0).ravel()
        return np.asarray(largest / np.float32(LIMIT - UINT8.largest))  # codes round up by half

    def code_limit(self, layer: Layer, inputs: Array) -> CodeLimit:
        largest, varies = layer.per_column(inputs), _pairs_vary(layer)

        def limit(code: Array, columns: Array, codes: Array) -> Array:
            own, last = np.maximum(largest[:, columns, None], 1), largest.shape[1] - 1
            for partners in (columns - 1, columns + 1) if varies else (columns ^ 1,):
                there = partners.clip(0, last)
                used = (largest[:, there] * (there == partners))[..., None] * codes[:, there]
                code = code.clip(np.ceil((-LIMIT - used) / own), np.floor((LIMIT - used) / own))
            return code

        return limit


PAIR_SUMS = PairSums()


def unsigned_zero(grid: Grid) -> float:
    """Return the operand that stands for zero: signed input codes are moved up."""
    return int(grid.zero_point) - grid.format.limits[0]


def _pairs_vary(layer: Layer) -> bool:
    """Kernels differ in how they pair across the end of an odd number of channels."""
    return bool(layer.inputs // layer.groups % 2)
