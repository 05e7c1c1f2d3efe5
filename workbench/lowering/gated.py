"""Hard-swish and SiLU in integers: `x × gate(x)`, where a pair's range is the gate's clip."""

import math
from dataclasses import dataclass, replace

import numpy as np

from workbench.formats.grid import Grid
from workbench.formats.integer import INT8, INT32
from workbench.graph.graph import Array, Edge, Node
from workbench.lowering.affine import codes_on, with_constant
from workbench.lowering.emitter import Emitter, Expansion
from workbench.lowering.gate import ROOT_6, unit_grid


@dataclass(frozen=True)
class GateAndMul(Expansion):
    """With `u = x / √6`, a hard-swish is `u × clip(u + √6 / 2, 0, √6)`: an Add and a Mul.

    Where the input is divided by a factor, a depthwise 1×1 Conv multiplies it back in for the gate.
    That is exact, as each channel has a step of its own, and faster than a Mul that broadcasts.
    """

    #: Whether the target has a kernel for a hard-swish whose input has no factor.
    native: bool = False

    def refusal(self, node: Node) -> str | None:
        plain = node.attribute("alpha", 1.0) == 1
        return None if plain else "its gate is not a plain sigmoid"

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        edge, label = node.edge(0), f"{node.name}/gate"
        inputs: tuple[str, ...]
        if node.op == "Swish":
            op, inputs = "Mul", (emitter.deliver(edge), _sigmoid(emitter, edge, label))
        elif emitter.plan.expected_factor(edge):
            unit = unit_grid(emitter.numbers.grid(edge).format)
            op, inputs = "Mul", (emitter.deliver(edge), _whole(emitter, edge, unit, label, 6, 0.5))
        elif self.native:
            op, inputs = node.op, (emitter.deliver(edge),)
        else:
            op, inputs = "Mul", _halves(emitter, edge, label)
        emitter.append(Node(node.name, op, inputs, (result,), node.scope))


GATE_AND_MUL = GateAndMul(
    "integer gate and Mul", reason="it becomes an integer gate and an integer Mul"
)
GATED_KERNEL = GateAndMul("integer", native=True)


def _halves(emitter: Emitter, edge: Edge, label: str) -> tuple[str, str]:
    own = emitter.numbers.grid(edge)
    grid = replace(own, step=np.asarray(own.step / np.float32(ROOT_6)))
    u = emitter.dequantize(codes_on(emitter, edge, grid), grid, edge.tensor)
    ramp = Grid.covering(unit_grid(own.format).format, 0, ROOT_6)
    gate = with_constant(emitter, "Add", u, ROOT_6 / 2, ramp, label)
    return u, emitter.dequantize(gate, ramp, label)


def _sigmoid(emitter: Emitter, edge: Edge, label: str) -> str:
    unit = unit_grid(emitter.numbers.grid(edge).format)
    if emitter.plan.expected_factor(edge):
        reach = math.log(2 * unit.format.steps)  # past this, it is within half a step of 0 or 1
        x = _whole(emitter, edge, Grid.covering(unit.format, -reach, reach), label)
    else:
        x = emitter.deliver(edge)
    gate = emitter.once("Sigmoid", x, name=f"{label}/Sigmoid")
    return emitter.paired(gate, unit, label)


def _whole(
    emitter: Emitter, edge: Edge, grid: Grid, label: str, divisor: float = 1, offset: float = 0
) -> str:
    """Return `x / divisor + offset` on a grid, from an edge that has `x` divided by a factor."""

    def stored(values: Array, on: Grid) -> str:
        return emitter.stored(on.quantize(values), on, label)

    factor, step = emitter.plan.expected_factor(edge), emitter.numbers.grid(edge).step
    assert factor is not None
    gain = factor.spread / np.float32(divisor)
    fitting = np.floor(gain.ravel() * step * INT32.largest)  # with a larger code, ½ would overflow
    weights = Grid.of(INT8.along(0), gain.ravel() / fitting.clip(1, INT8.largest))
    biases = Grid.product(INT32.along(0), weights.step, step)
    constants = stored(gain[:, None], weights), stored(np.full(len(gain), offset), biases)
    x = emitter.deliver(edge)
    result = emitter.once("Conv", x, *constants, name=f"{label}/Conv", group=len(gain))
    return emitter.paired(result, grid, label)
