"""What a plan needs to know about the runtime that it is made for."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rules:
    """Which operators have integer kernels, and which pairs and types those need."""

    #: Operators that run in integers once they have their pairs.
    kernels: frozenset[str]
    #: Operators whose kernel also needs a pair on its output.
    need_output_pair: frozenset[str]
    #: Whether activations are signed, with zero point 0. Otherwise they are unsigned.
    symmetric: bool = False
    #: Whether biases are stored as int32.
    integer_bias: bool = True
    #: Whether a residual Add takes a pair on its skip operand alone.
    skip_only: bool = False
    #: Whether a product loses its integer kernel by merging with a float Add or clamp after it.
    fragile_products: bool = False
    #: Whether a Mul by a constant costs nothing, because it joins the kernel before it.
    free_scaling: bool = False
    #: Activations that the kernel before them computes, so that its integers reach across them.
    absorbed: frozenset[str] = frozenset()
    #: Operators that hand their inputs' scale on, so that a pair to repeat it would only cost time.
    hand_scale_on: frozenset[str] = frozenset()

    def activation_type(self, bits: int) -> np.dtype[np.integer]:
        return np.dtype(f"{'int' if self.symmetric else 'uint'}{bits}")
