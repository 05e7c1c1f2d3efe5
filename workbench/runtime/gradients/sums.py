"""Operators that sum over some axes: products, reductions and normalizations."""

import numpy as np

from workbench.graph.arrays import along
from workbench.graph.graph import Array
from workbench.runtime.gradients.rule import Backward, Rule


def _matmul(step: Backward) -> Array:
    left, right = step.call.operands
    g = step.g[..., None] if right.ndim == 1 else step.g
    g = g[..., None, :] if left.ndim == 1 else g
    left, right = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
    if not step.index and right.ndim == 2 and g.size:  # a Gemm needs no transposed copy
        rows = step.operators.run("Gemm", g.reshape(-1, g.shape[-1]), right, transB=1)
        return rows.reshape(step.x.shape)
    if not step.index:
        return step.summed(step.operators.run("MatMul", g, right.swapaxes(-1, -2)))
    if g.size < left.size:  # the smaller is quicker to transpose
        gradient = step.operators.run("MatMul", g.swapaxes(-1, -2), left).swapaxes(-1, -2)
    else:
        gradient = step.operators.run("MatMul", left.swapaxes(-1, -2), g)
    return step.summed(gradient[..., 0] if step.x.ndim == 1 else gradient)


def _gemm(step: Backward) -> Array:
    node, g = step.node, step.g
    if step.index == 2:
        return step.summed(node.attribute("beta", 1.0) * g)
    turned = node.attribute("transA", 0), node.attribute("transB", 0)
    a, b = (step.operand(n).T if turned[n] else step.operand(n) for n in (0, 1))
    gradient = node.attribute("alpha", 1.0) * (a.T @ g if step.index else g @ b.T)
    return np.asarray(gradient.T if turned[step.index] else gradient)


def _conv(step: Backward) -> Array | None:
    """A Conv and a ConvTranspose with one weight are each other's transpose."""
    node, weight, rank = step.node, step.operand(1), step.x.ndim - 2
    transposed = node.op == "ConvTranspose"
    same = node.attribute("auto_pad", b"").startswith(b"SAME")
    if step.index or (transposed and (same or "output_shape" in node.attributes)):
        return None
    dilations, strides = (node.attribute(name, [1] * rank) for name in ("dilations", "strides"))
    layout = {"dilations": dilations, "strides": strides, "group": node.attribute("group", 1)}
    pads, sizes = node.attribute("pads", [0] * 2 * rank), step.x.shape[2:]
    if transposed:
        whole = step.operators.run("Conv", step.g, weight, pads=pads, **layout)
        return _cropped(whole, [0] * rank, sizes)
    whole = step.operators.run("ConvTranspose", step.g, weight, **layout)
    spare = np.subtract(whole.shape[2:], sizes)
    lower = node.attribute("auto_pad") == b"SAME_LOWER"
    starts = (spare.clip(0) + lower) // 2 if same else np.array(pads[:rank])
    if (unread := (starts - spare).clip(0)).any():
        whole = np.pad(whole, [(0, 0), (0, 0), *((0, size) for size in unread)])
    return _cropped(whole, list(starts), sizes)


def _cropped(whole: Array, starts: list[int], sizes: tuple[int, ...]) -> Array:
    window = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    return whole[(slice(None), slice(None), *window)]


def _reduced(step: Backward) -> tuple[Array, Array]:
    """Return the result and its gradient, with the axes that were reduced kept."""
    if step.y.ndim == step.x.ndim:
        return step.y, step.g
    axes = step.operand(1)
    axes = tuple(range(step.x.ndim) if axes is None or not axes.size else axes.ravel())
    return np.expand_dims(step.y, axes), np.expand_dims(step.g, axes)


def _sum(step: Backward) -> Array:
    return np.broadcast_to(_reduced(step)[1], step.x.shape)


def _mean(step: Backward) -> Array:
    return np.broadcast_to(_reduced(step)[1] * (step.y.size / step.x.size), step.x.shape)


def _extreme(step: Backward) -> Array:
    y, g = _reduced(step)
    return np.asarray(g * (step.x == y))


def _length(step: Backward) -> Array:
    y, g = _reduced(step)
    return np.asarray(step.x * np.where(y > 0, g / y, 0))


def _cumulative(step: Backward) -> Array:
    backwards = step.node.with_attributes(reverse=1 - step.node.attribute("reverse", 0))
    return np.asarray(step.operators(backwards, [step.g, step.operand(1)])[0])


def _einsum(step: Backward) -> Array | None:
    """The operand and the result change places, if the others have all of its axes."""
    given, arrow, result = step.node.attribute("equation").decode().replace(" ", "").partition("->")
    terms, operands = given.split(","), step.call.operands
    own, terms[step.index], operands[step.index] = terms[step.index], result, step.g
    if not arrow or "." in given or len(set(own)) < len(own) or set(own) - set("".join(terms)):
        return None
    gradient = step.operators.run("Einsum", *operands, equation=f"{','.join(terms)}->{own}")
    return step.summed(gradient)


def _softmax(step: Backward) -> Array:
    axis = step.node.attribute("axis", -1)
    g, y = (each.swapaxes(axis, -1) for each in (step.g, step.y))
    gradient = g - np.einsum("...i,...i->...", g, y)[..., None]
    gradient *= y
    return np.asarray(gradient.swapaxes(axis, -1))


def _log_softmax(step: Backward) -> Array:
    total = step.g.sum(step.node.attribute("axis", -1), keepdims=True)
    return np.asarray(step.g - np.exp(step.y) * total)


def _normalization(step: Backward) -> Array | None:
    """`y = a n + b` with `n = (x − mean) / s`, so `∂x = (a g − mean(a g) − n mean(n a g)) / s`."""
    node, x, gain = step.node, step.x, step.operand(1)
    if step.index:
        return None
    if node.op == "InstanceNormalization":
        first, gain = 2, along(gain, 1, x.ndim)
    else:
        first = node.attribute("axis", -1) % x.ndim

    def mean(values: Array) -> Array:
        return np.asarray(values.mean(tuple(range(first, x.ndim)), keepdims=True))

    g = step.g * gain
    if node.op in ("InstanceNormalization", "LayerNormalization"):
        x, g = x - mean(x), g - mean(g)
    variance = mean(x * x) + node.attribute("epsilon", 1e-5)
    return np.asarray((g - x * (mean(g * x) / variance)) / np.sqrt(variance))


def _batch_normalization(step: Backward) -> Array | None:
    if step.index or step.node.attribute("training_mode"):
        return None
    gain = step.operand(1) / np.sqrt(step.operand(4) + step.node.attribute("epsilon", 1e-5))
    return np.asarray(step.g * along(gain, 1, step.x.ndim))


_NORMS = "Instance", "Layer", "RMS", "SimplifiedLayer"

RULES: dict[str, Rule] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _conv),
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), _mean),
    **dict.fromkeys(("GlobalMaxPool", "ReduceMax", "ReduceMin"), _extreme),
    **{f"{name}Normalization": _normalization for name in _NORMS},
    "BatchNormalization": _batch_normalization,
    "CumSum": _cumulative,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "LogSoftmax": _log_softmax,
    "MatMul": _matmul,
    "ReduceL2": _length,
    "ReduceSum": _sum,
    "Softmax": _softmax,
}
