"""Masks and pictures, each beside the float model's and their difference."""

from collections.abc import Callable

import numpy as np

from workbench.exhibits import canvas
from workbench.exhibits.canvas import BLUE, ORANGE, PALETTE
from workbench.exhibits.contents import SIDES, Pictures
from workbench.graph.graph import Array
from workbench.measure.outputs.output import Output

MODELS = {"float": ORANGE, "quantized": BLUE}
_ANOTHER = "#D6009E"


def masks(
    output: Output, wanted: Array, got: Array, picture: Array | None, name: Callable[[int], str]
) -> Pictures | None:
    """Return each model's decisions over the input picture, and where they differ."""
    ours, theirs = (np.squeeze(output.decisions(side[None])) for side in (wanted, got))
    if ours.ndim < 2 or ours.shape != theirs.shape:
        return None
    places = []
    while ours.ndim > 2:  # a map for each label, or a volume
        axis = int(np.argmin(ours.shape))
        changed = np.moveaxis(ours != theirs, axis, 0).reshape(ours.shape[axis], -1)
        places.append(place := int(changed.sum(1).argmax()))
        ours, theirs = ours.take(place, axis), theirs.take(place, axis)
    size = canvas.size_for((ours if picture is None else picture).shape)

    def drawn(layers: dict[str, Array], strength: float, opacity: float) -> Array:
        panel = canvas.backdrop(picture, size, strength)
        for colour, where in layers.items():
            panel = canvas.painted(panel, where, colour, opacity)
        return panel

    note = f"{np.sum(ours != theirs):,} of {ours.size:,} pixels differ"
    if ours.dtype == bool:
        layers, legend = [{ORANGE: ours}, {BLUE: theirs}], MODELS
        difference = {ORANGE: ours & ~theirs, BLUE: theirs & ~ours}
        note += ": {:,} lost and {:,} new".format(*map(np.sum, difference.values()))
    else:
        classes, counts = np.unique([ours, theirs], return_counts=True)
        order = classes[np.argsort(-counts, kind="stable")].tolist()
        colours = {each: PALETTE[turn % len(PALETTE)] for turn, each in enumerate(order)}
        members = {c: [each for each in order if colours[each] == c] for c in colours.values()}
        layers = [{c: np.isin(side, own) for c, own in members.items()} for side in (ours, theirs)]
        legend = {", ".join(map(name, own)): colour for colour, own in members.items()}
        legend["another class"], difference = _ANOTHER, {_ANOTHER: ours != theirs}
    panels = {side: drawn(each, 0.8, 0.55) for side, each in zip(SIDES, layers, strict=True)}
    note += f", in slice {', '.join(map(str, places))}, which changed most" * bool(places)
    return Pictures(panels | {"Difference": drawn(difference, 0.15, 1)}, legend, f"{note}.")


def pictures(output: Output, wanted: Array, got: Array, bgr: bool) -> Pictures | None:
    """Return both on the scale of the output's pixels, and their difference on its own."""
    ours, theirs = canvas.pixels_of(wanted, bgr), canvas.pixels_of(got, bgr)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return None
    black = -output.peak / 2 if ours.min() < -output.peak / 4 else 0
    error = np.abs(theirs - ours).max(axis=2) / output.peak
    panels = {
        side: canvas.as_bytes((pixels - black) / output.peak)
        for side, pixels in zip(SIDES, (ours, theirs), strict=True)
    } | {"Difference": canvas.heat(error / (error.max() or 1))}
    return Pictures(
        {
            title: canvas.resized(each, canvas.size_for(ours.shape))
            for title, each in panels.items()
        },
        note=f"The brightest difference is {error.max():.1%} of the pixels' range.",
    )
