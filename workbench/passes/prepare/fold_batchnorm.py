from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from workbench.algorithms.affine import Affine, as_affine, composed
from workbench.algorithms.pointwise import recognize
from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Node
from workbench.graph.layer import Layer
from workbench.graph.patterns import clamp_bounds
from workbench.passes.base import PreparePass
from workbench.plan.rewrite import Rewrite

#: A scale before a layer stays there if its channels differ by more: it evens out the input.
_MAX_UNEVENNESS = 4


@dataclass(frozen=True)
class FoldBatchnorm(PreparePass):
    """Fold BatchNormalization, and Mul and Add by a constant for each channel, into a layer.

        a × (W x + b) + c  =  (a W) x + (a b + c)          after the layer
        W (a × x + c) + b  =  (W a) x + (W c + b)          before it, unless it pads

    An imported weight keeps its codes, and has its steps multiplied by `a`. A weight that several
    layers read takes an `a` only if it is the same for all.
    """

    def apply(self, plan: Rewrite) -> None:
        layers = [Layer.of(plan.graph, node) for node in plan.nodes()]
        foldable = [layer for layer in layers if layer and _can_absorb(layer)]
        after = {layer: _chain_after(plan, layer) for layer in foldable}
        taken = {affine.node for chain in after.values() for affine in chain}
        folds = {
            layer.node.name: _Fold(layer, _chain_before(plan, layer, taken), chain)
            for layer, chain in after.items()
        }
        for fold in folds.values():
            if (fold := _without_copying(plan, fold, folds)).before or fold.after:
                _apply(plan, fold)
        for node in plan.nodes("BatchNormalization"):
            if node in taken and not plan.is_replaced(node):
                plan.decline(node, "its layer shares a weight, which folding would store again")
            elif not plan.is_replaced(node):
                plan.decline(node, "no layer beside it can take it and give the same result")


class _Fold(NamedTuple):
    """A layer, and the nodes on each side that it can take in, the nearest first."""

    layer: Layer
    before: list[Affine]
    after: list[Affine]

    @property
    def inner(self) -> tuple[Array, Array]:
        return composed(self.before[::-1], self.layer.inputs)

    @property
    def outer(self) -> tuple[Array, Array]:
        return composed(self.after, self.layer.outputs)

    @property
    def weight_change(self) -> tuple[object, ...]:
        return self.layer.layout[1:], self.inner[0].tobytes(), self.outer[0].tobytes()


def _without_copying(plan: Rewrite, fold: _Fold, folds: dict[str, _Fold]) -> _Fold:
    """A shared weight takes a scale only if all its readers give it the same one."""
    tensor = fold.layer.weight_edge.tensor
    if not plan.graph.is_shared(tensor):
        return fold
    others = ((folds.get(edge.reader), edge) for edge in plan.graph.edges(tensor))
    change = fold.weight_change
    if all(o and o.layer.weight_edge == edge and o.weight_change == change for o, edge in others):
        return fold
    shifts = (takewhile(lambda affine: (affine.scale == 1).all(), chain) for chain in fold[1:])
    return _Fold(fold.layer, *map(list, shifts))


def _can_absorb(layer: Layer) -> bool:
    """A MatMul has no bias, but one on a matrix can become a Gemm."""
    rank = len(layer.graph.shape(layer.node.inputs[0]) or ())
    return layer.regular and (layer.node.op != "MatMul" or rank == 2)


def _chain_after(plan: Rewrite, layer: Layer) -> list[Affine]:
    graph, tensor, chain = plan.graph, layer.node.output, []
    while (node := graph.sole_reader(tensor)) and not _is_pinned(plan, node):
        if (affine := as_affine(graph, node, layer.weight.ndim, layer.outputs)) is None:
            break
        chain.append(affine)
        tensor = node.output
    grids = [pair.grid for pair in plan.quantizers.get(layer.weight_edge, ()) if pair.grid]
    while chain and not all(_rescaled(g, layer, composed(chain, layer.outputs)[0]) for g in grids):
        chain.pop()
    return [] if chain and grids and _stays_float(plan, chain[-1].node.output) else chain


