"""Operators that select or rearrange values, or blend neighbours along each axis."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workbench.graph.graph import Array
from workbench.graph.operators import RESHAPES
from workbench.runtime.gradients.rule import Backward, Rule

_COPIES = (
    "Compress", "DepthToSpace", "Dropout", "Expand", "Gather", "GatherElements", "GatherND", "Pad",
    "ReverseSequence", "ScatterElements", "ScatterND", "Slice", "SpaceToDepth", "Split", "Tile",
    "Trilu", "Where",
)  # fmt: skip
#: A float32 counts exactly up to the first. An axis longer than the second gets no matrix.
_COUNTABLE, _LONGEST = 2**24, 4096


def _copied(step: Backward) -> Array | None:
    """Run the operator on the numbers of the places, to see where each result came from."""
    if step.x.size >= _COUNTABLE:
        return None
    operands = step.call.operands
    for index, operand in enumerate(operands):
        if step.node.op != "Resize" and operand is not None and operand.dtype == np.float32:
            operands[index] = np.zeros_like(operand)
    operands[step.index] = np.arange(1, step.x.size + 1, dtype=np.float32).reshape(step.x.shape)
    results = zip(step.call.run(operands), step.gradients, strict=True)
    return np.asarray(sum(_scattered(step.x, at, g) for at, g in results if g is not None))


def _scattered(x: Array, places: Array, g: Array) -> Array:
    """Add up the gradient at places that count from 1. A result from place 0 is not from `x`."""
    total = np.bincount(places.astype(np.intp).ravel(), g.ravel(), x.size + 1)
    return total[1:].astype(np.float32).reshape(x.shape)


def _concat(step: Backward) -> Array:
    axis = step.node.attribute("axis")
    ends = np.cumsum([operand.shape[axis] for operand in step.call.operands])
    return np.split(step.g, ends[:-1], axis)[step.index]


def _transpose(step: Backward) -> Array:
    order = step.node.attribute("perm")
    return np.ascontiguousarray(step.g.transpose(order and np.argsort(order)))


def _max_pool(step: Backward) -> Array:
    node = replace(step.node.with_attributes(storage_order=None), outputs=("y", "places"))
    return _scattered(step.x, step.operators(node, [step.x])[1] + 1, step.g)


def _top_k(step: Backward) -> Array:
    gradient, places = np.zeros_like(step.x), step.call.outputs[1].array
    np.put_along_axis(gradient, places, step.g, step.node.attribute("axis", -1))
    return gradient


def _blended(step: Backward, axes: list[int], apply: Callable[[int, Array], Array]) -> Array | None:
    """Along one axis, what the operator makes of an identity matrix is its own matrix."""
    if any(step.x.shape[axis] > _LONGEST for axis in axes):
        return None
    g = step.g
    for axis in axes:
        matrix = apply(axis, np.eye(step.x.shape[axis], dtype=np.float32))
        g = np.moveaxis(np.tensordot(g, matrix, (axis, 1)), -1, axis)
    return g


def _average_pool(step: Backward) -> Array | None:
    node, rank = step.node, step.x.ndim - 2

    def pooled(axis: int, identity: Array) -> Array:
        lists = node.attributes.keys() & {"dilations", "kernel_shape", "pads", "strides"}
        own = {name: node.attribute(name)[axis - 2 :: rank] for name in lists}
        return np.asarray(step.operators(node.with_attributes(**own), [identity[None]])[0][0])

    return _blended(step, list(range(2, step.x.ndim)), pooled)


def _resize(step: Backward) -> Array | None:
    node, scales = step.node, step.operand(2)
    cropped = node.attribute("coordinate_transformation_mode") == b"tf_crop_and_resize"
    if step.index or cropped:
        return None
    if node.attribute("mode", b"nearest") == b"nearest":
        return _copied(step)
    listed = [axis % step.x.ndim for axis in node.attribute("axes", range(step.x.ndim))]
    plain = node.with_attributes(axes=None, keep_aspect_ratio_policy=None)

    def resized(axis: int, identity: Array) -> Array:
        how: list[Array | None]
        if scales is not None and scales.size:
            how = [np.array([1, scales[listed.index(axis)]], np.float32)]
        else:
            how = [None, np.array([len(identity), step.y.shape[axis]])]
        return np.asarray(step.operators(plain, [identity, None, *how])[0])

    return _blended(step, [a for a in listed if step.x.shape[a] != step.y.shape[a]], resized)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_COPIES, _copied),
    **dict.fromkeys(RESHAPES, lambda step: step.g.reshape(step.x.shape)),
    "AveragePool": _average_pool,
    "Concat": _concat,
    "MaxPool": _max_pool,
    "Resize": _resize,
    "TopK": _top_k,
    "Transpose": _transpose,
}
