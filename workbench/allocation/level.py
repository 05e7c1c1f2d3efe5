"""One figure in dB for a whole accuracy, which an aim can be set for."""

import math
from collections.abc import Iterator

from workbench.measure.accuracy import Accuracy, OutputAccuracy
from workbench.measure.outputs.figures import as_noise
from workbench.measure.outputs.sound import PAUSE_NOISE


def level(accuracy: Accuracy) -> float:
    """Return the SQNR of the worst output, or of its smallest values."""
    found = (each for output in accuracy.by_output for each in _levels(output))
    return min((each for each in found if not math.isnan(each)), default=math.inf)


def _levels(measured: OutputAccuracy) -> Iterator[float]:
    output, figure = measured.output, measured.figure
    # A wave that is shifted in time has a low SQNR, and may sound the same. So do scores.
    by_figure = output.kind in ("sound", "tokens") or (output.discrete and output.kind != "values")
    if by_figure and figure.limits and figure.exact is not None:
        noise = as_noise(figure, measured.estimate.value - figure.exact)
        yield -20 * math.log10(noise) if noise else math.inf
    elif measured.sqnr:
        yield measured.sqnr.value
    if measured.narrow_sqnr is not None:
        yield measured.narrow_sqnr
    if measured.pause_power > 1:
        yield -10 * math.log10(PAUSE_NOISE * (measured.pause_power - 1))
