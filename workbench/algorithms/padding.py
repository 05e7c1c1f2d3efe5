"""Folding a Pad, as TensorFlow's exporters write before a Conv, into its reader's `pads`."""

import numpy as np

from workbench.graph.graph import Array, Graph, Node
from workbench.graph.patterns import clamp_bounds
from workbench.plan.rewrite import Rewrite


def fold_padding(plan: Rewrite, pad: Node) -> None:
    """Fold a Pad if its only reader can pad in the same way."""
    reader, margins = plan.graph.sole_reader(pad.output), _margins(plan, pad)
    if reader is None or reader.op not in ("Conv", "MaxPool") or margins is None:
        return
    if plan.is_replaced(pad) or reader.inputs[0] != pad.output or plan.quantizer(pad.output):
        return
    margins = margins + reader.attribute("pads", 0)
    if _can_pad(plan.graph, pad, reader, margins):
        padded = reader.with_attributes(pads=margins.tolist(), auto_pad="NOTSET")
        plan.bypass(pad)
        plan.replace([reader], [padded])
        plan.note(pad, "folded", f"it went into the pads of {reader.name}")


def _margins(plan: Rewrite, pad: Node) -> Array | None:
    """Return the zeros that a Pad puts around each spatial axis, if that is all that it does."""
    sizes = plan.constants.get(pad.inputs[1])
    filling = plan.constants.get(pad.input(2)) if pad.input(2) else np.zeros(())
    if sizes is None or filling is None or filling.any() or pad.input(3):
        return None
    sizes = sizes.reshape(2, -1)
    plain = pad.attribute("mode", b"constant") == b"constant" and not sizes[:, :2].any()
    return sizes[:, 2:].ravel() if plain and sizes.min() >= 0 else None


def _can_pad(graph: Graph, pad: Node, reader: Node, margins: Array) -> bool:
    if reader.attribute("auto_pad", b"").startswith(b"SAME"):
        return False
    if reader.op == "Conv":
        return True
    # A MaxPool ignores its padding, which is the same as zeros if no value is below zero.
    clamp = graph.producer(pad.inputs[0])
    bounds = clamp_bounds(graph, clamp) if clamp else None
    plain = not (reader.attribute("ceil_mode") or any(reader.outputs[1:]))
    plain &= all(dilation == 1 for dilation in reader.attribute("dilations", ()))
    within = np.all(margins < np.tile(reader.attribute("kernel_shape"), 2))
    return bool(bounds and bounds[0] >= 0 and plain and within)
