"""Hard-swish and SiLU in integers: `x × gate(x)`, where the gate is a code read from 0 to 1."""

import numpy as np

from workbench.formats.grid import Grid
from workbench.formats.integer import INT8, INT32, UINT8
from workbench.graph.graph import Array, Node
from workbench.lowering.emitter import Emitter, Expansion
from workbench.lowering.gate import UNIT

#: The grid of `x + 3` whose codes are the gate of a hard-swish.
_SHIFTED_RAMP = Grid.covering(UINT8, 0, 6)
#: Outside this grid a sigmoid is within half a step of 0 or 1.
_SIGMOID_RAMP = Grid.of(UINT8, 12.5 / UINT8.steps, zero_point=UINT8.levels // 2)


class GateAndMul(Expansion):
    """Where the input is divided by a factor, a depthwise 1×1 Conv multiplies it back in.

    That is exact, as each channel has a step of its own, and faster than a Mul that broadcasts.
    """

    def refusal(self, node: Node) -> str | None:
        plain = node.attribute("alpha", 1.0) == 1
        return None if plain else "its gate is not a plain sigmoid"

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        x = emitter.deliver(node.edge(0))
        emitter.append(Node(node.name, "Mul", (x, _gate(emitter, node, x)), (result,), node.scope))


GATE_AND_MUL = GateAndMul(
    "integer gate and Mul", reason="it becomes an integer gate and an integer Mul"
)


def _gate(emitter: Emitter, node: Node, x: str) -> str:
    label, edge = f"{node.name}/gate", node.edge(0)
    offset, ramp = (0, _SIGMOID_RAMP) if node.op == "Swish" else (3, _SHIFTED_RAMP)

    def integer(op: str, *inputs: str, grid: Grid, group: int | None = None) -> str:
        result = emitter.once(op, *inputs, name=f"{label}/{op}", group=group)
        return emitter.quantize(result, grid, label)

    def stored(values: Array, grid: Grid) -> str:
        return emitter.stored(grid.quantize(values), grid, label)

    if expected := emitter.plan.expected_factor(edge):
        factor = expected.spread
        weights = Grid.of(INT8.along(0), factor.ravel() / INT8.largest)
        biases = Grid.product(INT32.along(0), weights.step, emitter.numbers.grid(edge).step)
        constants = stored(factor[:, None], weights), stored(np.full(len(factor), offset), biases)
        codes = integer("Conv", x, *constants, grid=ramp, group=len(factor))
    elif node.op == "HardSwish":
        three = stored(np.array(offset, np.float32), Grid.covering(UINT8, 0, offset))
        codes = integer("Add", x, three, grid=ramp)
    if node.op == "Swish":
        whole = emitter.dequantize(codes, ramp, label) if expected else x
        codes = integer("Sigmoid", whole, grid=UNIT)
    return emitter.dequantize(codes, UNIT, label)
