"""Hard-sigmoid without an operator.

Quantize `x` to exactly the range in which `clip(a x + b, 0, 1)` rises. Saturation is then the clip,
and the same codes, as values from 0 to 1, are the result.
"""

import math

from workbench.formats.format import Format
from workbench.formats.grid import Grid
from workbench.formats.integer import UINT8, UINT16
from workbench.graph.graph import Node
from workbench.lowering.affine import codes_on
from workbench.lowering.emitter import Emitter, Expansion

#: Codes as values from 0 to 1. In 16 bits, that is the grid on which an NPU gives a sigmoid.
UNIT = Grid.covering(UINT8, 0, 1)
WIDE_UNIT = Grid.of(UINT16, 1 / UINT16.levels)
#: The top of a hard-swish's gate.
ROOT_6 = math.sqrt(6)


def unit_grid(beside: Format) -> Grid:
    """Return the grid from 0 to 1 whose codes are as wide as those of a format."""
    return UNIT if beside.bits == UNIT.format.bits else WIDE_UNIT


class Gate(Expansion):
    """A HardSigmoid that costs nothing: the codes of its input, on another grid."""

    def refusal(self, node: Node) -> str | None:
        return None if self.input_grid(node) else "no grid matches its ramp"

    def input_grid(self, node: Node) -> Grid | None:
        alpha, beta = node.attribute("alpha", 0.2), node.attribute("beta", 0.5)
        if alpha <= 0 or not 0 <= beta <= 1:
            return None
        return Grid.of(UINT8, 1 / (UINT8.steps * alpha), round(UINT8.steps * beta))

    def output_grid(self, node: Node) -> Grid:
        return UNIT

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        codes = emitter.made_as_codes[node.output, UNIT] = codes_on(emitter, node.edge(0), UNIT)
        emitter.rename(emitter.dequantize(codes, UNIT, node.name), result)


GATE = Gate("integer gate", reason="the codes of its input are its result")
