"""Measuring what a suspect's remedies gain, and what it therefore weighs."""

import math
from dataclasses import dataclass

from workbench.allocation.level import level
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.remedies import Remedy, attempts
from workbench.diagnose.suspect import HIGH, LOW, MEDIUM, Suspect, cost
from workbench.measure.accuracy import Accuracy
from workbench.measure.comparison import Comparison, moved
from workbench.measure.latency import speed_in_words
from workbench.measure.outputs.figures import SPECTRAL, SQNR
from workbench.quantization import Quantization
from workbench.recipe import Recipe

#: In dB: below the first a model is damaged, and above the second little is left to mend.
DAMAGED, SOUND = 20.0, 35.0
#: A cause whose own noise is this many dB below the model's is not worth trying to mend.
_NEGLIGIBLE = 8.0
#: The weight of a tenfold gain in speed, which makes 1.26× medium and 1.6× high.
_TENFOLD_SPEED = 30.0


@dataclass(frozen=True)
class Finding:
    """A suspect with its best fix. `weight` ranks it, and is in dB or their worth in speed."""

    suspect: Suspect
    weight: float
    advice: str
    fix: Recipe | None = None
    gain: float = math.nan
    verdict: str = "not measured"
    last_resort: bool = False


def weigh(experiment: Experiment, suspect: Suspect) -> Finding:
    """Try a suspect's remedies, and return it with the best of them."""
    if suspect.kind == "data":
        return _data(suspect)
    if not experiment.calibration.available:
        return _unmeasured(suspect)
    return (
        _speed(experiment, suspect) if suspect.kind == "speed" else _accuracy(experiment, suspect)
    )


def _unmeasured(suspect: Suspect) -> Finding:
    """Nothing can be quantized anew, so the evidence must speak for itself."""
    harm = 0.0 if suspect.alone is None else cost(suspect.alone, SOUND - HIGH)
    weight = max(suspect.least_weight, harm, LOW * (suspect.kind == "speed"))
    return Finding(suspect, weight, "Pass calibration samples to get a measured fix.")


def _data(suspect: Suspect) -> Finding:
    if (change := suspect.advised) is None:
        return Finding(suspect, suspect.least_weight, suspect.advice)
    gain = change.sqnr_delta if change.sqnr_interval[0] > 0 else 0
    # Wrong data makes every other cause look worse, so it goes ahead of an equal gain.
    weight = suspect.least_weight + gain if suspect.least_weight or gain >= MEDIUM else 0
    weight = weight if gain else min(weight, LOW)
    words = f"{_in_words(change)}, measured by calibrating on half of the evaluation samples"
    return Finding(suspect, weight, suspect.advice, None, change.sqnr_delta, words)


def _accuracy(experiment: Experiment, suspect: Suspect) -> Finding:
    measure = suspect.emulate or experiment.accuracy
    before = measure(experiment.result)
    best, gained = Finding(suspect, suspect.least_weight, suspect.advice), -math.inf
    if _is_drowned_out(experiment, suspect, before):
        return best
    pressing = before.worst_sqnr < DAMAGED or suspect.least_weight > 0 or suspect.in_data
    for remedy, fixed in attempts(experiment, suspect.remedies):
        if remedy.last_resort and (gained >= MEDIUM or not pressing):
            continue
        change = Comparison(before, measure(fixed))
        found = _mended(experiment, suspect, remedy, fixed, change)
        # Of two equal remedies, the earlier is the plainer.
        if found.gain > gained + LOW / 2 and (found.weight >= MEDIUM or not remedy.last_resort):
            best, gained = found, found.gain
        elif not best.fix and not found.fix and found.weight >= best.weight:
            best = found
        # Starting from scratch ends whatever the file alone was to blame for.
        ended = experiment.pinned and not suspect.in_data
        if gained >= MEDIUM and (ended or change.after.worst_sqnr >= SOUND):
            break
    return best


def _is_drowned_out(experiment: Experiment, suspect: Suspect, before: Accuracy) -> bool:
    """Tell whether other noise hides a cause's. A file quantized anew would lose that."""
    if suspect.alone is None or suspect.least_weight:
        return False
    hidden = suspect.alone > before.worst_sqnr + _NEGLIGIBLE
    return hidden and (suspect.alone >= SOUND or not experiment.imported)


