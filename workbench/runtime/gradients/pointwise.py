"""Operators that compute each value from those at the same place."""

from functools import partial

import numpy as np

from workbench.graph.graph import Array
from workbench.runtime.gradients.rule import Backward, Rule

#: Curves that bend at a scale of about 1, and those that look the same at any scale.
_CURVES = (
    "Atan", "Celu", "Cos", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "Mish", "Selu",
    "Sigmoid", "Sin", "Softplus", "Softsign", "Swish", "Tanh",
    *(f"com.microsoft::{name}Gelu" for name in ("", "Bias", "Fast", "Quick")),
)  # fmt: skip
_SCALE_FREE = (
    "Abs", "Clip", "LeakyRelu", "Log", "Max", "Mean", "Min", "Neg", "Pow", "PRelu", "Reciprocal",
    "Sqrt",
)  # fmt: skip
_NUDGE = 2**-8


def _difference(step: Backward, relative: bool) -> Array:
    """The runtime itself gives the slope: `(f(x + h) − f(x)) / h`."""
    operands = step.call.operands
    nudge = step.x * _NUDGE if relative else _NUDGE
    operands[step.index] = step.x + nudge
    slope = np.asarray(step.call.run(operands)[0] - step.y)
    slope /= nudge
    slope[~np.isfinite(slope)] = 0
    slope *= step.g
    return step.summed(slope)


def _quotient(step: Backward) -> Array:
    divided = step.g / step.operand(1)
    return step.summed(-divided * step.y if step.index else divided)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_CURVES, partial(_difference, relative=False)),
    **dict.fromkeys(_SCALE_FREE, partial(_difference, relative=True)),
    **dict.fromkeys(("Add", "Sum"), lambda step: step.summed(step.g)),
    "Cast": lambda step: step.g if step.y.dtype == np.float32 else None,
    "Div": _quotient,
    "Mul": lambda step: step.summed(step.g * step.operand(1 - step.index)),
    "Relu": lambda step: step.g * (step.y > 0),
    "Sub": lambda step: step.summed(-step.g if step.index else step.g),
}
