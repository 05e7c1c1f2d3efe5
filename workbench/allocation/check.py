"""Measuring plans on a few calibration feeds, against their own float graph."""

import math
from dataclasses import replace

import numpy as np

from workbench.allocation.lengths import held, lengths_of, with_unrounded
from workbench.allocation.level import level
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Graph
from workbench.graph.layer import Layer
from workbench.measure.accuracy import Accuracy
from workbench.measure.baseline import Baseline, Conditions, reference
from workbench.plan.numbers import Numbers
from workbench.runtime.noise import with_fixed_noise
from workbench.targets.base import Runner, Target

#: It takes this share of the feeds, or as many as have this many products, within these bounds.
_SHARE, _PRODUCTS = 1 / 8, 1.5e10
_LEAST_FEEDS, _MOST_FEEDS = 2, 64
_LEAST_PASSES = 4
#: A layer's moments are from about this many rows.
_ROWS = 8192
#: A sequence is cut to this many tokens, so that pricing its errors takes bounded memory.
_TOKENS = 128


class Check:
    """The feeds are counted by their work and not by a clock, so every run takes the same."""

    def __init__(self, statistics: Statistics, target: Target, conditions: Conditions) -> None:
        samples, self._target = statistics.samples, target
        affordable = int(_PRODUCTS / max(_products(statistics), 1))
        count = int(np.clip(max(_SHARE * len(samples), affordable), _LEAST_FEEDS, _MOST_FEEDS))
        order = list(range(len(samples)))
        if not conditions.state:  # a stream must stay in order
            order = np.random.default_rng(0).permutation(order).tolist()
        #: Feeds to fit weights to: those that the check does not take, as far as there are any.
        self.other_feeds = tuple(sorted(order[-max(3 * count // 2, 4 * affordable) :]))
        #: The same for 4 bits, or a language model, which need rows enough for every layer.
        others = order[count:] if len(order) >= 3 * count else order
        self.many_feeds = tuple(sorted(others[-max(_feeds_for_rows(statistics), 4 * affordable) :]))
        #: How many backward passes are in proportion to calibrating.
        self.passes = max(len(samples) // 4, _LEAST_PASSES)
        checked = samples.subset(sorted(order[:count]))
        if decoder := conditions.rollout.decoder:
            checked = checked.rebuilt(checked.inputs, (decoder.start(f, _TOKENS) for f in checked))
        self._lengths = lengths_of(statistics.graph)
        graph = with_unrounded(statistics.graph, self._lengths)
        kinds = {**conditions.outputs, **{node.inputs[0]: "values" for node in self._lengths}}
        self.baseline = Baseline(lambda: graph, checked, replace(conditions, outputs=kinds))

    def measure(self, numbers: Numbers, enough: float = math.inf) -> Accuracy:
        """Return a plan's accuracy: on half of the feeds, if those give `enough` dB."""
        graph = self._target.lower(numbers).graph
        evaluator, scoring = self.baseline.evaluator, self.baseline.closeness
        if self.baseline.decoder:  # two of those at once would double the memory
            evaluator.record_all()
            self.baseline.close()
        run = self._open(graph)
        first = max(len(evaluator.samples) // 2, _LEAST_FEEDS)
        for accuracy in evaluator.stages(run, scoring, first=first):
            if level(accuracy) >= enough:
                break
        return accuracy

    def _open(self, graph: Graph) -> Runner:
        if not self._lengths:
            return self._target.simulate(with_fixed_noise(graph))
        run = self._target.simulate(with_fixed_noise(held(graph, self._lengths)))
        lengths = reference(
            with_fixed_noise(self.baseline.graph).with_outputs(n.output for n in self._lengths)
        )
        return lambda feed: run({**feed, **lengths(feed)})


def _feeds_for_rows(statistics: Statistics) -> int:
    graph = statistics.graph
    layers = filter(None, (Layer.of(graph, node) for node in graph.nodes))
    rows = [s.count / s.feeds for each in layers if (s := statistics.get(each.node.inputs[0]))]
    return math.ceil(_ROWS / min(rows, default=1))


def _products(statistics: Statistics) -> float:
    """Return about how many products with a weight one feed takes."""
    graph = statistics.graph
    layers = filter(None, (Layer.of(graph, node) for node in graph.nodes))
    return sum(
        seen.count / seen.feeds * layer.weight.size / math.prod(layer.node.attribute("strides", ()))
        for layer in layers
        if (seen := statistics.get(layer.node.inputs[0]))
    )
