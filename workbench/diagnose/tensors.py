"""How well an activation's grid fits the values that it meets on the evaluation data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.calibration.summary import Summary, holds_mask
from workbench.diagnose.experiment import Experiment
from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Edge
from workbench.graph.operators import WEIGHTED
from workbench.graph.patterns import clamp_bounds
from workbench.memo import cached_property

#: A peak is rare if at most one feed in this many reaches it.
_RARE = 8
#: A channel with less than this share of the widest one's range is dead, as training leaves some.
_DEAD = 1e-5


class Sign(NamedTuple):
    """What one tensor shows of a cause. `strength` orders the tensors that show the same."""

    strength: float
    words: str
    #: The node to blame, if not the tensor's own.
    node: str = ""
    least_weight: float = 0.0


@dataclass(frozen=True, eq=False)
class QuantizedTensor:
    """A quantized tensor. Values are as its quantizer sees them, after any factor."""

    experiment: Experiment
    edge: Edge
    grid: Grid
    seen: Summary
    #: All the experiment's tensors, by name.
    others: Mapping[str, "QuantizedTensor"] = field(repr=False)

    @property
    def name(self) -> str:
        return self.edge.tensor

    @property
    def node(self) -> str:
        return self.experiment.result.snapshot.node_of(self.edge)

    @property
    def pinned(self) -> bool:
        return self.experiment.plan.quantizers[self.edge][0].pinned

    @property
    def constants(self) -> list[Edge]:
        """A file's rounded constants that shape it as no weight does, such as a norm's gains."""
        graph = self.experiment.graph
        maker = graph.producer(self.name)
        if maker is None or maker.op in WEIGHTED or not self.experiment.pinned:
            return []
        edges = map(maker.edge, range(len(maker.inputs)))
        return [
            e for e in edges if e.tensor in graph.constants and e in self.experiment.plan.quantizers
        ]

    @property
    def step(self) -> float:
        return float(self.grid.step)

    @property
    def width(self) -> float:
        return float(self.grid.high - self.grid.low)

    @cached_property
    def in_tail(self) -> bool:
        """Whether it leads to no further layer."""
        graph, later = self.experiment.graph, {self.name}
        for node in graph.nodes[graph.position.get(self.name, 0) :]:
            if not later.isdisjoint(node.inputs):
                if node.op in WEIGHTED:
                    return False
                later.update(node.outputs)
        return not graph.scope_of(self.name)

    @cached_property
    def spans(self) -> Array:
        """Each channel's usual range, which a rare spike does not widen."""
        lows, highs = np.sort(self.seen.lows, axis=0), np.sort(self.seen.highs, axis=0)[::-1]
        rare = min(self.seen.feeds // _RARE, len(lows) - 1)
        low, high = lows[rare], highs[rare]
        spans = np.asarray(np.maximum(high, 0) - np.minimum(low, 0), np.float64)
        return np.where(spans > _DEAD * spans.max(), spans, 0)

    @cached_property
    def narrow(self) -> float:
        """The range that a quarter of the live channels stay within."""
        live = self.spans[self.spans > 0]
        return float(np.quantile(live, 0.25, method="lower")) if live.size else self.width

    @property
    def unevenness(self) -> float:
        return float(self.spans.max()) / self.narrow

    @cached_property
    def bulk(self) -> float:
        """The range of all but the rarest thousandth at each end, zeros apart."""
        values = self.seen.sample[self.seen.sample != 0]
        low, high = np.quantile(values, (0.001, 0.999)) if values.size else (0, self.width)
        return float(max(high, 0) - min(low, 0))

    def levels(self, span: float) -> int:
        """Return how many codes a range reaches."""
        return int(min(span, self.width) / self.step) + 1

    @cached_property
    def calibrated(self) -> tuple[float, float]:
        """The extremes that calibration saw, which for a file's own grid are unknown."""
        experiment = self.experiment
        summary = (
            None if self.pinned else _as_quantized(experiment, experiment.calibration, self.edge)
        )
        return summary.extremes if summary else (-np.inf, np.inf)

    @property
    def spike(self) -> tuple[float, float]:
        """The range that calibration saw, and that of its average feed, both before any factor."""
        if self.pinned or self.experiment.calibration.get(self.name) is None:
            return 0, 0
        summary = self.experiment.calibration.relevant(self.name)
        return summary.span, max(summary.average_high, 0) - min(summary.average_low, 0)

    @property
    def clipped_share(self) -> float:
        values, weights = self._distribution
        return float(weights[np.abs(values - self._kept(values)) > self.step / 2].sum())

    @cached_property
    def cut(self) -> float:
        """The noise of clipping values that calibration knew of, over that of rounding."""
        known = self._distribution[0].clip(*self.calibrated)
        return self._over_rounding(known - self._kept(known))

    @cached_property
    def overrun(self) -> float:
        """The noise of clipping values that calibration never saw, over that of rounding."""
        values = self._distribution[0]
        beyond = values - values.clip(*self.calibrated)
        return self._over_rounding(np.where(values == self._kept(values), 0, beyond))

    def _kept(self, values: Array) -> Array:
        return values.clip(self.grid.low, self.grid.high)

    def _over_rounding(self, errors: Array) -> float:
        return float(self._distribution[1] @ errors**2) / (self.step**2 / 12)

    @cached_property
    def _distribution(self) -> tuple[Array, Array]:
        values, shares = self.seen.sampled_quantiles()
        return values.astype(np.float64).clip(-1e30, 1e30), np.diff(shares, prepend=0)


def quantized_tensors(experiment: Experiment) -> dict[str, QuantizedTensor]:
    """Return each activation that has one step, which no gate dictates."""
    plan, edges = experiment.plan, dict[str, Edge]()
    for edge in experiment.result.snapshot.edges:
        if edge.tensor in experiment.graph.activations and not plan.fixed_grid(edge.tensor):
            edges.setdefault(edge.tensor, edge)
    experiment.seen.require(edges)
    found: dict[str, QuantizedTensor] = {}
    for tensor, edge in edges.items():
        grids = [experiment.numbers.grid(edge, pair) for pair in plan.quantizers[edge]]
        seen = _as_quantized(experiment, experiment.seen, edge)
        if seen and not _is_bare_mask(seen) and all(grid.axis is None for grid in grids):
            # Of pairs that follow one another, a runtime keeps the narrowest range.
            finest = min(grids, key=lambda grid: float(grid.step))
            found[tensor] = QuantizedTensor(experiment, edge, finest, seen, found)
    return found


def _is_bare_mask(seen: Summary) -> bool:
    """Tell whether a tensor holds only zero and one masking value, which any grid keeps."""
    return holds_mask(*seen.extremes) and bool(np.isin(seen.sample, seen.extremes).all())


def _as_quantized(experiment: Experiment, statistics: Statistics, edge: Edge) -> Summary | None:
    if statistics.get(edge.tensor) is None:
        return None
    summary, reader = statistics.relevant(edge.tensor), experiment.graph.sole_reader(edge.tensor)
    if bounds := reader and clamp_bounds(experiment.graph, reader):
        summary = summary.clipped(*bounds)
    factor = experiment.plan.quantizers[edge][0].factor
    return summary.divided(factor.values) if factor else summary
