"""Whether a result can be used, and why."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workbench.measure.accuracy import LEAST_SAMPLES, Accuracy, Estimate, OutputAccuracy, written
from workbench.measure.latency import Speed
from workbench.measure.outputs.figures import SQNR, SQNR_LIMITS, UNCHANGED

Status = Literal["good", "doubtful", "damaged", "unknown"]

#: A measurable drop of more than these shares of a labelled metric is doubtful, and damaged.
_DROP = 0.01, 0.05
#: So is a length that changes by these shares, on average.
_LENGTH = 0.1, 0.33
#: In dB: the error is nearly all that tells one sample's values from another's.
_DROWNED = 3
_MOST_REASONS = 4
SPEEDS = {
    "faster": "and faster than float",
    "same": "and no faster than the best float model",
    "slower": "and slower than the best float model",
}


class Flaw(NamedTuple):
    """Something that keeps a result from being good."""

    status: Status
    reason: str


@dataclass(frozen=True)
class Verdict:
    """A result in a word, with the reasons in plain ones."""

    status: Status
    reasons: list[str]
    #: Against the better float model; None if nothing was timed.
    speed: Speed | None = None

    @property
    def headline(self) -> str:
        return f"{self.status}, {SPEEDS[self.speed]}" if self.speed else self.status

    def __str__(self) -> str:
        return " ".join([f"{self.headline}.", *self.reasons])


def judge(accuracy: Accuracy, doubts: Sequence[Flaw] = ()) -> Verdict:
    """Return the verdict on an accuracy, given any `doubts` about how it was measured."""
    unknowns = [*_unknowns(accuracy), *(each for each in doubts if each.status == "unknown")]
    flaws = [*harms(accuracy), *(each for each in doubts if each.status != "unknown")]
    flaws.sort(key=lambda flaw: flaw.status != "damaged")
    reasons = [flaw.reason for flaw in (*unknowns, *flaws[:_MOST_REASONS])]
    if more := flaws[_MOST_REASONS:]:
        reasons.append(f"The outputs have {len(more)} more of such flaws.")
    if not reasons:
        return Verdict("good", [_praise(accuracy)])
    return Verdict((unknowns or flaws)[0].status, reasons)


def harms(accuracy: Accuracy) -> Iterator[Flaw]:
    """Yield what the measurements hold against a model: its metric, and then its outputs."""
    if not accuracy.against_float and accuracy.chance is None:
        yield from _of_metric(accuracy)
    for each in sorted(accuracy.by_output, key=lambda each: each.sqnr or each.estimate):
        yield from _of_output(each)


def changes_answers(accuracy: Accuracy) -> bool:
    """Tell whether too many whole answers, such as translations, are not the float model's."""
    return any(any(_of_answers(each.unchanged)) for each in accuracy.by_output if each.unchanged)


def _unknowns(accuracy: Accuracy) -> Iterator[Flaw]:
    if accuracy.samples < LEAST_SAMPLES:
        yield Flaw(
            "unknown",
            f"There are too few samples to tell: {accuracy.samples}, where a verdict needs "
            f"{LEAST_SAMPLES}, and is best with hundreds.",
        )
    elif accuracy.chance is not None:
        yield Flaw(
            "unknown",
            f"The float model is at chance on the labels: its {accuracy.metric} is "
            f"{accuracy.format(accuracy.reference)}%, where guessing scores "
            f"{accuracy.format(accuracy.chance)}%. Check the preprocessing, and the order of the "
            "classes.",
        )


def _of_metric(accuracy: Accuracy) -> Iterator[Flaw]:
    scale = 1 if accuracy.figure.share else abs(accuracy.reference)
    drop, sure = accuracy.drop, not accuracy.drop_interval[0] <= 0
    if drop <= _DROP[not sure] * scale:
        return
    # An error can be near zero, and then any noise multiplies it.
    severe = sure and not drop <= _DROP[1] * scale and accuracy.higher_is_better
    yield Flaw(
        "damaged" if severe else "doubtful",
        f"The {accuracy.metric} goes from {accuracy.format(accuracy.reference)} to "
        f"{accuracy.format(accuracy.quantized)} ({accuracy.change}).",
    )


def _of_output(measured: OutputAccuracy) -> Iterator[Flaw]:
    output, figure, (value, low, high) = measured.output, measured.figure, measured.estimate
    name = repr(output.name)
    if figure.limits and figure is not SQNR and figure.worse(value, figure.limits[0]):
        severe = figure.worse(high if figure.higher_is_better else low, figure.limits[1])
        needed = f"{figure.write(figure.limits[0])}{figure.unit}"
        yield _flaw(severe, f"{name} has {measured} against float, where {needed} is good.")
    if measured.unchanged:
        yield from _of_answers(measured.unchanged)
    if output.kind != "tokens":  # whose scores may all move alike, and mean the same
        yield from _of_noise(measured)
    least = SQNR_LIMITS[1]
    if measured.narrow_sqnr is not None and measured.narrow_sqnr < least:
        yield _flaw(
            measured.narrow_sqnr < least / 2,
            f"{name} holds small values, such as scores, beside large ones, and the small ones "
            f"have {measured.narrow_sqnr:.1f} dB.",
        )
    if measured.varying_sqnr is not None and measured.varying_sqnr < _DROWNED:
        yield _flaw(False, f"The error in {name} is as large as the differences between samples.")
    if measured.length_change > _LENGTH[0]:
        yield _flaw(
            measured.length_change > _LENGTH[1],
            f"The length of {name} changes by {measured.length_change:.0%} on average.",
        )


def _of_answers(unchanged: Estimate) -> Iterator[Flaw]:
    assert UNCHANGED.limits
    good, least = UNCHANGED.limits
    if unchanged.value < good:
        value, low, high = map(UNCHANGED.write, unchanged)
        yield _flaw(
            unchanged.value < least,
            f"Only {value}% of the answers ({low} to {high}) are the float model's word for word, "
            f"where {good:.0%} is good. Read some with generate.",
        )


def _of_noise(measured: OutputAccuracy) -> Iterator[Flaw]:
    output, sqnr, (good, least) = measured.output, measured.sqnr, SQNR_LIMITS
    if not sqnr or sqnr.value >= good or (output.discrete and output.kind != "values"):
        return
    name, sound = repr(output.name), output.kind == "sound"
    words = f"{name} has {written(SQNR, sqnr)}, where {good} dB is good."
    if sqnr.value == -math.inf:
        yield _flaw(True, f"{name} has values that are not numbers, or where float has none.")
    elif sound and measured.resized:
        yield _flaw(
            False,
            f"{name} has another length in {measured.resized:.0%} of samples, so only its spectra "
            "can be compared. Listen to some.",
        )
    elif measured.real_sqnr is not None:
        words += f" Without its padding, it has {measured.real_sqnr:.1f} dB."
        yield _flaw(max(sqnr.value, measured.real_sqnr) < least, words)
    else:  # a wave that is shifted in time has a low SQNR, and may sound the same
        yield _flaw(sqnr.value < least and not sound, words)


def _flaw(severe: bool, reason: str) -> Flaw:
    return Flaw("damaged" if severe else "doubtful", reason)


def _praise(accuracy: Accuracy) -> str:
    if accuracy.worst_sqnr == math.inf:
        return f"On {accuracy.samples} samples, every output is the float model's exactly."
    return f"On {accuracy.samples} samples: {accuracy}."
