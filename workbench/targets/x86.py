"""How x86 CPUs without VNNI multiply: two neighbouring products are summed in 16 bits."""

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Array
from workbench.graph.layer import Layer
from workbench.plan.numbers import Numbers

LIMIT = np.iinfo(np.int16).max


def is_exposed(numbers: Numbers, layer: Layer) -> bool:
    """Tell whether a layer runs in a kernel that sums in pairs. Depthwise kernels do not."""
    if layer.depthwise or layer.data_edge not in numbers.plan.quantizers:
        return False
    grid = numbers.grid(layer.data_edge)
    return grid.dtype.itemsize == 1 and grid.axis is None


def largest_inputs(
    numbers: Numbers, statistics: Statistics, layer: Layer, headroom: float
) -> Array:
    """Return the largest unsigned code to expect in each input channel."""
    grid, pair = numbers.grid(layer.data_edge), numbers.plan.quantizers[layer.data_edge][-1]
    summary = statistics.channels_of(layer)
    if summary is None:
        return np.full(layer.inputs, 255, np.float32)
    high = np.maximum(summary.high, 0) / (pair.factor.values if pair.factor else 1)
    zero = int(grid.zero_point) - np.iinfo(grid.dtype).min
    return np.minimum(np.ceil(zero + headroom * high / grid.step), 255).astype(np.float32)


def in_kernel_order(blocks: Array) -> Array:
    """Flatten blocks to `[group, output, kernel × input]`, the order in which they are summed."""
    return blocks.swapaxes(2, 3).reshape(*blocks.shape[:2], -1)


def largest_pair_sums(products: Array) -> Array:
    """Return the largest sum of two neighbouring products for each output channel of blocks."""
    if products.shape[2] % 2:  # kernels differ in how they pair across the end of the channels
        flat = in_kernel_order(products)[..., None]
        sums = flat[:, :, :-1] + flat[:, :, 1:]
    else:
        sums = products[:, :, 0::2] + products[:, :, 1::2]
    return np.asarray(np.abs(sums, out=sums).max(axis=(2, 3), initial=0).ravel())