def _stays_float(plan: Rewrite, tensor: str) -> bool:
    """Tell whether an imported layer goes on to a clamp for which the next pair does not stand.

    Such a layer has no integer kernel. A runtime would round its new bias to int32 all the same.
    """
    clamp = plan.graph.sole_reader(tensor)
    bounds = clamp_bounds(plan.graph, clamp) if clamp and not plan.quantizer(tensor) else None
    pair = plan.quantizer(clamp.output) if clamp and bounds else None
    if not bounds or not pair or not pair.grid:
        return False
    grid, (low, high) = pair.grid, bounds
    return bool(np.any((grid.low < low - grid.step / 2) | (grid.high > high + grid.step / 2)))


def _is_pinned(plan: Rewrite, node: Node) -> bool:
    pairs = (plan.quantizer(node.edge(index)) for index in range(len(node.inputs)))
    return any(pair and pair.pinned for pair in pairs)


def _chain_before(plan: Rewrite, layer: Layer, taken: set[Node]) -> list[Affine]:
    graph, tensor, chain = plan.graph, layer.node.inputs[0], []
    pads = any(layer.node.attribute("pads", ())) or layer.node.op == "ConvTranspose"
    pads |= layer.node.attribute("auto_pad", b"").startswith(b"SAME")
    while (node := graph.producer(tensor)) and graph.sole_reader(tensor) and node not in taken:
        affine = as_affine(graph, node, layer.weight.ndim, layer.inputs)
        if affine is None or (pads and affine.shift.any()) or recognize(graph, node):
            break
        magnitudes, shape = np.abs(affine.scale), graph.shape(affine.source)
        imported = any(map(plan.quantizer, (tensor, affine.source))) or plan.quantizer(
            layer.weight_edge
        )
        if imported or magnitudes.max() > _MAX_UNEVENNESS * magnitudes.min():
            break
        if shape is None or len(shape) != layer.weight.ndim or shape[1] != layer.inputs:
            break
        chain.append(affine)
        tensor = affine.source
    return chain


def _rescaled(grid: Grid, layer: Layer, scale: Array) -> Grid | None:
    """Return the grid on which a weight multiplied by `scale` has the same codes, up to sign."""
    if not scale.all() or (np.any(scale < 0) and grid.zero_point.any()):
        return None
    if np.any(scale < 0) and grid.quantize(layer.weight).min() == grid.format.limits[0]:
        return None
    if np.all(scale == scale[0]):
        scale = scale[0]
    elif grid.axis != layer.channel_axis or grid.step.shape != scale.shape:
        return None
    step = np.maximum(grid.step * np.abs(scale), np.finfo(np.float32).tiny)  # for dead channels
    return replace(grid, step=np.asarray(step, np.float32))


def _apply(plan: Rewrite, fold: _Fold) -> None:
    layer, before, after = fold
    node, bias = layer.node, 0 if layer.bias is None else layer.bias
    (inner_scale, inner_shift), (scale, shift) = fold.inner, fold.outer
    if inner_shift.any():
        bias = (
            bias + (layer.blocks(layer.weight) * layer.per_input(inner_shift)).sum((2, 3)).ravel()
        )
    graph, weight = plan.graph, layer.weight_edge.tensor
    if (inner_scale != 1).any() or (scale != 1).any() or not graph.is_shared(weight):
        factors = layer.factors(inner_scale if before else None, scale)
        in_place = graph.is_shared(weight) or len(graph.edges(weight)) == 1
        weight = plan.multiplied(weight, factors, in_place)
    if pairs := plan.quantizers.get(layer.weight_edge):
        plan.quantizers[layer.weight_edge] = tuple(
            replace(q, grid=q.grid and _rescaled(q.grid, layer, scale)) for q in pairs
        )

    inputs = (
        before[-1].source if before else node.inputs[0],
        weight,
        _renewed(
            plan, node.input(2) or f"{node.name}/bias", (scale * bias + shift).astype(np.float32)
        ),
    )
    outputs = after[-1].node.outputs[:1] if after else node.outputs
    folded = replace(node, op=node.op.replace("MatMul", "Gemm"), inputs=inputs, outputs=outputs)
    plan.replace(
        [*(affine.node for affine in before), node, *(affine.node for affine in after)], [folded]
    )
    for affine in before + after:
        plan.note(affine.node, "folded", f"it went into the weight and bias of {node.name}")


def _renewed(plan: Rewrite, name: str, values: Array) -> str:
    """Store a bias's new values, under its own name unless another node reads it too."""
    if len(plan.graph.edges(name)) != 1:
        return plan.constant(name, values)
    plan.constants[name] = values
    plan.derivations.pop(name, None)
    return name
