"""Calibration data that does not stand for what the model will meet."""

from collections.abc import Iterator

import numpy as np

from workbench.diagnose.experiment import TOO_FEW, Experiment
from workbench.diagnose.remedies import from_scratch
from workbench.diagnose.suspect import MEDIUM, Suspect, counted
from workbench.diagnose.tensors import quantized_tensors
from workbench.graph.graph import Array
from workbench.measure.comparison import Comparison
from workbench.quantization import Quantization
from workbench.samples import Samples

#: From this many samples on, more seldom help.
_ENOUGH = 32
#: Inputs differ if their spreads are this many times apart, or their means this many spreads.
_SCALED, _SHIFTED = 1.5, 0.5
#: A tensor overruns its range if that adds this many times the noise of rounding.
_OVERRUN = 4
_FEEDS = 32


def unfit_calibration(experiment: Experiment) -> Iterator[Suspect]:
    """Yield `unlike_data` or `little_data`, which show alike: as values beyond the ranges."""
    calibration = experiment.project.calibration
    if calibration is None:
        return
    count, held_out = (
        sum(calibration.sizes),
        calibration is not experiment.project.baseline.evaluation,
    )
    differences = list(_differences(calibration, experiment.samples)) if held_out else []
    every = quantized_tensors(experiment).values() if held_out and not experiment.pinned else ()
    overrun = sorted((f for f in every if f.overrun >= _OVERRUN), key=lambda f: -f.overrun)
    if not (differences or overrun or count < TOO_FEW):
        return

    evidence = differences or [f"The ranges come from {counted(count, 'sample')}."]
    if overrun:
        (low, high), (least, most) = overrun[0].calibrated, overrun[0].seen.extremes
        evidence.append(
            f"Evaluation goes well past the calibrated range in {counted(len(overrun), 'tensor')}: "
            f"{overrun[0].name} reaches {least:.3g} to {most:.3g}, where calibration saw "
            f"{low:.3g} to {high:.3g}."
        )
    if differences or count >= _ENOUGH:
        cause = "unlike_data"
        advice = "Calibrate on samples from the same source, with the same preprocessing."
    else:
        cause, advice = "little_data", "Calibrate on more samples: 100 to 500 varied ones."
    yield Suspect(
        cause,
        "data",
        list(dict.fromkeys(tensor.node for tensor in overrun)),
        " ".join(evidence),
        advice=advice,
        least_weight=MEDIUM if differences or count < TOO_FEW else 0,
        advised=_recalibrated(experiment) if held_out else None,
    )


def _differences(calibration: Samples, evaluation: Samples) -> Iterator[str]:
    """Describe each input whose usual mean or spread is not the same in both."""
    ours, theirs = _moments(calibration), _moments(evaluation)
    for name in (name for name in ours if name in theirs):
        a, b = ours[name], theirs[name]
        (mean, spread), (other_mean, other_spread) = np.median(a, axis=0), np.median(b, axis=0)
        narrow, wide = sorted((spread, other_spread))
        large = abs(mean - other_mean) > _SHIFTED * wide, wide > _SCALED * narrow
        if np.any(np.array(large) & _is_unusual(a, among=b) & _is_unusual(b, among=a)):
            yield (
                f"Input {name!r} has a mean of {mean:.3g} and a spread of {spread:.3g} in "
                f"calibration, but {other_mean:.3g} and {other_spread:.3g} in evaluation."
            )


def _moments(samples: Samples) -> dict[str, Array]:
    """Return `[feed, (mean, standard deviation)]` of each float input, for some of the feeds."""
    found: dict[str, list[tuple[float, float]]] = {}
    for index in range(0, len(samples), -(-len(samples) // _FEEDS)):
        for name, array in samples[index].items():
            values = array[np.abs(array) < 1e30] if array.dtype.kind == "f" else np.empty(0)
            if values.size:
                values = values.clip(*np.quantile(values, (0.005, 0.995)))  # spikes are outliers
                found.setdefault(name, []).append((values.mean(), values.std(dtype=np.float64)))
    return {name: np.array(rows) for name, rows in found.items()}


def _is_unusual(moments: Array, among: Array) -> Array:
    middle, (low, high) = np.median(moments, axis=0), np.quantile(among, (0.05, 0.95), axis=0)
    return np.asarray((middle < low) | (middle > high))


def _recalibrated(experiment: Experiment) -> Comparison | None:
    """Calibrate the same recipe on some evaluation feeds, and measure it on others."""
    project, samples = experiment.project, experiment.project.baseline.samples
    if len(samples) < 2 or project.baseline.conditions.state:
        return None
    half = Experiment(experiment.result, range(0, len(samples), 2))
    others = samples.subset(project.baseline.affordable(range(1, len(samples), 2)))
    own = experiment.result.recipe
    # With its choices made anew, other data would seem better or worse than it is.
    recipe = (from_scratch(own) if experiment.pinned else own).disable("protect_sensitive")
    result = Quantization(project.calibrated_on(others), recipe)
    # What a file gains by starting from scratch on the same samples is no gain of the data's.
    before = [half.accuracy(experiment.result.with_recipe(recipe))]
    before += [half.baseline] * experiment.pinned
    after = half.measure(result.runner())
    return Comparison(max(before, key=lambda accuracy: accuracy.worst_sqnr), after)


def odd_feed(experiment: Experiment) -> str:
    """Name the calibration feed whose values go far beyond most others', if there is one."""
    if not experiment.spikes:
        return ""
    feed, name, peak, usual = max(experiment.spikes, key=lambda each: each.peak / each.usual)
    return (
        f" Calibration feed {feed} reaches {peak:.3g} in {name!r}, where most stay near "
        f"{usual:.3g}: if that is an error, leave it out."
    )
