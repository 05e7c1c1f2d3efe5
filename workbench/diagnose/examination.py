"""Running every detector within a time limit, and the error budget for what they leave."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pandas as pd

from workbench.diagnose import device
from workbench.diagnose.causes import CAUSES_OF, DETECTORS, OF_PAIRS, Detector, budget
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.findings import ranked_table
from workbench.diagnose.suspect import HIGH, LOW, MEDIUM, Suspect
from workbench.diagnose.weighing import DAMAGED, Finding, weigh
from workbench.errors import check_time_limit, listed
from workbench.progress import Cancelled, relaying, report
from workbench.project import Project
from workbench.quantization import Quantization
from workbench.recipe import Recipe
from workbench.recipe.edits import prepared_only

#: In seconds.
TIME_LIMIT = 300.0


class _OutOfTime(Cancelled):
    pass


def diagnose_stages(
    result: Quantization, detectors: Sequence[Detector] = DETECTORS, time_limit: float = TIME_LIMIT
) -> Iterator[pd.DataFrame]:
    """Yield what is wrong with a result, the weightiest first, as more of it is found.

    `fix` is the result's recipe with one change, and `gain` what that was measured to give: dB of
    the worst output or, for a cause of the `kind` speed, a ratio of speeds.
    """
    check_time_limit(time_limit)
    deadline, experiment = time.monotonic() + time_limit, Experiment(result)
    sqnr, findings = experiment.baseline.worst_sqnr, list[Finding]()
    table = partial(ranked_table, findings, damaged=sqnr < DAMAGED)
    steps: list[Detector] = [*detectors, partial(_unexplained, findings, detectors)]
    for done, detect in enumerate(steps):
        try:
            if not done and detectors is DETECTORS:
                with _until(deadline, done, len(steps)):
                    findings += device.of_result(result)
            with _until(deadline, done, len(steps)):
                suspects = list(detect(experiment))
            for suspect in suspects:
                with _until(deadline, done, len(steps)):
                    finding = weigh(experiment, suspect)
                if suspect.cause == budget.CAUSE:
                    finding = _as_last_word(finding, findings)
                if finding.weight >= LOW:
                    findings.append(finding)
                    yield table()
        except _OutOfTime:
            findings.append(_unfinished(detectors[done:], time_limit))
            break
    yield table()


def diagnose_pairs(result: Quantization) -> pd.DataFrame:
    """Return what ails the pairs of a file, whose own calibration data is not known."""
    *_, findings = diagnose_stages(result, OF_PAIRS)
    return findings


def as_imported(project: Project, recipe: Recipe) -> Recipe:
    """Return the recipe or, if that is the default, one that adds no pair to a file's own."""
    quantized = project.pipeline.graph.quantized
    as_it_is = prepared_only(recipe).disable("bound_masks")
    return as_it_is if quantized and recipe == Recipe(recipe.target) else recipe


@contextmanager
def _until(deadline: float, step: int, steps: int) -> Iterator[None]:
    def relay(label: str, done: int, total: int) -> tuple[str, int, int]:
        if time.monotonic() > deadline:
            raise _OutOfTime
        return "Looking for causes", step, steps

    with relaying(relay):
        report("", 0, 0)
        yield


def _unexplained(
    findings: Sequence[Finding], detectors: Sequence[Detector], experiment: Experiment
) -> Iterator[Suspect]:
    """The budget speaks unless the model meets the aim, or a named cause's fix gains much."""
    sqnr = experiment.baseline.worst_sqnr
    gains = [each.gain for each in findings if each.suspect.kind != "speed" and each.gain > 0]
    if experiment.meets_the_aim or max(gains, default=0) >= (HIGH if sqnr < DAMAGED else MEDIUM):
        return
    if any(each.fix and each.suspect.hides for each in findings):
        return
    found = {each.suspect.cause for each in findings}
    causes = [cause for detect in detectors for cause in CAUSES_OF[detect]]
    yield from budget.largest_errors(experiment, [cause for cause in causes if cause not in found])


def _as_last_word(finding: Finding, others: Sequence[Finding]) -> Finding:
    """Richer formats always help, so they follow causes that their evidence alone makes sure."""
    prior = [f.weight for f in others if f.suspect.kind != "speed" and f.suspect.least_weight]
    return replace(finding, weight=max(min([finding.weight, *prior]), LOW))


def _unfinished(left: Sequence[Detector], seconds: float) -> Finding:
    causes = [*(cause for detect in left for cause in CAUSES_OF[detect]), budget.CAUSE]
    evidence = f"{seconds:g} s were not enough to look for {listed(causes, limit=len(causes))}."
    suspect = Suspect("time_limit", "data", [], evidence)
    return Finding(suspect, 0, "Give diagnose a longer time_limit.", verdict="")
