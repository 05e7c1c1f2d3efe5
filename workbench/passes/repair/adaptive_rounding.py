from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Array
from workbench.graph.layer import Layer
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft
from workbench.plan.plan import Codes
from workbench.progress import track
from workbench.targets.x86 import LIMIT, in_kernel_order

#: A layer's second moments take the square of its inputs per output in memory.
_MAX_DEPTH = 8192
_BLOCK = 64


@dataclass(frozen=True)
class AdaptiveRounding(Pass):
    """Round weights so as to minimize each layer's output error, not each weight's own.

    As in GPTQ, weights are rounded one input at a time, and each error is offset by the weights
    still to come, as far as the second moments of the input say that they can stand in for it.
    It takes one more pass over the data, and stays within `saturation_guard`'s bound.
    """

    stage = "repair"
    on_by_default = False

    damping: float = option(
        0.01, "How little to trust the moments, as a share of their mean.", low=1e-6
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        layers = []
        for layer in plan.layers():
            if not layer.regular or layer.node.op == "ConvTranspose":
                plan.decline(layer.node, "only a plain Conv, Gemm or MatMul is rounded adaptively")
            elif layer.weight.size // layer.outputs > _MAX_DEPTH:
                plan.decline(layer.node, f"it has more than {_MAX_DEPTH} inputs for each output")
            else:
                layers.append(layer)
        moments = statistics.second_moments(layers)
        for layer in track(layers, "Rounding weights"):
            node, edge = layer.node, layer.weight_edge
            if node.name not in moments:
                plan.decline(node, "calibration saw no values of its input")
                continue
            grid, bounds = plan.numbers.grid(edge), plan.adjustment(node).largest_inputs
            key = self, node.name, plan.numbers.identity(edge), grid, bounds
            codes = statistics.memo(key, partial(self._round, plan, layer, moments[node.name]))
            plan.adjust(node, codes=codes)
            moved = np.mean(codes.values != plan.numbers.codes(edge))
            plan.note(node, "rounded", f"{moved:.0%} of its weights are not at their nearest code")

    def _round(self, plan: Draft, layer: Layer, moments: Array) -> Codes:
        grid, weight = (
            plan.numbers.grid(layer.weight_edge),
            plan.numbers.constant(layer.weight_edge),
        )
        blocks = layer.blocks(weight / grid.spread(grid.step, weight.ndim))
        groups, outputs, inputs, kernel = blocks.shape

        def per_column(vector: Array) -> Array:
            return np.tile(vector.reshape(groups, inputs), kernel)

        if factor := plan.expected_factor(layer.data_edge):
            scale = per_column(factor.values)
            moments = moments / scale[:, :, None] / scale[:, None, :]
        bounds = plan.adjustment(layer.node).largest_inputs
        largest = per_column(bounds.values) if bounds else None
        codes = _round_in_turn(in_kernel_order(blocks), moments, self.damping, largest, inputs % 2)
        blocks = codes.reshape(groups, outputs, kernel, inputs).swapaxes(2, 3)
        return Codes(np.ascontiguousarray(layer.unblock(blocks), grid.dtype), grid)


def _round_in_turn(
    weights: Array, moments: Array, damping: float, largest: Array | None, odd: int
) -> Array:
    """Round `[group, output, column]`, the columns with the strongest inputs first."""
    depth = weights.shape[2]
    power = np.einsum("gii->gi", moments)
    order = np.argsort(-power.sum(axis=0), kind="stable")
    feedback = _feedback(moments, order, damping * power.mean(axis=1) + 1e-20)
    exact = np.ascontiguousarray(weights.swapaxes(1, 2)[:, order])  # [group, turn, output]
    errors, codes = np.zeros_like(exact), np.zeros_like(exact)  # by turn, and by column

    for start in range(0, depth, _BLOCK):
        block = slice(start, min(start + _BLOCK, depth))
        wanted = exact[:, block] + feedback[:, block, :start] @ errors[:, :start]
        for turn in range(block.start, block.stop):
            column = order[turn]
            carried = feedback[:, turn, None, start:turn] @ errors[:, start:turn]
            code = np.rint(wanted[:, turn - start] + carried[:, 0]).clip(-127, 127)
            for partner in (column - 1, column + 1) if odd else (column ^ 1,):
                if largest is not None and 0 <= partner < depth:
                    used = largest[:, partner, None] * codes[:, partner]
                    own = np.maximum(largest[:, column, None], 1)
                    code = code.clip(np.ceil((-LIMIT - used) / own), (LIMIT - used) // own)
            codes[:, column], errors[:, turn] = code, exact[:, turn] - code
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
