"""The layers at which another tool's file parts from its original."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.diagnose.suspect import HIGH, LOW, MEDIUM, Suspect
from workbench.graph.layer import Layer
from workbench.measure.measurement import Measurement
from workbench.measure.outputs.figures import SQNR_LIMITS
from workbench.measure.parting import Parting
from workbench.progress import quietly, track
from workbench.targets.base import Runner

#: The layers with the most error of their own are followed to the outputs: this many of them.
_CANDIDATES = 16
#: A finding names at most this many layers, and only those with this share of the worst's effect.
_NAMED, _NOTABLE = 3, 0.25
#: In dB: two files that are this close are the same, and from the second on little is to be gained.
_SAME, _SOUND = 60, 35
#: A weight's largest value is an outlier if it is this many times the RMS of them all.
_SPIKE = 16


class _Effect(NamedTuple):
    """A layer's SQNR at its own result, and the one that its error alone leaves at the outputs."""

    alone: float
    local: float
    node: str


def parting_layers(parting: Parting, model: Measurement, sqnr: float) -> Iterator[Suspect]:
    """Name the layers that hold most of the error of a model which has `sqnr` dB."""
    if sqnr >= _SAME:
        return
    evaluator = model.baseline.evaluator_on(parting.samples)

    def measured(run: Runner) -> float:
        with quietly():
            return evaluator.measure(run, model.baseline.closeness).worst_sqnr

    table, whole = parting.table, measured(model.runner())
    worst = table[table.local_sqnr < math.inf].nsmallest(_CANDIDATES, "local_sqnr")
    runners = parting.effects(list(worst.tensor))
    effects = [
        _Effect(measured(runners[row["tensor"]]), row["local_sqnr"], row["node"])
        for row in track(worst.to_dict("records"), "Following each layer's error")
    ]
    # An error that does far more harm than the whole file has is one that a later layer undoes.
    if not (effects := [each for each in effects if each.alone >= whole - HIGH]):
        return
    first, *rest = sorted(effects)
    named = [first, *(e for e in rest if e.alone < first.alone - 10 * math.log10(_NOTABLE))]
    nodes = list(dict.fromkeys(effect.node for effect in named))[:_NAMED]
    evidence = [
        f"The two part most at {first.node}: given the original's values, its result has "
        f"{first.local:.1f} dB. On {sum(parting.samples.sizes)} samples, that error alone leaves "
        f"the outputs {first.alone:.1f} dB, and the whole file {whole:.1f} dB.",
        *_spike(parting, first.node),
        *(f"{e.node} alone leaves {e.alone:.1f} dB." for e in named[1:_NAMED]),
    ]
    if inner := _inner_fall(parting, first.node):
        nodes = [inner, *nodes][:_NAMED]
        evidence.append(f"Inside it, the error grows most at {inner}.")
    if first.alone > whole + HIGH:
        evidence.append("Most of the error is spread over other layers.")
    yield Suspect(
        "parting_layers",
        "accuracy",
        nodes,
        " ".join(evidence),
        advice="Look at these layers first: leave them out of the other tool's quantization, give "
        "their weights a step for each channel, or see how they were exported.",
        least_weight=HIGH if sqnr < SQNR_LIMITS[0] else MEDIUM if sqnr < _SOUND else LOW,
    )


def _spike(parting: Parting, name: str) -> Iterator[str]:
    if layer := Layer.of(parting.original, parting.original.by_name[name]):
        peak, usual = np.abs(layer.weight).max(), np.sqrt(np.mean(np.square(layer.weight)))
        if peak > _SPIKE * usual:
            yield f"Its largest weight is {peak / usual:.0f} times the usual one."


def _inner_fall(parting: Parting, owner: str) -> str | None:
    """Return the node in a subgraph of `owner` at which the error grows most."""
    graph, table = parting.original, parting.table
    paths = graph.subgraphs.get(owner, ())
    inside = table[
        [any(p in paths for p in graph.lineage(graph.scope_of(t))) for t in table.tensor]
    ]
    noise = 10 ** (-inside.cumulative_sqnr.to_numpy(float) / 10)
    growth = np.diff(np.maximum.accumulate(noise), prepend=0) if len(inside) else ()
    return str(inside.node.iloc[np.argmax(growth)]) if len(inside) else None
