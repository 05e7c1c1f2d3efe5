"""The evaluation samples whose outputs changed most, pictures as pictures."""

import base64
import io

import numpy as np
from PIL import Image

from workbench.graph.graph import Array
from workbench.widgets.controller import Measured
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.wording import decibels, signs
from workbench.widgets.worker import Urgency

_THUMBNAIL = 160, 160
_SMALLEST_SIDE = 8
#: A vector of floats is drawn as a wave if it is this long, by at most this many points.
_SHORTEST_WAVE, _WAVE_POINTS = 32, 240


@topic(Urgency.COMPARE)
def samples(subject: Measured) -> list[Json]:
    data, cards = subject.result.baseline.samples, []
    starts = data.starts
    worst = subject.result.worst_samples[["feed", "row", "sqnr", "agreement"]]
    for feed, row, sqnr, agreement in worst[worst["sqnr"] < np.inf].itertuples(index=False):
        arrays = [a[row] if a.shape[:1] == (data.sizes[feed],) else a for a in data[feed].values()]
        picture = next(filter(None, map(thumbnail, arrays)), None)
        decided = {0: "another decision", 1: "the same decision"}
        facts = [signs(decibels(sqnr))]
        if not np.isnan(agreement):
            facts.append(decided.get(agreement, f"{agreement:.1%} of decisions agree"))
        if data.labels is not None and np.size(label := data.labels[starts[feed] + row]) == 1:
            facts.append(f"label {np.ravel(label)[0]}")
        wave = None if picture else waveform(arrays[0])
        if not picture and not wave:
            facts.append(_beginning(arrays[0]))
        title = f"Sample {starts[feed] + row}"
        cards.append({"title": title, "picture": picture, "wave": wave, "facts": facts})
    return cards


def waveform(array: Array) -> list[float] | None:
    """Return the peaks of a long vector of floats, scaled to ±1; or else None."""
    if array.dtype.kind != "f" or array.squeeze().ndim != 1 or array.size < _SHORTEST_WAVE:
        return None
    parts = np.array_split(np.nan_to_num(array.ravel()), min(array.size, _WAVE_POINTS))
    peaks = np.array([part[np.abs(part).argmax()] for part in parts], np.float64)
    return list(np.round(peaks / (np.abs(peaks).max() or 1), 2))


def _beginning(array: Array) -> str:
    values = [f"{v:.3g}" if isinstance(v, float) else str(v) for v in array.flat[:10].tolist()]
    return " ".join(values) + " …" * (array.size > len(values))


def thumbnail(array: Array) -> str | None:
    """Return a picture as a data URL, each channel stretched to its range; or else None."""
    if array.ndim != 3 or array.dtype.kind not in "fu":
        return None
    pixels = np.moveaxis(array, 0, -1) if array.shape[0] in (1, 3) else array
    if pixels.shape[2] not in (1, 3) or min(pixels.shape[:2]) < _SMALLEST_SIDE:
        return None
    pixels = pixels.astype(np.float32) - pixels.min(axis=(0, 1))
    pixels *= 255 / np.maximum(pixels.max(axis=(0, 1)), 1e-30)
    image = Image.fromarray(pixels.astype(np.uint8).squeeze())
    image.thumbnail(_THUMBNAIL)
    image.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
