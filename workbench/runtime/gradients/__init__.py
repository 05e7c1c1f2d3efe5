"""From the gradient of a call's results to that of one of its operands.

Most operators go by the rule of their family. One that has none is still priced, by running the
model on from it, so a rule only ever saves time.
"""

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array
from workbench.runtime.gradients import moves, pointwise, sums
from workbench.runtime.gradients.rule import Backward

__all__ = ["FLAT", "Backward", "gradient"]

#: Their results do not change when an operand changes a little.
FLAT = frozenset({"Ceil", "Floor", "Hardmax", "Round", "Sign"})

_RULES = moves.RULES | pointwise.RULES | sums.RULES


def gradient(step: Backward) -> Array | None:
    """Return the gradient of an operand, or None if no rule gives it."""
    rule, x = _RULES.get(step.node.op), step.operand(step.index)
    if rule is None or isinstance(x, list) or x.dtype != np.float32:
        return None
    try:
        return rule(step) if x.size else x
    except WorkbenchError:  # the runtime has no kernel for what the rule runs
        return None
