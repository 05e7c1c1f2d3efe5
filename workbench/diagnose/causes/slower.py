"""A model that float would beat, and the layers that lose."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnose.experiment import Case
from workbench.diagnose.profile import Profile
from workbench.diagnose.remedies import attempts, enabling, in_float
from workbench.diagnose.suspect import LOW, Suspect, counted
from workbench.measure.latency import speed_in_words

#: A model that loses fewer milliseconds than this to float is timing the runtime's overhead.
_TRIFLING_MS = 0.1

_ALL_FLOAT = enabling("Keep the whole model float.", "keep_float", patterns=["*"])


def slower_in_integers(case: Case) -> Iterator[Suspect]:
    if not case.timed:
        return
    times = case.race(case.setting.baseline.graph if case.imported else case.graph, case.plan)
    speedup, bounds = times.speedup()
    if bounds[1] >= 1:
        return
    float_ms, ms = times.ms
    ratio = speed_in_words(speedup, bounds)
    evidence = f"It takes {ms:.3g} ms where float takes {float_ms:.3g}: {ratio}."
    lost = {} if case.imported else _time_lost(case)
    if nodes := sorted(lost, key=lost.__getitem__, reverse=True):
        evidence += (
            f" Integer kernels lose in {counted(len(nodes), 'node')}, most in {nodes[0]} "
            f"({lost[nodes[0]]:.2g} ms)."
        )
    yield Suspect(
        "slower_in_integers",
        "speed",
        nodes or [node.name for node in case.graph.nodes if node.name in case.profile.integer],
        evidence,
        [in_float(nodes), _ALL_FLOAT] if nodes else [_ALL_FLOAT],
        most_weight=LOW if ms - float_ms < _TRIFLING_MS else np.inf,
    )


def _time_lost(case: Case) -> dict[str, float]:
    """Return how much longer than in float each integer node takes, for those that do."""
    ours, lost = case.profile, {}
    for _, fixed in attempts(case, [_ALL_FLOAT]):
        for name in sorted(ours.integer & case.graph.by_name.keys()):
            lost[name] = ours.ms([name]) - Profile(fixed).ms([name])
    return {name: ms for name, ms in lost.items() if ms > 0}
