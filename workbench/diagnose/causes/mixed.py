"""Values of different kinds under one step: in a Concat, or side by side in an output."""

import numpy as np

from workbench.diagnose.suspect import HIGH, counted
from workbench.diagnose.tensors import Fit, Sign
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import CLAMPS, MOVES, POOLS

#: Parts whose ranges are this many times apart cost the narrower one two bits.
_APART = 4
#: In an output, nothing averages the error away, and SQNR sees only the wide part.
_APART_IN_OUTPUT = 16

_CARRIERS = MOVES | CLAMPS | POOLS


def mixed_ranges(fit: Fit) -> Sign | None:
    return _joined(fit) or _sharing(fit) or _in_output(fit)


def _joined(fit: Fit) -> Sign | None:
    """The result of a Concat, or what is made of it by moving values."""
    graph = fit.case.graph
    concat = graph.producer(fit.tensor)
    while concat and concat.op in _CARRIERS:
        concat = graph.producer(concat.inputs[0])
    if concat is None or concat.op != "Concat":
        return None
    parts = {t: span for t in concat.inputs if (span := _span(fit, t))}
    if not parts:
        return None
    narrow, wide = min(parts, key=parts.__getitem__), max(parts, key=parts.__getitem__)
    if (ratio := parts[wide] / parts[narrow]) < _APART:
        return None
    hidden = ratio >= _APART_IN_OUTPUT and fit.levels(parts[narrow]) <= 256 / _APART_IN_OUTPUT
    return Sign(
        ratio if concat.output == fit.tensor else 1,
        f"{concat.name} joins {wide} to {narrow}, whose range is {ratio:.0f} times narrower, and "
        f"which gets {counted(fit.levels(parts[narrow]), 'level')} of {fit.tensor}",
        concat.name,
        HIGH * (hidden and fit.in_tail),
    )


def _span(fit: Fit, part: str) -> float:
    if part in fit.others:
        return fit.others[part].seen.span
    summary = fit.case.evaluation.get(part)
    return summary.span if summary else 0.0


def _sharing(fit: Fit) -> Sign | None:
    """An input of a Concat that has taken the far wider scale of the result."""
    ratio = fit.width / (fit.seen.span or fit.width)
    for concat in _concats_after(fit.case.graph, fit.tensor) if ratio >= _APART else ():
        whole = fit.others.get(concat.output)
        if whole and whole.grid == fit.grid and whole.seen.span >= _APART / 2 * fit.seen.span:
            words = (
                f"{fit.tensor} shares the scale of {concat.name}, which is {ratio:.0f} times its "
                f"own range, and so gets {counted(fit.levels(fit.seen.span), 'level')}"
            )
            return Sign(ratio, words, concat.name)
    return None


def _concats_after(graph: Graph, tensor: str) -> list[Node]:
    readers = [node for node in graph.readers(tensor) if node.op in MOVES | {"Concat"}]
    later = [concat for node in readers for concat in _concats_after(graph, node.output)]
    return [node for node in readers if node.op == "Concat"] + later


def _in_output(fit: Fit) -> Sign | None:
    """Channels of an output that fall into two groups, as boxes and scores do."""
    # Classes that seldom come up have narrow scores too, but those never pass 1.
    if fit.unevenness < _APART_IN_OUTPUT or fit.width <= 2 or not fit.in_tail:
        return None
    spans = np.sort(fit.spans[fit.spans > 0])
    two_kinds = (spans[1:] / spans[:-1]).max() >= _APART_IN_OUTPUT / 2
    return Sign(
        fit.unevenness,
        f"{fit.tensor} reaches an output with one step for channels whose ranges run from "
        f"{fit.narrow:.3g} to {spans[-1]:.3g}, so the narrow ones get "
        f"{counted(fit.levels(fit.narrow), 'level')}",
        least_weight=HIGH * two_kinds,
    )
