"""What a detector gives: a possible cause, its evidence, and the changes that might mend it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.diagnose.remedies import Remedy
from workbench.errors import listed
from workbench.measure.accuracy import Accuracy
from workbench.measure.comparison import Comparison
from workbench.quantization import Quantization

Kind = Literal["accuracy", "speed", "data"]

#: A finding's weight, in dB or their worth in speed, from which it is kept, and each severity.
LOW, MEDIUM, HIGH = 1.0, 3.0, 6.0


@dataclass(frozen=True)
class Suspect:
    """A cause for which the model or the data holds evidence. Measuring decides if it matters."""

    cause: str
    kind: Kind
    nodes: Sequence[str]
    evidence: str
    remedies: Sequence[Remedy] = ()
    #: What to do if no recipe mends it.
    advice: str = ""
    #: The SQNR that it would leave if it were the only source of error.
    alone: float | None = None
    #: The bounds that its evidence sets on its weight, whatever a fix is measured to gain.
    least_weight: float = 0.0
    most_weight: float = math.inf
    #: Whether the calibration data plainly holds it, so that it comes back with any new ranges.
    in_data: bool = False
    #: Whether it hides every other error until it is mended.
    hides: bool = False
    #: For a speed cause, the share of the model's time that it takes.
    share: float = 1.0
    #: How to measure a result, if this machine's runtime would not show the harm.
    emulate: Callable[[Quantization], Accuracy] | None = None
    #: For a data cause, what following its advice was measured to change.
    advised: Comparison | None = None


def cost(alone: float, without: float) -> float:
    """Return the dB that a model loses when a cause's noise is added to its own."""
    alone, without = np.clip([alone, without], -60, 120)
    return float(10 * np.log10(1 + 10 ** ((without - alone) / 10)))


def tallied(ops: Iterable[str]) -> str:
    """Say how many there are of each operator, the most common first."""
    return listed(f"{count} {op}" for op, count in Counter(ops).most_common())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
