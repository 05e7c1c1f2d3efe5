"""The steps, zero points, codes and biases that follow from a plan and its statistics."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial, reduce
from typing import NamedTuple, Protocol

import numpy as np

from workbench.formats.format import Format
from workbench.formats.grid import Grid
from workbench.formats.integer import INT32
from workbench.graph.derivation import Origin, changed
from workbench.graph.graph import Array, Edge, Node
from workbench.graph.layer import Layer
from workbench.graph.patterns import added_constant
from workbench.memo import Memo, cached_property
from workbench.plan.adjustment import PerChannel, Rounding
from workbench.plan.plan import Plan
from workbench.plan.quantizer import Quantizer
from workbench.progress import check, track
from workbench.runtime.session import side_by_side

#: A bias takes at most this many steps, which leaves half of the sums' range for the products.
_BIAS_CODES = INT32.levels // 4
#: A weight with more values than this is worth a thread.
_LARGE = 2**16


class Ranges(Protocol):
    """The part of the statistics that a plan's numbers depend on."""

    #: For anything costly that is computed from the same float graph.
    memo: Memo

    def require(self, tensors: Iterable[str]) -> None: ...

    def range(self, quantizer: Quantizer) -> tuple[float, float]: ...


class _Change(NamedTuple):
    """What a reader's adjustment does to a constant."""

    identity: Hashable
    op: str = "Mul"
    #: Called only where the values are needed: mostly, the identity finds them in the memo.
    operands: Callable[[], list[Array]] = list


class _Needs(NamedTuple):
    """What one reader asks of a weight's steps."""

    layer: Layer | None
    min_step: PerChannel | None
    output_factor: PerChannel | None
    input_step: float | None

    def least_steps(self) -> Iterator[Array]:
        """Yield a least step for each output: for its sums, and for its bias."""
        if self.min_step:
            yield self.min_step.values
        if self.input_step is not None and self.layer and self.layer.bias is not None:
            bias = np.abs(self.layer.bias) / (
                self.output_factor.values if self.output_factor else 1
            )
            yield bias / (np.float64(self.input_step) * _BIAS_CODES)


