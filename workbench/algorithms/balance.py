"""Choosing a region's factors, by a model of the noise that its sinks pass on.

Dividing channel `c` by `s_c` and rounding with step `Δ` adds noise of power `(s_c Δ)² / 12` to it,
which a sink passes on in proportion to its weights' squares. The sink's weights grow by `s_c`, and
their own rounding noise with them. The best factors trade one against the other.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.algorithms.regions import Region
from workbench.calibration.statistics import Statistics
from workbench.formats.format import Format
from workbench.graph.arrays import abs_max, levelled
from workbench.graph.graph import Array
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS
from workbench.graph.patterns import clamp_bounds
from workbench.plan.draft import Draft
from workbench.plan.form import BLOCKS

#: Weights use about this share of their codes, once saturation is guarded against.
_WEIGHT_SHARE = 0.79
#: The noise of a weight is estimated from at most this many of its output channels.
_ROWS = 64
#: No channel is assumed narrower than this share of the median, in case it wakes up on other data.
_NARROWEST = 1 / 256
#: With a smaller factor, a gate's bias could overflow.
_LEAST_FACTOR = 2**-12
#: A smaller predicted gain, in dB, is not worth the risk of clipping on other data.
_FREE_GAIN = 0.5
#: A layer that computes in float is not slowed down by a Mul for more dB than this.
_ENOUGH = 30
#: With no pair, the little noise that there is to save is easily lost to a channel that the sample
#: shows as quiet. So each gets this share of the usual variance, and factors follow ranges alone.
_DOUBT = 0.3


class Balance(NamedTuple):
    """A region's best factors, and the signal-to-noise ratios in dB without and with them."""

    factors: Array
    before: float
    after: float
    #: The widest channel's range over the median's.
    unevenness: float

    @property
    def gain(self) -> float:
        return self.after - self.before


def rebalance(
    plan: Draft, statistics: Statistics, region: Region, action: str, min_gain: float
) -> None:
    """Rescale a region if that gains enough: `min_gain` dB, or less if it adds no work."""
    if region.obstacle:
        return plan.decline(region.quantized[0], region.obstacle)
    found = balance(plan, statistics, region)
    multiplies = region.needs_mul and "Mul" not in plan.table.epilogue
    needed = min_gain if multiplies or region.gated else min(min_gain, _FREE_GAIN)
    evidence = f"its widest channel is {found.unevenness:.1f} times the median"
    exact = not any(
        plan.quantizer(t) or plan.per_token(t) or _block_of(plan, t) for t in region.quantized
    )
    if exact and region.needs_mul and found.before >= _ENOUGH:
        enough = f"its weights alone are rounded, which leaves {found.before:.0f} dB predicted"
        return plan.decline(region.quantized[0], enough)
    if found.gain <= needed:
        return plan.decline(region.quantized[0], f"{evidence}; that would gain {found.gain:.1f} dB")
    region.rescale(plan, found.factors)
    for tensor in region.quantized:
        plan.note(
            tensor, action, f"{evidence}; {found.before:.0f} → {found.after:.0f} dB predicted"
        )
    return None


def balance(plan: Draft, statistics: Statistics, region: Region) -> Balance:
    """Return the best of some dozens of candidate factors."""
    sinks = tuple((layer.node.name, _rounding(plan, layer)) for layer in region.sinks)
    paired = tuple(
        (t, _format(plan, t), not plan.quantizer(t), not plan.per_token(t), _block_of(plan, t))
        for t in region.quantized
    )
    key = "balance", tuple(region.channels), paired, sinks, plan.table
    return statistics.memo(key, lambda: _Noise(plan, statistics, region).best())


def _format(plan: Draft, tensor: str) -> Format:
    """Return the coarsest format in which a tensor is rounded."""
    pairs = (pair for edge in plan.graph.edges(tensor) for pair in plan.quantizers.get(edge, ()))
    return min((p.format for p in pairs), key=lambda f: f.bits, default=plan.table.activations)


def _block_of(plan: Draft, tensor: str) -> int | None:
    """Return the block in which a kernel for blocks of weights rounds a tensor, if one does."""
    readers = (node for node in plan.graph.readers(tensor) if plan.forms.get(node.name) is BLOCKS)
    weights = filter(None, (plan.quantizer(node.edge(1)) for node in readers))
    return next((weight.format.block for weight in weights), None)


