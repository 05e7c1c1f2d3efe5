"""Hard-sigmoid without an operator.

Quantize `x` to exactly the range in which `clip(a x + b, 0, 1)` rises. Saturation is then the clip,
and the same codes, read with step 1/255, are the result.
"""

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Node
from workbench.plan.builder import Builder
from workbench.plan.plan import Form, Tables

#: Codes as values from 0 to 1.
UNIT = Grid.of(1 / 255, np.uint8)

#: The grid of `x + 3` whose codes are the gate of a hard-swish.
SHIFTED_RAMP = Grid.of(6 / 255, np.uint8)

#: Outside this grid a sigmoid is within half a step of 0 or 1.
SIGMOID_RAMP = Grid.of(12.5 / 255, np.uint8, zero_point=128)


def ramp(hard_sigmoid: Node) -> Grid | None:
    """Return the grid whose codes are a HardSigmoid's result, if there is one."""
    alpha, beta = hard_sigmoid.attribute("alpha", 0.2), hard_sigmoid.attribute("beta", 0.5)
    if alpha <= 0 or not 0 <= beta <= 1:
        return None
    return Grid.of(1 / (255 * alpha), np.uint8, round(255 * beta))


def fixed_grid(plan: Tables, tensor: str) -> Grid | None:
    """Return the grid that a tensor must have because it enters or leaves a gate."""
    producer, reader = plan.graph.producer(tensor), plan.graph.sole_reader(tensor)
    if producer and plan.forms.get(producer.name) is Form.GATE:
        return UNIT
    if reader and plan.forms.get(reader.name) is Form.GATE:
        return ramp(reader)
    return None


def build_gate(build: Builder, node: Node, x: str, step: Array, factor: Array | None) -> str:
    """Add the integer gate of a hard-swish or SiLU, whose input is `x`, of this step, × `factor`.

    A depthwise 1×1 Conv multiplies the factor back in. It is exact, since each channel has a step
    of its own, and it is faster than a Mul that broadcasts.
    """
    label, scope = f"{node.name}/gate", node.scope
    offset, ramp = (0, SIGMOID_RAMP) if node.op == "Swish" else (3, SHIFTED_RAMP)

    def integer(op: str, *inputs: str, grid: Grid, **attributes: int) -> str:
        result = build.add(op, *inputs, name=f"{label}/{op}", scope=scope, **attributes)
        return build.quantize(result, grid, label, scope)

    def stored(values: Array, grid: Grid) -> str:
        return build.stored(grid.quantize(values), grid, label, scope)

    if factor is not None:
        weights = Grid.of(factor.ravel() / 127, np.int8, axis=0)
        biases = Grid(weights.step * step, np.zeros(len(factor), np.int32), 0)
        constants = stored(factor[:, None], weights), stored(np.full(len(factor), offset), biases)
        codes = integer("Conv", x, *constants, grid=ramp, group=len(factor))
    elif node.op == "HardSwish":
        three = stored(np.array(offset, np.float32), Grid.covering(0, offset, np.uint8))
        codes = integer("Add", x, three, grid=ramp)
    if node.op == "Swish":
        whole = x if factor is None else build.dequantize(codes, ramp, label, scope)
        codes = integer("Sigmoid", whole, grid=UNIT)
    return build.dequantize(codes, UNIT, label, scope)