class Numbers:
    """Works out a plan's numbers on demand. Those of weights are shared between plans."""

    def __init__(self, plan: Plan, ranges: Ranges) -> None:
        self.plan, self.memo, self._ranges = plan, ranges.memo, ranges
        self._grids: dict[Edge, Grid] = {}
        self._chosen: dict[Edge, Array | None] = {}
        self._identities: dict[Edge, Hashable] = {}
        self._group_grids: dict[tuple[str, Format], Grid] = {}
        self._weight_grids: dict[Hashable, Grid] = {}

    def grid(self, edge: Edge, quantizer: Quantizer | None = None) -> Grid:
        """Return the grid of a quantizer on an edge: by default, of the one next to the reader."""
        last = self.plan.quantizers[edge][-1]
        if quantizer and quantizer is not last:
            return self._grid(edge, quantizer)
        if edge not in self._grids:
            self._grids[edge] = self._grid(edge, last)
        return self._grids[edge]

    def _grid(self, edge: Edge, quantizer: Quantizer) -> Grid:
        if quantizer.grid is not None:
            return quantizer.grid
        if quantizer.kind == "activation":
            return self.plan.fixed_grid(edge.tensor) or self._group_grid(quantizer)
        if lender := self.plan.lender(edge):
            return self.grid(lender.weight_edge).turned(lender.channel_axis == 1)
        if quantizer.kind == "weight":
            key = self.identity(edge), quantizer.format, self._rounding(edge)
            if key not in self._weight_grids:
                self._weight_grids[key] = self._weight_grid(edge, quantizer.format)
            return self._weight_grids[key]
        values = self.constant(edge)
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        return Grid.covering(quantizer.format, low, high)

    def constant(self, edge: Edge) -> Array:
        """Return a constant as its reader uses it: rescaled or shifted, but still float."""
        change, values = self._change(edge), self.plan.graph.constants[edge.tensor]
        return reduce(np.multiply if change.op == "Mul" else np.add, change.operands(), values)

    def in_effect(self, edge: Edge) -> Array:
        """Return the values that a constant's codes stand for, with any rescaling undone."""
        change, values = self._change(edge), self.grid(edge).dequantize(self.codes(edge))
        for operand in change.operands():
            (np.divide if change.op == "Mul" else np.subtract)(values, operand, out=values)
        return values

    def origin(self, edge: Edge) -> Origin:
        """Return how nodes could make that from what the user's file stores."""
        change = self._change(edge)
        return changed(self.plan.graph.origin(edge.tensor), change.op, change.operands())

    def _change(self, edge: Edge) -> _Change:
        lender = self.plan.lender(edge)
        if lender and (factor := self.plan.expected_factor(lender.data_edge)):
            return _Change((edge.tensor, factor), "Mul", lambda: [factor.values])
        if edge.reader not in self.plan.adjustments:
            return _Change(edge.tensor)
        node, adjustment = self.plan.graph.by_name[edge.reader], self.plan.adjustments[edge.reader]
        if (shift := adjustment.shift) and edge == added_constant(self.plan.graph, node):
            return _Change((edge.tensor, shift), "Add", lambda: [shift.values])
        if (layer := Layer.of(self.plan.graph, node)) and edge == layer.weight_edge:
            inputs, outputs = self.plan.expected_factor(layer.data_edge), adjustment.output_factor
            if inputs or outputs:
                identity = edge.tensor, layer.layout, inputs, outputs
                return _Change(identity, "Mul", partial(_factors, layer, inputs, outputs))
        return _Change(edge.tensor)

    def codes(self, edge: Edge) -> Array:
        """Return the codes of a quantized constant."""
        if (chosen := self.chosen_codes(edge)) is not None:
            return chosen
        if lender := self.plan.lender(edge):
            return np.moveaxis(self.codes(lender.weight_edge), lender.channel_axis or 0, 0)
        grid = self.grid(edge)
        earlier = tuple(self.grid(edge, pair) for pair in self.plan.quantizers[edge][:-1])

        def compute() -> Array:
            values = self.constant(edge)
            for outer in earlier:
                values = outer.dequantize(outer.quantize(values))
            return grid.quantize(values)

        return self.memo(("codes", self.identity(edge), *earlier, grid), compute)

    def identity(self, edge: Edge) -> Hashable:
        """Return a key that is equal, in any plan, for readers that get the same float values."""
        if edge not in self._identities:
            self._identities[edge] = self._change(edge).identity
        return self._identities[edge]

    def chosen_codes(self, edge: Edge) -> Array | None:
        """Return a weight's codes, if a pass has given it a rounding that suits it."""
        if edge not in self._chosen:
            layer, rounding = self._layer(edge), self._rounding(edge)
            self._chosen[edge] = rounding.codes(self, layer) if layer and rounding else None
        return self._chosen[edge]

    def round_weights(self) -> None:
        """Work out the codes of all large weights, side by side."""
        graph = self.plan.graph
        weights = {
            edge.tensor: edge
            for edge, (*_, pair) in self.plan.quantizers.items()
            if pair.kind == "weight" and not self.plan.lender(edge)
            if graph.constants[edge.tensor].size > _LARGE
        }
        if not weights:
            return
        for edge, (*_, pair) in self.plan.quantizers.items():  # only this thread may read the data
            if pair.kind == "activation":
                self.grid(edge)
            self._rounding(edge)
        done = side_by_side(self.codes, weights.values(), check)
        deque(track(done, "Rounding weights", len(weights)), 0)

    def _layer(self, edge: Edge) -> Layer | None:
        layer = Layer.of(self.plan.graph, self.plan.graph.by_name.get(edge.reader))
        return layer if layer and edge == layer.weight_edge else None

    def _rounding(self, edge: Edge) -> Rounding | None:
        layer = self._layer(edge)
        adjusted = layer and self.plan.adjustment(layer.node).rounding
        return self._roundings.get(edge.reader) if adjusted else None

    @cached_property
    def _roundings(self) -> dict[str, Rounding]:
        """They measure all their layers at once, when the first is asked for."""
        graph, layers = self.plan.graph, defaultdict[Rounding, list[Layer]](list)
        for layer in filter(None, (Layer.of(graph, node) for node in graph.nodes)):
            rounding = self.plan.adjustment(layer.node).rounding
            if rounding and layer.weight_edge in self.plan.quantizers:
                layers[rounding].append(layer)
        for rounding, own in layers.items():
            rounding.measure(own)
        return {layer.node.name: rounding for rounding, own in layers.items() for layer in own}

    def bias(self, layer: Layer) -> Array | None:
        """Return a regular layer's bias, rescaled and corrected, but still float."""
        adjustment, bias = self.plan.adjustment(layer.node), layer.bias
        if bias is not None and adjustment.output_factor:
            bias = bias / adjustment.output_factor.values
        if adjustment.shift:
            bias = adjustment.shift.values if bias is None else bias + adjustment.shift.values
        return bias

    def bias_grid(self, layer: Layer) -> Grid | None:
        """Return the grid of a layer's bias, which is the product of its other two."""
        step, bias = self._input_step(layer), self.bias(layer) if layer.regular else None
        if step is None or bias is None or layer.weight_edge not in self.plan.quantizers:
            return None
        weight, format = self.grid(layer.weight_edge), self.plan.table.biases
        if format is None or weight.format.block or weight.axis not in (None, layer.channel_axis):
            return None
        if weight.axis is None:
            grid = Grid.product(format, weight.step, step)
        else:
            tiled = np.resize(weight.step, layer.outputs)  # over a ConvTranspose's groups
            grid = Grid.product(format.along(0), tiled, step)
        fits = np.all(np.abs(bias) < grid.high)
        return grid if fits and not self._keeps_float_bias(layer, bias, grid) else None

    def _keeps_float_bias(self, layer: Layer, bias: Array, grid: Grid) -> bool:
        """Tell whether rounding would change an imported bias, for no kernel's sake."""
        plan, node = self.plan, layer.node
        if not plan.quantizers[layer.weight_edge][-1].pinned or node.op == "Gemm":
            return False
        rounded = grid.dequantize(grid.quantize(bias.astype(np.float64)))
        return not plan.pairs_after(node) and not np.allclose(rounded, bias, rtol=1e-6, atol=0)

    def input_grid(self, layer: Layer) -> Grid | None:
        """Return the grid of the codes that a layer multiplies by its weight, if it takes codes."""
        form, edge = self.plan.forms.get(layer.node.name), layer.data_edge
        if form and not form.static:
            return form.token_grid
        return self.grid(edge) if edge in self.plan.quantizers else None

    def _input_step(self, layer: Layer) -> Array | None:
        grid = None if self.plan.token_grid(layer.data_edge) else self.input_grid(layer)
        return grid.step if grid and grid.axis is None else None

    def _weight_grid(self, edge: Edge, format: Format) -> Grid:
        """Return the finest grid that suits all the readers which get a weight in this format."""
        identity, needs = self.identity(edge), []
        for other in () if format.block else self.plan.graph.edges(edge.tensor):
            pair = self.plan.quantizer(other)
            if (
                pair
                and not pair.pinned
                and (self.identity(other), pair.format) == (identity, format)
            ):
                needs.append(self._needs(self.plan.graph.by_name[other.reader]))

        def compute() -> Grid:
            peaks = self.memo(
                ("peaks", identity, format), lambda: format.peaks(self.constant(edge))
            )
            step = np.where(peaks > 0, peaks, peaks.max() or 1.0) / np.float32(format.largest)
            for least in (least for each in needs for least in each.least_steps()):
                step = np.maximum(step, least.reshape(-1, *step.shape).max(axis=0))
            return Grid.of(format, step)

        def unclipped() -> Grid:
            return self.memo(("grid", identity, format, *needs), compute)

        if format.block and (layer := self._layer(edge)) and (rounding := self._rounding(edge)):
            steps = rounding.steps(self, layer, lambda: unclipped().step)
            return Grid(format, steps, np.broadcast_to(np.zeros((), format.dtype), steps.shape))
        return unclipped()

    def _needs(self, node: Node) -> _Needs:
        adjustment, layer = self.plan.adjustment(node), Layer.of(self.plan.graph, node)
        biased = layer and layer.regular and layer.bias is not None
        step = self._input_step(layer) if layer and biased else None
        return _Needs(
            layer,
            adjustment.min_step,
            adjustment.output_factor,
            None if step is None else float(step),
        )

    def _group_grid(self, quantizer: Quantizer) -> Grid:
        key = quantizer.group, quantizer.format
        if key not in self._group_grids:
            members = self._groups[quantizer.group]
            alike = (each.updated(bits=quantizer.bits) for each in members)
            lows, highs = zip(*map(self._ranges.range, alike), strict=True)
            same = (each for each in members if each.format == quantizer.format)
            required = next(filter(None, map(self.plan.required_grid, same)), None)
            grid = required or Grid.covering(quantizer.format, min(lows), max(highs))
            self._group_grids[key] = grid
        return self._group_grids[key]

    @cached_property
    def _groups(self) -> dict[str, list[Quantizer]]:
        groups = defaultdict(list)
        for pairs in self.plan.quantizers.values():
            for pair in pairs:
                if pair.kind == "activation" and not pair.pinned:
                    groups[pair.group].append(pair)
        self._ranges.require(pair.tensor for members in groups.values() for pair in members)
        return groups


class Outline(Numbers):
    """The numbers of a graph that is only to be looked at: weights are not rounded."""

    def codes(self, edge: Edge) -> Array:
        values = self.plan.graph.constants[edge.tensor]
        if values.size <= _LARGE:
            return super().codes(edge)
        return np.broadcast_to(np.zeros((), self.grid(edge).dtype), values.shape)

    def round_weights(self) -> None:
        """None is."""

    def _rounding(self, edge: Edge) -> None:
        return None


def _factors(layer: Layer, inputs: PerChannel | None, outputs: PerChannel | None) -> list[Array]:
    return layer.factors(inputs.values if inputs else None, 1 / outputs.values if outputs else None)
