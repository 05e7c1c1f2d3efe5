"""A matrix product whose input gets a step for each row, at run time.

    peak = max |x|, along each row        y = (DQ(Q(x / peak)) @ W) × peak + b

The pair in the middle is static, so a runtime fuses it as any other. No row depends on another.
"""

from dataclasses import replace

import numpy as np

from workbench.formats.grid import Grid
from workbench.formats.integer import UINT8
from workbench.graph.graph import Array, Node
from workbench.graph.layer import Layer
from workbench.lowering.emitter import Emitter, Expansion

#: Stands for the peak of a row of zeros.
LEAST_PEAK = 1e-30
_SIGNED_UNIT = Grid.covering(UINT8, -1, 1)


class PerToken(Expansion):
    """Two reductions find the peak, which is quicker than writing `|x|` out for one."""

    @property
    def token_grid(self) -> Grid:
        return _SIGNED_UNIT

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        layer = Layer.of(emitter.graph, node)
        assert layer is not None
        x, label = emitter.deliver(layer.data_edge), f"{layer.data_edge.tensor}/token"

        def once(op: str, *inputs: str) -> str:
            return emitter.once(op, *inputs, name=f"{label}/{op}")

        last = emitter.store(("last",), "axis", lambda: np.array([-1]))
        high, low = once("ReduceMax", x, last), once("ReduceMin", x, last)
        peak = once("Max", high, once("Neg", low), emitter.scalar(LEAST_PEAK))
        codes = emitter.quantize(once("Mul", x, once("Reciprocal", peak)), self.token_grid, label)
        operands = (
            emitter.dequantize(codes, self.token_grid, label),
            emitter.deliver(layer.weight_edge),
        )

        product, bias = emitter.names.fresh(f"{node.name}/unscaled"), emitter.bias(layer)
        emitter.append(replace(node, inputs=operands, outputs=(product,)))
        scaled = emitter.add(
            "Mul", product, peak, name=f"{node.name}/Mul", output="" if bias else result
        )
        if bias:
            emitter.add("Add", scaled, *bias, name=f"{node.name}/Add", output=result)


def token_peaks(values: Array) -> Array:
    """Return what each row is divided by, as the lowered nodes find it."""
    return np.asarray(np.abs(values).max(-1, keepdims=True, initial=LEAST_PEAK))


PER_TOKEN = PerToken("integer, with a step for each token", static=False)
