"""What a rule is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.graph.graph import Array, Node
from workbench.runtime.operators import Operators
from workbench.runtime.trace import Call


@dataclass(frozen=True)
class Backward:
    """A call `y = f(x, …)` with the gradient `g` of its result. Wanted is that of `x`."""

    call: Call
    #: Which operand `x` is.
    index: int
    #: For each result, None if it reaches no output.
    gradients: Sequence[Array | None]
    operators: Operators

    @property
    def node(self) -> Node:
        return self.call.node

    @property
    def x(self) -> Array:
        return np.asarray(self.call.inputs[self.index].array)

    @property
    def y(self) -> Array:
        return np.asarray(self.call.outputs[0].array)

    @property
    def g(self) -> Array:
        return np.zeros_like(self.y) if self.gradients[0] is None else self.gradients[0]

    def operand(self, index: int) -> Any:
        return self.call.inputs[index].array if index < len(self.call.inputs) else None

    def summed(self, gradient: Array) -> Array:
        """Sum a gradient over the axes along which `x` was broadcast."""
        shape = (1,) * (gradient.ndim - self.x.ndim) + self.x.shape
        axes = tuple(axis for axis, size in enumerate(shape) if size != gradient.shape[axis])
        return np.asarray(gradient.sum(axes) if axes else gradient).reshape(self.x.shape)


Rule = Callable[[Backward], Array | None]
