"""A weight whose channels differ in size, under one step."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnose.experiment import Experiment
from workbench.diagnose.remedies import defaults
from workbench.diagnose.suspect import LOW, Suspect, counted
from workbench.graph.arrays import abs_max
from workbench.graph.layer import Layer

#: A step for each channel would give a quarter of them at least half a bit more.
_UNEVEN = 1.4
#: Channels this far apart are worth a word even where the loss cannot be measured.
_GLARING = 8


def per_tensor_weights(experiment: Experiment) -> Iterator[Suspect]:
    ratios, levels = {}, {}
    for node in experiment.graph.nodes:
        layer = Layer.of(experiment.graph, node)
        if (
            not layer
            or layer.channel_axis is None
            or layer.weight_edge not in experiment.plan.quantizers
        ):
            continue
        grid = experiment.numbers.grid(layer.weight_edge)
        if grid.axis is None:
            sizes = abs_max(experiment.numbers.constant(layer.weight_edge), layer.channel_axis)
            narrow = max(float(np.quantile(sizes, 0.25, method="lower")), float(grid.step) / 2)
            ratios[node.name] = float(sizes.max()) / narrow
            levels[node.name] = 2 * int(narrow / grid.step) + 1
    nodes = sorted((n for n in ratios if ratios[n] >= _UNEVEN), key=lambda n: -ratios[n])
    if not nodes:
        return

    worst, alone = nodes[0], None
    evidence = (
        f"The weight of {worst} has one step, which its largest channel sets, so a quarter of the "
        f"channels get at most {counted(levels[worst], 'level')}."
    )
    if len(nodes) > 1:
        evidence += f" That is the worst of {len(nodes)} weights."
    if experiment.imported and experiment.project.reference is None:
        if ratios[worst] >= _GLARING:
            advice = "Pass the float original as reference=, since the file's weights are rounded."
            yield Suspect(
                "per_tensor_weights", "accuracy", nodes, evidence, advice=advice, least_weight=LOW
            )
        return
    if experiment.pinned:
        alone = experiment.alone(experiment.graph.by_name[name].edge(1) for name in nodes)
        evidence += f" With nothing else quantized, the output would have {alone:.1f} dB."
    remedy = defaults("Give each output channel its own step.", "channel_scales")
    yield Suspect("per_tensor_weights", "accuracy", nodes, evidence, [remedy], alone=alone)
