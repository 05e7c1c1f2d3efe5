"""What a graph computes from its tensors' shapes, as far as that holds for every feed.

A size that can vary stands as a huge number of its own, so an operator that only moves values can
be run on it as on any other.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from onnx import TensorProto

from workbench.errors import WorkbenchError
from workbench.graph.graph import SMALL, Array, Graph, Node
from workbench.graph.operators import RESHAPES
from workbench.io.inference import with_proven_shapes
from workbench.runtime.operators import Operators

_FIRST, _LAST = 2**61, 2**61 + 2**32
#: For each operator that moves values, the inputs that it takes them from.
_MOVED = {
    **dict.fromkeys(RESHAPES | {"Gather", "Slice"}, slice(1)),
    "Concat": slice(None),
    "Where": slice(1, None),
}
_ARITHMETIC = {"Add", "Cast", "ConstantOfShape", "Div", "Equal", "Mod", "Mul", "Neg", "Sub"}


def varies(values: Array) -> Array:
    """Tell which values stand for a size that can vary."""
    if values.dtype != np.int64:
        return np.zeros(values.shape, bool)
    return np.asarray((values >= _FIRST) & (values < _LAST))


def sizes_in(graph: Graph) -> Iterator[tuple[Node, Array]]:
    """Yield the nodes whose results follow from shapes and constants, with those results."""
    shaped, operators, numbers = with_proven_shapes(graph), Operators(graph), dict[object, int]()
    known = {t: a for t, a in graph.constants.items() if a.size <= SMALL and a.dtype.kind in "ib"}

    def number(size: object) -> int:
        return size if isinstance(size, int) else numbers.setdefault(size, _FIRST + len(numbers))

    for node in graph.nodes:
        result, operands = None, [known[t] for t in node.inputs if t in known]
        if node.op == "Shape" and (shape := shaped.shape(node.inputs[0])) is not None:
            names = ((node.inputs[0], axis) if n is None else n for axis, n in enumerate(shape))
            wanted = slice(node.attribute("start"), node.attribute("end"))
            result = np.array(list(map(number, names)), np.int64)[wanted]
        elif len(operands) == len(node.inputs) and _is_sure(node, operands):
            with suppress(WorkbenchError):  # as in a branch that never runs
                result = np.asarray(operators(node, operands)[0])
        if result is not None and result.size <= SMALL:
            known[node.output] = result
            yield node, result


def _is_sure(node: Node, operands: list[Array]) -> bool:
    """Tell whether a node gives the same from the numbers that stand for sizes as from those."""
    varying = [varies(each) for each in operands]
    if node.op in _MOVED:
        del varying[_MOVED[node.op]]
    elif node.op == "Cast" and node.attribute("to") == TensorProto.INT64:
        return True
    elif node.op == "Equal":  # no size is negative
        first, second = operands
        return not np.any(varying[0] & (second >= 0) | varying[1] & (first >= 0))
    return (node.op in _MOVED or node.op in _ARITHMETIC) and not any(map(np.any, varying))
