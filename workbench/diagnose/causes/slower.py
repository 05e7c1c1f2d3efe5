"""A model that float would beat, and the layers that lose."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnose.experiment import Experiment
from workbench.diagnose.profile import Profile
from workbench.diagnose.remedies import attempts, enabling, in_float
from workbench.diagnose.suspect import LOW, Suspect, counted
from workbench.measure.latency import speed_in_words

#: A model that loses fewer milliseconds than this to float is timing the runtime's overhead.
_TRIFLING_MS = 0.1

_ALL_FLOAT = enabling("Keep the whole model float.", "keep_float", patterns=["*"])


def slower_in_integers(experiment: Experiment) -> Iterator[Suspect]:
    if not experiment.timed:
        return
    result = experiment.result
    prepared = None if experiment.imported else result.prepared
    times = experiment.race(prepared or result.baseline.graph, experiment.plan)
    speedup, bounds = times.speedup()
    if bounds[1] >= 1:
        return
    float_ms, ms = times.ms
    ratio = speed_in_words(speedup, bounds)
    evidence = f"It takes {ms:.3g} ms where float takes {float_ms:.3g}: {ratio}."
    lost = {} if experiment.imported else _time_lost(experiment)
    if nodes := sorted(lost, key=lost.__getitem__, reverse=True):
        evidence += (
            f" Integer kernels lose in {counted(len(nodes), 'node')}, most in {nodes[0]} "
            f"({lost[nodes[0]]:.2g} ms)."
        )
    yield Suspect(
        "slower_in_integers",
        "speed",
        nodes
        or [
            node.name for node in experiment.graph.nodes if node.name in experiment.profile.integer
        ],
        evidence,
        [in_float(nodes), _ALL_FLOAT] if nodes else [_ALL_FLOAT],
        most_weight=LOW if ms - float_ms < _TRIFLING_MS else np.inf,
    )


def _time_lost(experiment: Experiment) -> dict[str, float]:
    """Return how much longer than in float each integer node takes, for those that do."""
    ours, lost = experiment.profile, {}
    for _, fixed in attempts(experiment, [_ALL_FLOAT]):
        for name in sorted(ours.integer & experiment.graph.by_name.keys()):
            lost[name] = ours.ms([name]) - Profile(fixed).ms([name])
    return {name: ms for name, ms in lost.items() if ms > 0}
