"""Measuring what each layer adds in noise, and saves in time, by running in integers."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from workbench.graph.graph import Graph, Node
from workbench.graph.operators import WEIGHTED
from workbench.measure.evaluator import Evaluator
from workbench.plan.adjustment import Adjustment
from workbench.plan.plan import Plan
from workbench.progress import track
from workbench.quantization import Quantization
from workbench.recipe.edits import keeping_float
from workbench.runtime.noise import with_fixed_noise
from workbench.tuning.frontier import Frontier

#: The noise of each layer is measured on as many feeds as take about this long for all layers.
_SECONDS = 90
_FEEDS = 4, 128


def survey(result: Quantization, in_float: Quantization, evaluator: Evaluator) -> Frontier:
    """Profile a result, its float model and a mixture, and measure each layer's noise.

    What the mixture takes beyond its layers' own times is put down to conversions, in proportion
    to the size of the tensors.
    """
    plan, graph = result.plan, result.plan.graph
    layers = [node for node in graph.nodes if node.op in WEIGHTED and plan.is_quantized(node)]
    owners = _owners(graph)
    integer_ms, float_ms = (_times(each, owners) for each in (result, in_float))
    extra_ms = {layer.name: float_ms[layer.name] - integer_ms[layer.name] for layer in layers}
    noise = noise_of(result, layers, evaluator)

    sizes, alternate = _handed_over(result, owners), list(extra_ms)[::2]
    rate = 0.0
    if converted := sum(n for (a, b), n in sizes.items() if (a in alternate) != (b in alternate)):
        plain = result.recipe.disable("adaptive_rounding")
        mixed = _times(Quantization(result.project, keeping_float(plain, alternate)), owners)
        explained = sum(integer_ms.values()) + sum(extra_ms[name] for name in alternate)
        rate = max(sum(mixed.values()) - explained, 0) / converted
    return Frontier(noise, extra_ms, {pair: rate * size for pair, size in sizes.items()})


def _owners(graph: Graph) -> dict[str, str]:
    """Return, for each node, the layer that it follows, whose precision it shares."""
    owners: dict[str, str] = {}
    for node in graph.nodes:
        before = [p.name for t in node.inputs if (p := graph.producer(t)) and p.name in owners]
        if node.op in WEIGHTED or before:
            owners[node.name] = node.name if node.op in WEIGHTED else owners[before[0]]
    return owners


def _times(result: Quantization, owners: dict[str, str]) -> defaultdict[str, float]:
    kernels = result.kernels
    totals = kernels["ms"].groupby(kernels["serves"].map(owners)).sum()
    return defaultdict(float, {str(name): ms for name, ms in totals.items()})


def _handed_over(result: Quantization, owners: dict[str, str]) -> dict[tuple[str, str], int]:
    """Return how many values one layer hands to another as codes."""
    plan, sizes = result.plan, defaultdict[tuple[str, str], int](int)
    for edge in plan.quantizers:
        producer = plan.graph.producer(edge.tensor)
        if producer is None or not plan.is_quantized(producer) or producer.op == "MatMul":
            continue
        giver, taker = owners.get(producer.name), owners.get(edge.reader)
        summary = result.snapshot.statistics.get(edge.tensor)
        if giver and taker and giver != taker and summary:
            sizes[giver, taker] += summary.count * summary.channels
    return sizes


def noise_of(result: Quantization, layers: list[Node], evaluator: Evaluator) -> dict[str, float]:
    """Return the noise at the outputs, relative to the signal, of each layer quantized alone.

    That is far steadier than the gain from keeping one layer float, which changes the rounding
    of everything after it.
    """
    (ms,) = result.baseline.race(result.target, [result.baseline.graph], 0.01).ms
    count = int(np.clip(1000 * _SECONDS / max(ms * len(layers), 1e-9), *_FEEDS))
    samples = evaluator.samples
    every = 1 if evaluator.state else max(len(samples) // count, 1)
    evaluator, scoring = (
        replace(evaluator, samples=samples[::every][:count]),
        result.baseline.closeness,
    )
    noise = {}
    for layer in track(layers, "Measuring each layer's noise"):
        numbers = result.project.pipeline.numbers(_alone(result, layer))
        run = result.target.open(with_fixed_noise(result.target.lower(numbers).graph))
        sqnr = evaluator.measure(run, scoring).sqnr.values()
        noise[layer.name] = float(np.mean([10 ** (-max(db, -30) / 10) for db in sqnr]))
    return noise


def _alone(result: Quantization, layer: Node) -> Plan:
    """Return the plan with one layer's pairs, on their own grids, and all else in float."""
    plan, numbers = result.plan, result.snapshot.numbers
    quantizers = {
        edge: tuple(replace(pair, grid=numbers.grid(edge, pair)) for pair in pairs)
        for edge, pairs in plan.quantizers.items()
        if edge.reader == layer.name or layer.name in pairs[-1].serves
    }
    bias = plan.graph.sole_reader(layer.output) if layer.op == "MatMul" else None
    adjustments = {layer.name: plan.adjustment(layer)}
    if bias and (shift := plan.adjustment(bias).shift):
        adjustments[bias.name] = Adjustment(shift=shift)
    return Plan(
        plan.graph, plan.table, quantizers, adjustments, {layer.name: plan.forms[layer.name]}
    )
