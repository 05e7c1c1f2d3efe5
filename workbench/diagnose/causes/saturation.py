"""Sums of two products that overflow 16 bits on x86 CPUs without VNNI."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from workbench.diagnose.emulation import Pairs, cpu_saturates, risky_pairs, saturating
from workbench.diagnose.experiment import Case, literal
from workbench.diagnose.profile import Profile
from workbench.diagnose.remedies import defaults, enabling
from workbench.diagnose.suspect import LOW, Suspect, counted
from workbench.graph.layer import Layer
from workbench.measure.accuracy import Accuracy
from workbench.result import Result
from workbench.targets.x86 import LIMIT, is_exposed, largest_inputs

_REMEDIES = (
    defaults("Widen the steps of just those weights that can overflow.", "saturation_guard"),
    enabling("Guard against inputs of any size.", "saturation_guard", headroom=255),
)


def saturation(case: Case) -> Iterator[Suspect]:
    if not case.timed or not (pairs := _risks(case, case.result)):
        return
    emulate = cache(partial(emulated, case))
    plain, saturated = case.as_written.worst_sqnr, emulate(case.result).worst_sqnr
    if not plain - saturated >= LOW:
        return
    nodes = sorted(pairs, key=lambda name: -pairs[name].count)
    count, largest = sum(p.count for p in pairs.values()), max(p.largest for p in pairs.values())
    here = (
        "This CPU is one of them."
        if cpu_saturates()
        else "This CPU does not saturate, so the figures are emulated."
    )
    evidence = (
        f"In {counted(len(nodes), 'layer')}, {counted(count, 'pair')} of neighbouring products can "
        f"sum to as much as {largest:,.0f}, and x86 CPUs without VNNI cut such sums off at "
        f"{LIMIT:,}. That takes the output from {plain:.1f} to {saturated:.1f} dB. {here}"
    )
    yield Suspect(
        "saturation",
        "accuracy",
        nodes,
        evidence,
        _REMEDIES,
        alone=saturated - 10 * float(np.log10(1 - 10 ** ((saturated - plain) / 10))),
        emulate=None if cpu_saturates() else emulate,
    )


def emulated(case: Case, result: Result) -> Accuracy:
    """Measure a result as a CPU that saturates would run it."""
    state = result.state
    return case.measure(
        literal(saturating(state.lowered.graph, state.numbers, _risks(case, result)))
    )


def _risks(case: Case, result: Result) -> dict[str, Pairs]:
    """Return the pairs that can overflow on this data, in the layers that run in integers."""
    graph, numbers, found = result.plan.graph, result.state.numbers, {}
    for name in sorted(Profile(result).integer):
        layer = Layer.of(graph, graph.by_name.get(name))
        if not layer or not layer.regular or layer.weight_edge not in result.plan.quantizers:
            continue
        if numbers.grid(layer.weight_edge).dtype == np.int8 and is_exposed(numbers, layer):
            # What was measured is of one float graph, and a fix may have another.
            inputs = np.full(layer.inputs, 255, np.float32)
            if graph is case.graph:
                inputs = largest_inputs(numbers, case.evaluation, layer, headroom=1.05)
            if pairs := risky_pairs(numbers, layer, inputs):
                found[name] = pairs
    return found
