"""The built-in metrics. Each is a function of one ratio of sums, so that it can be streamed."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.errors import unknown
from workbench.graph.graph import Array
from workbench.measure.outputs.output import Kind

_TITLES = {
    "sqnr": "SQNR", "psnr": "PSNR", "iou": "IoU", "rmse": "RMSE",
    "matched": "matched rows", "unchanged": "unchanged answers",
    "spectral-distance": "spectral distance",
}  # fmt: skip


def _decibels(noise_over_signal: Array) -> Array:
    return np.asarray(-10 * np.log10(np.nan_to_num(noise_over_signal, nan=np.inf, posinf=np.inf)))


@dataclass(frozen=True)
class Figure:
    """How a metric is computed, written and judged."""

    name: str
    #: Its value for a model that gives the float one's outputs; None if it needs labels.
    exact: float | None = None
    #: It is doubtful beyond the first, and damaged beyond the second.
    limits: tuple[float, float] | None = None
    higher_is_better: bool = True
    of_ratio: Callable[[Array], Array] = np.asarray
    #: Whether it is written in percent. Otherwise it is written like this.
    share: bool = False
    style: str = ".4g"
    unit: str = ""

    @property
    def title(self) -> str:
        """Its name in a sentence."""
        return _TITLES.get(self.name, self.name)

    def of(self, sums: Array) -> Array:
        """Return its value from `[…, (numerator, denominator), class]`, as a mean over classes."""
        numerators, denominators = sums[..., 0, :], sums[..., 1, :]
        present = (numerators != 0) | (denominators != 0)
        with np.errstate(all="ignore"):
            total = np.where(present, numerators / denominators, 0).sum(-1)
            values = self.of_ratio(total / present.sum(-1))
        return np.where(present.any(-1), values, math.nan if self.exact is None else self.exact)

    def write(self, value: float, sign: str = "") -> str:
        return f"{100 * value:{sign}z.1f}" if self.share else f"{value:{sign}z{self.style}}"

    def worse(self, value: float, limit: float) -> bool:
        return not (value >= limit if self.higher_is_better else value <= limit)


SQNR_LIMITS = 20, 12
SQNR = Figure("sqnr", math.inf, SQNR_LIMITS, of_ratio=_decibels, style=".1f", unit=" dB")
AGREEMENT = Figure("agreement", 1, (0.9, 0.75), share=True, unit="%")
COSINE = Figure("cosine", 1, (0.99, 0.95), style=".4f")
IOU = Figure("iou", 1, (0.9, 0.7), share=True, unit="%")
MATCHED = Figure("matched", 1, (0.9, 0.7), share=True, unit="%")
PSNR = Figure("psnr", math.inf, (30, 24), of_ratio=_decibels, style=".1f", unit=" dB")
SPECTRAL = Figure("spectral-distance", 0, (3.5, 6), False, style=".2f", unit=" dB")
DIVERGENCE = Figure("divergence", 0, (0.05, 0.3), False, style=".3g", unit=" nats")
UNCHANGED = Figure("unchanged", 1, (0.8, 0.5), share=True, unit="%")
PERPLEXITY = Figure("perplexity", higher_is_better=False, of_ratio=np.exp)
TOP_1, TOP_5 = Figure("top-1", share=True), Figure("top-5", share=True)
RMSE = Figure("rmse", higher_is_better=False, of_ratio=np.sqrt)
#: No metric, but a ratio that is tallied as they are.
RATIO = Figure("ratio", 0)

#: Each kind's figures that need no labels. The first leads.
OF_KIND: dict[Kind, tuple[Figure, ...]] = {
    "classes": (AGREEMENT,),
    "tokens": (DIVERGENCE, PERPLEXITY, AGREEMENT, UNCHANGED),
    "mask": (IOU, AGREEMENT),
    "boxes": (MATCHED,),
    "picture": (PSNR,),
    "sound": (SPECTRAL,),
    "embedding": (COSINE,),
    "values": (SQNR,),
}
LABELLED = TOP_1, TOP_5, RMSE
BUILT_IN = {each.name: each for figures in (LABELLED, *OF_KIND.values()) for each in figures}


def find(name: str) -> Figure:
    """Return a built-in metric, however its name is spelt: `top1` and `IoU` will do."""
    for figure in BUILT_IN.values():
        if re.sub(r"[\W_]", "", name.lower()) == figure.name.replace("-", ""):
            return figure
    raise unknown("metric", name, BUILT_IN)


def as_noise(figure: Figure, error: float) -> float:
    """Return the relative amplitude of noise that is as bad as a figure's distance from exact.

    The two grow in proportion, and are just good at the same point. A divergence is a power.
    """
    assert figure.limits is not None
    assert figure.exact is not None
    share = abs(error / (figure.limits[0] - figure.exact))
    return float(10 ** (-SQNR_LIMITS[0] / 20) * share ** (0.5 if figure is DIVERGENCE else 1))
