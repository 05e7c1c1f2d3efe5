"""What is assumed of one output."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from workbench.graph.graph import Array

Kind = Literal["classes", "tokens", "mask", "boxes", "picture", "sound", "embedding", "values"]
#: Of a model's outputs, the first of the earliest kind gives the leading figure.
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, eq=False)
class Output:
    """An output's kind and layout. Its other axes are counted once its samples are along axis 0."""

    name: str
    kind: Kind
    #: Why it is taken for that kind.
    reason: str
    #: The axis of a feed's samples. Without one, they share the feed's figures equally.
    batch_axis: int | None = None
    #: The axis of classes or features. Without one, each value is a decision of its own.
    axis: int | None = None
    #: Whether it holds whole numbers, which are decisions already.
    discrete: bool = False
    #: Whether its values run from 0 to 1. A score then decides at ½, and otherwise at 0.
    probabilities: bool = False
    #: The input that marks its real positions, and the one that holds their tokens.
    padding: str | None = None
    tokens: str | None = None
    #: Whether those tokens are a whole answer, such as a translation, that the float model wrote.
    answers: bool = False
    #: The range of a picture's pixels.
    peak: float = 1.0
    #: What a sample's values usually are, and the places that hold far smaller ones than the rest.
    usual: Array | None = field(default=None, repr=False)
    narrow: tuple[int, Array] | None = field(default=None, repr=False)

    def by_sample(self, array: Array) -> Array:
        """Return a feed's values with its samples along axis 0, or as one sample."""
        return array[None] if self.batch_axis is None else np.moveaxis(array, self.batch_axis, 0)

    def decisions(self, values: Array) -> Array:
        if self.discrete:
            return values
        if self.axis is None:
            return np.asarray(values > (0.5 if self.probabilities else 0))
        return np.asarray(values.argmax(self.axis))