class _Rounding(NamedTuple):
    """The largest code that a weight uses, and how many inputs share a step."""

    largest_code: float
    block: int


def _rounding(plan: Draft, layer: Layer) -> _Rounding | None:
    if (weight := plan.quantizer(layer.weight_edge)) is None:
        return None
    if plan.is_static(layer.node) or plan.is_integer(layer.node):
        return _Rounding(round(_WEIGHT_SHARE * plan.table.weights.largest), layer.inputs)
    return _Rounding(weight.format.largest, weight.format.block or layer.inputs)


class _Sink(NamedTuple):
    rounding: _Rounding
    channels: Array
    #: Some output channels' largest weights: `[group, output, input]`.
    largest: Array
    #: What each input channel adds to the relative noise, for weights with step 1.
    exposure: Array


class _Noise:
    def __init__(self, plan: Draft, statistics: Statistics, region: Region) -> None:
        self.region = region
        self.formats = {tensor: _format(plan, tensor) for tensor in region.quantized}
        size = region.size
        self.ranges: list[tuple[Array, Array, Array]] = []
        self.summaries = {tensor: statistics.relevant(tensor) for tensor in region.quantized}
        self.unpaired = {t: plan.per_token(t) for t in region.quantized if not plan.quantizer(t)}
        self.blocks = {t: _block_of(plan, t) for t, edge in self.unpaired.items() if not edge}
        self.samples = {
            tensor: levelled(summary.sample) if tensor in self.unpaired else summary.sample
            for tensor, summary in self.summaries.items()
        }
        self.parts = [region.parts[tensor] for tensor in region.quantized]
        variances, self.least = {part: np.zeros(size) for part in self.parts}, np.zeros(size)
        for tensor, summary in self.summaries.items():
            channels = region.channels[tensor]
            low, high = summary.likely_extremes(self.formats[tensor])
            if summary.sparse:  # any channel may come to be the widest
                low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
            self.ranges.append((channels, low, high))
            np.maximum.at(
                variances[region.parts[tensor]], channels, self.samples[tensor].var(axis=0)
            )
            clamp = plan.graph.producer(tensor)
            if clamp and clamp.op in CLAMPS and (bounds := clamp_bounds(plan.graph, clamp)):
                # The bound now applies to x / s, so it must not cut what it did not cut before.
                np.maximum.at(self.least, channels, np.minimum(self.ranges[-1][2] / bounds[1], 1))
        for variance in variances.values():
            if self.unpaired:
                usual = variance.clip(max=np.quantile(variance, 0.9, method="lower")).mean()
                variance += _DOUBT * usual
            variance += 1e-6 * variance.mean() + 1e-30
        self.variance = np.max(list(variances.values()), axis=0)

        #: For each part, what noise in each channel costs, over the signal that it passes on.
        self.importance = {part: np.zeros(size) for part in variances}
        self.weight_norm, self.sinks = np.zeros(size), list[_Sink]()
        for layer in region.sinks:
            if (part := region.parts[layer.data_edge.tensor]) in variances:
                self._add_sink(layer, part, variances[part], _rounding(plan, layer))
        for edge in region.exits:
            if (part := region.parts[edge.tensor]) in variances:
                channels = region.channels[edge.tensor]
                np.add.at(self.importance[part], channels, 1 / variances[part][channels].sum())

    def _add_sink(
        self, layer: Layer, part: str, variances: Array, rounding: _Rounding | None
    ) -> None:
        channels = self.region.channels[layer.data_edge.tensor]
        blocks = layer.blocks(layer.weight)
        blocks = np.abs(blocks[:, :: -(-blocks.shape[1] // _ROWS)], dtype=np.float64)
        power, variance = np.square(blocks).sum(axis=(1, 3)).ravel(), variances[channels]
        signal = power @ variance + 1e-30
        np.add.at(self.importance[part], channels, power / signal)
        if rounding and not layer.depthwise:
            exposure = variance * blocks.shape[3] / signal / 12
            self.sinks.append(
                _Sink(rounding, channels, blocks.max(axis=3).astype(np.float32), exposure)
            )
            np.add.at(self.weight_norm, channels, power / signal)
            if layer.tied:  # the rows that are looked up have that noise too, in every channel
                self.sinks.append(
                    self.sinks[-1]._replace(exposure=np.full(len(power), 1 / power.sum() / 12))
                )

    def __call__(self, factors: Array) -> float:
        """Return the noise over the signal, summed over the sinks."""
        ranges = [
            ((low / factors[channels]).min(), (high / factors[channels]).max())
            for channels, low, high in self.ranges
        ]
        return self._given(factors, ranges)

    def _given(self, factors: Array, ranges: list[tuple[float, float]]) -> float:
        powers = (
            self.formats[tensor].noise(self._span(tensor, factors, *ends))
            for tensor, ends in zip(self.summaries, ranges, strict=True)
        )
        costs = {part: float(each @ factors**2) for part, each in self.importance.items()}
        noise = sum(power * costs[p] for power, p in zip(powers, self.parts, strict=True))
        noise += sum(
            self._in_blocks(t, block, factors) for t, block in self.blocks.items() if block
        )
        for (largest_code, block), channels, largest, exposure in self.sinks:
            own = factors[channels].reshape(len(largest), 1, -1)
            starts = np.arange(0, own.shape[2], block)
            steps = np.maximum.reduceat(largest * own.astype(np.float32), starts, 2) / largest_code
            exposed = np.add.reduceat(exposure.reshape(own.shape) / own**2, starts, 2)
            noise += float(np.sum(np.square(steps, dtype=np.float64) * exposed))
        return noise + 1e-30

    def _in_blocks(self, tensor: str, block: int, factors: Array) -> float:
        """Return the noise of a step for each block of each token."""
        channels = self.region.channels[tensor]
        own, starts = factors[channels], np.arange(0, len(channels), block)
        peaks = np.maximum.reduceat(np.abs(self.samples[tensor] / own), starts, 1)
        costs = np.add.reduceat(
            self.importance[self.region.parts[tensor]][channels] * own**2, starts
        )
        return float(self.formats[tensor].noise(2 * peaks).mean(axis=0) @ costs)

    def _span(self, tensor: str, factors: Array, low: float, high: float) -> float:
        """Return the width that a tensor's codes cover: for tokens, its root mean square."""
        if tensor in self.unpaired and not self.unpaired[tensor]:
            return 0
        if tensor in self.unpaired:
            rows = self.samples[tensor] / factors[self.region.channels[tensor]]
            return 2 * math.sqrt(np.square(abs_max(rows, 0)).mean())
        return 2 * max(-low, high) if self.formats[tensor].symmetric and low else high - low

    def best(self) -> Balance:
        factors, widths = min(map(self._feasible, self._candidates()), key=self), self._widths()
        ones = np.ones(self.region.size)
        if self.region.needs_mul:  # it must beat the tighter ranges that tensors have without it
            plain = self._given(
                ones, [self.summaries[t].likely_range(each) for t, each in self.formats.items()]
            )
        else:
            plain = self(ones)
        before, after = (-10 * float(np.log10(noise)) for noise in (plain, self(factors)))
        return Balance(factors, before, after, float(widths.max() / np.median(widths)))

    def _widths(self, share: float | None = None) -> Array:
        """Return how much of its tensors' range each channel needs.

        All channels have one zero point. It is put where it suits this share of them, or midway.
        """
        widths = np.zeros(self.region.size)
        for channels, low, high in self.ranges:
            below = 1.0
            if share is not None and low.any():
                below = float(np.quantile(-low / np.maximum(high, -low + 1e-30), share)) + 1 / 64
            needed = np.maximum(-low / below, high)
            np.maximum.at(widths, channels, needed / (needed.mean() or 1))
        alive = widths[widths > 0]
        usual = np.median(alive) if alive.size else 1
        return np.where(widths > 0, np.maximum(widths, _NARROWEST * usual), usual)

    def _candidates(self) -> Iterator[Array]:
        two_sided = any(low.any() for _, low, _ in self.ranges)
        for share in (None, 0.3, 0.7) if two_sided else (None,):
            widths = self._widths(share)
            yield from (widths**strength for strength in (0.25, 0.5, 0.75, 1))
            if self.sinks and not self.unpaired:
                # What suits the weights alone, except for channels that would then set the range.
                norm = self.weight_norm + 1e-3 * self.weight_norm.mean() + 1e-30
                for suited in (self.variance / norm) ** 0.25, norm**-0.25:
                    for level in np.quantile(widths / suited, (0.25, 0.5, 0.75, 0.9, 0.98)):
                        yield np.maximum(widths, level * suited)

    def _feasible(self, factors: Array) -> Array:
        return np.asarray(np.maximum(factors / factors.max(), self.least).clip(min=_LEAST_FACTOR))
