"""A runtime whose optimizations change what the file computes."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnose.causes.saturation import emulated
from workbench.diagnose.emulation import cpu_saturates
from workbench.diagnose.experiment import Experiment, literal
from workbench.diagnose.remedies import Remedy, in_float
from workbench.diagnose.suspect import HIGH, MEDIUM, Suspect, cost
from workbench.errors import listed
from workbench.graph.layer import Layer
from workbench.measure.comparison import Comparison
from workbench.measure.intervals import decibels
from workbench.runtime.noise import with_fixed_noise
from workbench.runtime.probe import Probe

#: In dB: kernels that only round in another order agree far better than this, layer by layer.
_AGREEING = 25.0


def runtime_mismatch(experiment: Experiment) -> Iterator[Suspect]:
    result = experiment.result
    if not experiment.timed:
        return
    if not (traps := _traps(experiment)) and experiment.sound:
        return
    as_written = literal(result.snapshot.lowered.graph)
    meant, got = (
        experiment.measure(run, experiment.glance) for run in (as_written, result.runner())
    )
    if not traps and got.worst_sqnr > meant.worst_sqnr - MEDIUM:
        return
    written = emulated(experiment, result) if cpu_saturates() else experiment.as_written
    change = Comparison(written, experiment.baseline)
    worse = change.sqnr_delta <= -MEDIUM and change.sqnr_interval[1] < 0
    if not worse and not traps:
        return
    optimized = result.runner()
    apart = experiment.distance(as_written, optimized)
    if not worse and apart > experiment.baseline.worst_sqnr + HIGH:
        return

    evidence = (
        f"Run as written, the model has {written.worst_sqnr:.1f} dB; as {result.target.title} "
        f"optimizes it, {experiment.baseline.worst_sqnr:.1f} dB. The two are {apart:.1f} dB apart."
    )
    nodes = list(traps) or _first_divergence(experiment)
    for trap in dict.fromkeys(traps.values()):
        evidence += f" At {listed([n for n in traps if traps[n] == trap], limit=2)}, {trap}."
    if nodes and not traps:
        evidence += f" They first differ at {nodes[0]}."
    remedies = [in_float(nodes)] if nodes else []
    if experiment.imported:
        remedies = [Remedy(lambda recipe: recipe, "Each tensor then has one plain pair.")]
    yield Suspect(
        "runtime_mismatch",
        "accuracy",
        nodes,
        evidence,
        remedies,
        advice=result.target.advice
        or "Run the model with the runtime's optimizations off, and report it to its makers.",
        alone=apart,
        least_weight=max(MEDIUM, cost(apart, experiment.baseline.worst_sqnr)),
    )


def _traps(experiment: Experiment) -> dict[str, str]:
    """Return the nodes with a pattern that runtimes are known to read in their own way."""
    found = {}
    for edge in experiment.result.snapshot.edges:
        layer = Layer.of(experiment.graph, experiment.graph.by_name.get(edge.reader))
        if (
            len({experiment.numbers.grid(edge, pair) for pair in experiment.plan.quantizers[edge]})
            > 1
        ):
            node = experiment.result.snapshot.node_of(edge)
            found[node] = "two unequal pairs follow one another, and the runtime merges them"
        elif layer and edge == layer.weight_edge and edge.reader in experiment.profile.integer:
            axis, block = (grid := experiment.numbers.grid(edge)).axis, grid.format.block
            if not block and axis is not None and axis % layer.weight.ndim != layer.channel_axis:
                found[edge.reader] = "the weight's steps run along another axis than the kernel's"
    return found


def _first_divergence(experiment: Experiment) -> list[str]:
    """Return the node of the first quantized tensor that optimizing changes, if one shows it."""
    snapshot, feed = experiment.result.snapshot, experiment.samples[0]
    lowered = snapshot.lowered
    edges = {
        lowered.counterparts[edge.tensor].tensor: edge
        for edge in snapshot.edges
        if edge.tensor in lowered.counterparts
    }
    edges = {tensor: edge for tensor, edge in edges.items() if tensor in lowered.graph.position}
    graph = with_fixed_noise(lowered.graph)
    written = Probe(graph, edges, optimize=False)(feed)
    optimized = snapshot.target.probe(graph, edges)(feed)
    for tensor, edge in edges.items():
        for wanted, got in zip(written.get(tensor, ()), optimized.get(tensor, ()), strict=False):
            same_shape = wanted.shape == got.shape
            if (
                not same_shape
                or decibels(np.sum(wanted**2), np.sum((got - wanted) ** 2)) < _AGREEING
            ):
                return [snapshot.node_of(edge)]
    return []
