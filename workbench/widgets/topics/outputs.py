"""What both models answered for a sample, and where that sample's error enters."""

import base64
import io
from dataclasses import asdict

import numpy as np
from PIL import Image

from workbench import exhibits
from workbench.compared import Compared
from workbench.exhibits import (
    Content,
    Exhibit,
    Passages,
    Pictures,
    Ranking,
    Scatter,
    Sounds,
    canvas,
)
from workbench.exhibits.sounds import RATE, wav
from workbench.graph.graph import Array
from workbench.measure.baseline import Baseline
from workbench.widgets.controller import Measured
from workbench.widgets.topics.budget import summary
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.wording import decibels, signs
from workbench.widgets.worker import Urgency

#: The side of a thumbnail, the points of a wave in one, and the letters of a text.
_THUMBNAIL, _POINTS, _LETTERS = 96, 64, 60


@topic(Urgency.DRAW)
def sample_count(subject: Measured) -> int:
    return sum(subject.result.baseline.samples.sizes)


@topic(Urgency.COMPARE)
def worst_samples(subject: Measured) -> list[Json]:
    baseline, worst = subject.result.baseline, subject.result.worst_samples

    def card(number: int, sqnr: float, agreement: float, divergence: float | None = None) -> Json:
        return {
            "number": number,
            "title": exhibits.title_of(baseline.samples, number),
            "figure": signs(decibels(sqnr)) if divergence is None else f"{divergence:.2g} nats",
            "by": "SQNR" if divergence is None else "divergence",
            "flipped": agreement == 0,
            **_thumbnail(baseline, number),
        }

    columns = worst.columns.intersection(["divergence"])
    changed = worst.loc[worst["sqnr"] < np.inf, ["sample", "sqnr", "agreement", *columns]]
    return [card(*row) for row in changed.itertuples(index=False)]


@topic(Urgency.ESTIMATE)
def outputs(subject: Measured, sample: int) -> Json:
    found = exhibits.exhibited(subject.result, sample)
    return {
        "title": found.title,
        "inputs": list(map(_described, found.inputs)),
        "outputs": list(map(_described, found.outputs)),
    }


@topic(Urgency.REFINE)
def sample_error(subject: Measured, sample: int) -> Json:
    """Two files have no plan to price, so they get the error along the network."""
    if isinstance(result := subject.result, Compared):
        return {"layers": result.sample_layers(sample).to_dict("records")}
    budget = result.sample_budget(sample)
    return {"budget": {"summary": summary(budget), "rows": budget.to_dict("records")}}


def _thumbnail(baseline: Baseline, number: int) -> Json:
    _, given = exhibits.glimpse(baseline, number)
    if isinstance(given, str):
        return {"text": given[:_LETTERS]}
    if given.ndim > 1:
        return {"picture": _png(canvas.resized(given, canvas.size_for(given.shape, _THUMBNAIL)))}
    peaks = [np.abs(part).max() for part in np.array_split(np.nan_to_num(given), _POINTS)]
    return {"wave": np.round(np.array(peaks, float) / (max(peaks) or 1), 2)}


def _described(exhibit: Exhibit) -> Json:
    content = exhibit.content
    return {"name": exhibit.name, "summary": exhibit.summary, "note": content.note} | _of(content)


def _of(content: Content) -> Json:
    match content:
        case Ranking(rows):
            return {"form": "ranking", "rows": [row._asdict() for row in rows]}
        case Pictures(panels, legend):
            drawn = [(title, _png(panel)) for title, panel in panels.items()]
            return {"form": "pictures", "panels": drawn, "legend": list(legend.items())}
        case Sounds(waves, spectrograms):
            played = [
                {
                    "title": t,
                    "sound": sound_url(w),
                    "length": len(w),
                    "picture": _png(spectrograms[t]),
                }
                for t, w in waves.items()
            ]
            return {"form": "sounds", "sounds": played, "rate": RATE}
        case Passages(texts):
            return {"form": "passages", "texts": list(texts.items())}
        case Scatter():
            return {"form": "scatter", **asdict(content)}


def sound_url(wave: Array) -> str:
    return _url("audio/wav", wav(wave))


def _png(picture: Array) -> str:
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=1)
    return _url("image/png", file.getvalue())


def _url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
