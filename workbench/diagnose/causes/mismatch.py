"""A runtime whose optimizations change what the file computes."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnose.causes.saturation import emulated
from workbench.diagnose.emulation import cpu_saturates
from workbench.diagnose.experiment import Case, literal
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


def runtime_mismatch(case: Case) -> Iterator[Suspect]:
    result = case.result
    if not case.timed:
        return
    written = emulated(case, result) if cpu_saturates() else case.as_written
    change = Comparison(written, case.baseline)
    worse = change.sqnr_delta <= -MEDIUM and change.sqnr_interval[1] < 0
    traps = _traps(case)
    if not worse and not traps:
        return
    optimized = result.runner()
    apart = case.distance(literal(result.state.lowered.graph), optimized)
    if not worse and apart > case.baseline.worst_sqnr + HIGH:
        return

    evidence = (
        f"Run as written, the model has {written.worst_sqnr:.1f} dB; as {result.target.title} "
        f"optimizes it, {case.baseline.worst_sqnr:.1f} dB. The two are {apart:.1f} dB apart."
    )
    nodes = list(traps) or _first_divergence(case)
    for trap in dict.fromkeys(traps.values()):
        evidence += f" At {listed([n for n in traps if traps[n] == trap], limit=2)}, {trap}."
    if nodes and not traps:
        evidence += f" They first differ at {nodes[0]}."
    remedies = [in_float(nodes)] if nodes else []
    if case.imported:
        remedies = [Remedy(lambda recipe: recipe, "Each tensor then has one plain pair.")]
    yield Suspect(
        "runtime_mismatch",
        "accuracy",
        nodes,
        evidence,
        remedies,
        advice="Run the model with the runtime's optimizations off, and report it to its makers.",
        alone=apart,
        least_weight=max(MEDIUM, cost(apart, case.baseline.worst_sqnr)),
    )


def _traps(case: Case) -> dict[str, str]:
    """Return the nodes with a pattern that runtimes are known to read in their own way."""
    found = {}
    for edge in case.result.state.edges:
        layer = Layer.of(case.graph, case.graph.by_name.get(edge.reader))
        if len({case.numbers.grid(edge, pair) for pair in case.plan.quantizers[edge]}) > 1:
            node = case.result.state.node_of(edge)
            found[node] = "two unequal pairs follow one another, and the runtime merges them"
        elif layer and edge == layer.weight_edge and edge.reader in case.profile.integer:
            axis = case.numbers.grid(edge).axis
            if axis is not None and axis % layer.weight.ndim != layer.channel_axis:
                found[edge.reader] = "the weight's steps run along another axis than the kernel's"
    return found


def _first_divergence(case: Case) -> list[str]:
    """Return the node of the first quantized tensor that optimizing changes, if one shows it."""
    state, feed = case.result.state, case.samples[0]
    lowered = state.lowered
    edges = {
        lowered.counterparts[edge.tensor].tensor: edge
        for edge in state.edges
        if edge.tensor in lowered.counterparts
    }
    edges = {tensor: edge for tensor, edge in edges.items() if tensor in lowered.graph.position}
    graph = with_fixed_noise(lowered.graph)
    written, optimized = (Probe(graph, edges, optimize=on)(feed) for on in (False, True))
    for tensor, edge in edges.items():
        for wanted, got in zip(written.get(tensor, ()), optimized.get(tensor, ()), strict=False):
            same_shape = wanted.shape == got.shape
            if (
                not same_shape
                or decibels(np.sum(wanted**2), np.sum((got - wanted) ** 2)) < _AGREEING
            ):
                return [state.node_of(edge)]
    return []
