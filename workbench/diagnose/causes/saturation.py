"""Sums of two products that overflow 16 bits on x86 CPUs without VNNI."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from workbench.diagnose.emulation import Pairs, cpu_saturates, risky_pairs, saturating
from workbench.diagnose.experiment import Experiment, literal
from workbench.diagnose.profile import Profile
from workbench.diagnose.remedies import defaults, enabling
from workbench.diagnose.suspect import LOW, Suspect, counted
from workbench.formats.integer import UINT8
from workbench.graph.layer import Layer
from workbench.measure.accuracy import Accuracy
from workbench.quantization import Quantization
from workbench.targets.x86 import LIMIT, PAIR_SUMS

#: Past the guard, only peaks that calibration never saw overflow. This few pairs do no harm then.
_RARE = 1e-3

_REMEDIES = (
    defaults("Widen the steps of just those weights that can overflow.", "saturation_guard"),
    enabling("Guard against inputs of any size.", "saturation_guard", headroom=UINT8.largest),
)


def saturation(experiment: Experiment) -> Iterator[Suspect]:
    if not experiment.timed or (experiment.sound and _is_guarded(experiment)):
        return
    if not (pairs := _risks(experiment, experiment.result)):
        return
    weights = (experiment.graph.by_name[name].inputs[1] for name in pairs)
    rare = _RARE * sum(experiment.graph.constants[weight].size for weight in weights)
    if _is_guarded(experiment) and sum(each.count for each in pairs.values()) < rare:
        return
    emulate = cache(partial(emulated, experiment))
    plain, saturated = experiment.as_written.worst_sqnr, emulate(experiment.result).worst_sqnr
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


def _is_guarded(experiment: Experiment) -> bool:
    return experiment.result.recipe.is_enabled("saturation_guard") and not experiment.pinned


def emulated(experiment: Experiment, result: Quantization) -> Accuracy:
    """Measure a result as a CPU that saturates would run it."""
    snapshot = result.snapshot
    return experiment.measure(literal(saturating(snapshot.numbers, _risks(experiment, result))))


def _risks(experiment: Experiment, result: Quantization) -> dict[str, Pairs]:
    """Return the pairs that can overflow on this data, in the layers that run in integers."""
    graph, numbers, found = result.plan.graph, result.snapshot.numbers, {}
    for name in sorted(Profile(result).integer):
        layer = Layer.of(graph, graph.by_name.get(name))
        if not layer or not layer.regular:
            continue
        data, weight = numbers.input_grid(layer), result.plan.quantizer(layer.weight_edge)
        if data and weight and PAIR_SUMS.exposes(layer, data.format, weight.format):
            # What was measured is of one float graph, and a fix may have another.
            peaks = (
                experiment.evaluation.input_peaks(result.plan, layer, 1.05)
                if graph is experiment.graph
                else None
            )
            inputs = PAIR_SUMS.largest_inputs(layer, data, peaks)
            if pairs := risky_pairs(numbers, layer, inputs):
                found[name] = pairs
    return found
