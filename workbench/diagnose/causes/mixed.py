"""Values of different kinds under one step: in a Concat, or side by side in an output."""

import numpy as np

from workbench.diagnose.suspect import HIGH, counted
from workbench.diagnose.tensors import QuantizedTensor, Sign
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import CLAMPS, MOVES, POOLS

#: Parts whose ranges are this many times apart cost the narrower one two bits.
_APART = 4
#: In an output, nothing averages the error away, and SQNR sees only the wide part.
_APART_IN_OUTPUT = 16

_CARRIERS = MOVES | CLAMPS | POOLS


def mixed_ranges(tensor: QuantizedTensor) -> Sign | None:
    return _joined(tensor) or _sharing(tensor) or _in_output(tensor)


def _joined(tensor: QuantizedTensor) -> Sign | None:
    """The result of a Concat, or what is made of it by moving values."""
    graph = tensor.experiment.graph
    concat = graph.producer(tensor.name)
    while concat and concat.op in _CARRIERS:
        concat = graph.producer(concat.inputs[0])
    if concat is None or concat.op != "Concat":
        return None
    parts = {t: span for t in concat.inputs if (span := _span(tensor, t))}
    if not parts:
        return None
    narrow, wide = min(parts, key=parts.__getitem__), max(parts, key=parts.__getitem__)
    if (ratio := parts[wide] / parts[narrow]) < _APART:
        return None
    few = tensor.experiment.plan.table.activations.levels / _APART_IN_OUTPUT
    hidden = ratio >= _APART_IN_OUTPUT and tensor.levels(parts[narrow]) <= few
    return Sign(
        ratio if concat.output == tensor.name else 1,
        f"{concat.name} joins {wide} to {narrow}, whose range is {ratio:.0f} times narrower, and "
        f"which gets {counted(tensor.levels(parts[narrow]), 'level')} of {tensor.name}",
        concat.name,
        HIGH * (hidden and tensor.in_tail),
    )


def _span(tensor: QuantizedTensor, part: str) -> float:
    if part in tensor.others:
        return tensor.others[part].seen.span
    summary = tensor.experiment.seen.get(part)
    return summary.span if summary else 0.0


def _sharing(tensor: QuantizedTensor) -> Sign | None:
    """An input of a Concat that has taken the far wider scale of the result."""
    ratio = tensor.width / (tensor.seen.span or tensor.width)
    for concat in _concats_after(tensor.experiment.graph, tensor.name) if ratio >= _APART else ():
        whole = tensor.others.get(concat.output)
        if whole and whole.grid == tensor.grid and whole.seen.span >= _APART / 2 * tensor.seen.span:
            words = (
                f"{tensor.name} shares the scale of {concat.name}, which is {ratio:.0f} times its "
                f"own range, and so gets {counted(tensor.levels(tensor.seen.span), 'level')}"
            )
            return Sign(ratio, words, concat.name)
    return None


def _concats_after(graph: Graph, tensor: str) -> list[Node]:
    readers = [node for node in graph.readers(tensor) if node.op in MOVES | {"Concat"}]
    later = [concat for node in readers for concat in _concats_after(graph, node.output)]
    return [node for node in readers if node.op == "Concat"] + later


def _in_output(tensor: QuantizedTensor) -> Sign | None:
    """Channels of an output that fall into two groups, as boxes and scores do."""
    # Classes that seldom come up have narrow scores too, but those never pass 1.
    if tensor.unevenness < _APART_IN_OUTPUT or tensor.width <= 2 or not tensor.in_tail:
        return None
    spans = np.sort(tensor.spans[tensor.spans > 0])
    two_kinds = (spans[1:] / spans[:-1]).max() >= _APART_IN_OUTPUT / 2
    return Sign(
        tensor.unevenness,
        f"{tensor.name} reaches an output with one step for channels whose ranges run from "
        f"{tensor.narrow:.3g} to {spans[-1]:.3g}, so the narrow ones get "
        f"{counted(tensor.levels(tensor.narrow), 'level')}",
        least_weight=HIGH * two_kinds,
    )
