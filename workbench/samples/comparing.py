"""Noticing that calibration and evaluation data were not prepared in the same way."""

from dataclasses import dataclass

import numpy as np

from workbench.samples.collection import Samples

FEEDS = 16
VALUES_PER_FEED = 20_000
SCALE_RATIO = 8


@dataclass(frozen=True)
class Spread:
    """Where an input's values lie, leaving out the rarest."""

    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def convention(self) -> str | None:
        """The usual way of preparing pixels that would give these values."""
        if self.low >= 0 and 32 < self.high <= 255:
            return "0–255"
        if self.low >= 0 and 0.125 < self.high <= 1:
            return "0–1"
        if -4 < self.low < -0.5 and 0.5 < self.high < 4:
            return "normalized"
        return None

    def __str__(self) -> str:
        return f"from {self.low:.3g} to {self.high:.3g}"


def mismatches(calibration: Samples, evaluation: Samples) -> list[str]:
    """Return a warning for each input whose two sets of values differ in kind."""
    if calibration is evaluation:
        return []
    ours, theirs = _spreads(calibration), _spreads(evaluation)
    warnings = []
    for name in (name for name in ours if name in theirs):
        a, b = ours[name], theirs[name]
        small, large = sorted((a.magnitude, b.magnitude))
        if a.convention and b.convention and a.convention != b.convention:
            cause = (
                f"The pixels look {a.convention} in calibration and {b.convention} in evaluation"
            )
        elif large > SCALE_RATIO * small > 0:
            cause = f"Their scales differ {large / small:.0f}-fold"
        else:
            continue
        warnings.append(
            f"Input {name!r} runs {a} in the calibration data but {b} in the evaluation data. "
            f"{cause}: give both the same preprocessing, or the calibrated ranges will not fit."
        )
    return warnings


def _spreads(samples: Samples) -> dict[str, Spread]:
    """Measure each float input on a few feeds, evenly spaced."""
    values: dict[str, list[np.ndarray]] = {}
    for index in np.unique(np.linspace(0, len(samples) - 1, FEEDS).astype(int)):
        for name, array in samples[int(index)].items():
            if array.dtype.kind == "f":
                some = array.reshape(-1)[:: array.size // VALUES_PER_FEED | 1].astype(np.float64)
                values.setdefault(name, []).append(some[np.isfinite(some)])
    pooled = {name: np.concatenate(parts) for name, parts in values.items()}
    return {
        name: Spread(*np.quantile(each, [0.001, 0.999]).tolist())
        for name, each in pooled.items()
        if each.size >= 64  # fewer say little about a distribution
    }