def _mended(
    experiment: Experiment,
    suspect: Suspect,
    remedy: Remedy,
    fixed: Quantization,
    change: Comparison,
) -> Finding:
    """Credit a cause with the part of a fix's gain that is sure, and that it can account for.

    One fix may mend several causes, as starting from scratch does. Each is credited with no more
    than it would cost if it were put back.
    """
    gain, before = change.sqnr_delta, change.before.worst_sqnr
    # A large gain on a few samples is not sure, but is worth a look.
    credit, words = max(change.sqnr_interval[0], LOW * (gain >= HIGH)), _in_words(change)
    if suspect.alone is not None:
        own = cost(suspect.alone, change.after.worst_sqnr)
        credit = min(credit, own)
        if experiment.pinned and own < gain - MEDIUM:
            words += f"; this cause alone costs {own:.1f} dB"
    if suspect.emulate:
        words += ", emulated"
        credit = min(credit, max(credit / 2, LOW))  # it does no harm on this machine
    if remedy.last_resort:  # float always helps, which says little about the cause
        credit = min(credit, SOUND - before) / 2
    if max(before, suspect.alone or before) >= SOUND:
        credit = min(credit, MEDIUM - 0.1)
    weight = min(max(credit, suspect.least_weight), suspect.most_weight)
    if change.after.figure is SPECTRAL and math.isfinite(gain):
        words += f"; {moved(SPECTRAL, change.metric_delta, change.metric_interval)}"
    if (hidden := level(change.after) - level(change.before)) > gain + MEDIUM:
        gain, words = hidden, f"{hidden:.1f} dB better where the harm shows most; {words}"
    elif not change.sqnr_interval[0] > 0 and math.isfinite(gain):
        return Finding(suspect, weight, suspect.advice, verdict=_in_vain(remedy, words))
    return Finding(suspect, weight, remedy.advice, fixed.recipe, gain, words, remedy.last_resort)


def _speed(experiment: Experiment, suspect: Suspect) -> Finding:
    found = [
        _hastened(experiment, suspect, *attempt)
        for attempt in attempts(experiment, suspect.remedies)
    ]
    unmended = Finding(suspect, LOW, suspect.advice)
    return max(found, key=lambda finding: finding.gain if finding.fix else 0, default=unmended)


def _hastened(
    experiment: Experiment, suspect: Suspect, remedy: Remedy, fixed: Quantization
) -> Finding:
    """Credit a cause with no more of a fix's speed than its share of the time can account for."""
    speedup, bounds = experiment.race(experiment.plan, fixed.plan).speedup()
    credit = min(speedup, 1 + suspect.share * speedup) if bounds[0] > 1 else 1
    weight = max(LOW, _TENFOLD_SPEED * math.log10(credit), suspect.least_weight * (bounds[1] >= 1))
    change, words = (
        Comparison(experiment.baseline, experiment.accuracy(fixed)),
        speed_in_words(speedup, bounds),
    )
    if change.sqnr_delta <= -LOW:
        words += f", but {_in_words(change)}"
    if change.sqnr_delta <= -HIGH and change.after.worst_sqnr < DAMAGED + MEDIUM:
        weight = LOW  # the time was buying accuracy
    weight = min(weight, suspect.most_weight)
    if bounds[0] <= 1:
        return Finding(
            suspect, weight, suspect.advice or remedy.advice, verdict=_in_vain(remedy, words)
        )
    return Finding(suspect, weight, remedy.advice, fixed.recipe, speedup, words)


def _in_vain(remedy: Remedy, outcome: str) -> str:
    return f'{outcome}, after trying "{remedy.advice}"'


def _in_words(change: Comparison) -> str:
    low, high = change.sqnr_interval
    if not math.isfinite(change.sqnr_delta):
        return f"{_level(change.before)} → {_level(change.after)}"
    if low <= 0 <= high:
        return f"no measurable change in SQNR ({low:+.1f} to {high:+.1f} dB)"
    return f"{moved(SQNR, change.sqnr_delta, (low, high))}, to {_level(change.after)}"


def _level(accuracy: Accuracy) -> str:
    sqnr = accuracy.worst_sqnr
    return f"{sqnr:.1f} dB" if math.isfinite(sqnr) else "exact" if sqnr > 0 else "unusable"
