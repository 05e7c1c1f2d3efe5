"""Running every detector, and ranking what the measurements bear out."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from workbench.diagnose.causes import DETECTORS, OF_PAIRS, Detector
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.parting import parting_layers
from workbench.diagnose.suspect import HIGH, LOW, MEDIUM, Suspect
from workbench.diagnose.weighing import DAMAGED, Finding, weigh
from workbench.measure.measurement import Measurement
from workbench.measure.parting import Parting
from workbench.progress import quietly, track
from workbench.project import Project
from workbench.quantization import Quantization
from workbench.recipe import Recipe
from workbench.recipe.edits import prepared_only

COLUMNS = ["cause", "nodes", "evidence", "fix", "gain", "kind", "severity", "advice", "verdict"]


def diagnose(result: Quantization, detectors: Sequence[Detector] = DETECTORS) -> pd.DataFrame:
    """Return what is wrong with a result, the weightiest first.

    `fix` is the result's recipe with one change, and `gain` what that was measured to give: dB of
    the worst output or, for a cause of the `kind` speed, a ratio of speeds.
    """
    experiment, suspects, findings = Experiment(result), list[Suspect](), []
    for detect in track(detectors, "Looking for causes"):
        with quietly():
            suspects += detect(experiment)
    for suspect in track(suspects, "Measuring fixes"):
        with quietly():
            findings.append(weigh(experiment, suspect))
    findings = [finding for finding in findings if finding.weight >= LOW]
    kept = [f for f in findings if not any(_covers(other, f) for other in findings)]
    return _table(_ranked(kept, damaged=experiment.baseline.worst_sqnr < DAMAGED))


def diagnose_parting(parting: Parting, model: Measurement) -> pd.DataFrame:
    """Return where a model parts from its original, if it does."""
    suspects = parting_layers(parting, model, model.accuracy.worst_sqnr)
    return _table([Finding(each, each.least_weight, each.advice, verdict="") for each in suspects])


def diagnose_pairs(result: Quantization) -> pd.DataFrame:
    """Return what ails the pairs of a file, whose own calibration data is not known."""
    return diagnose(result, OF_PAIRS)


def _table(findings: list[Finding]) -> pd.DataFrame:
    return pd.DataFrame(map(_row, findings), columns=COLUMNS).astype({"gain": float})


def as_imported(project: Project, recipe: Recipe) -> Recipe:
    """Return the recipe or, if that is the default, one that adds no pair to a file's own."""
    quantized = project.pipeline.graph.quantized
    return prepared_only(recipe) if quantized and recipe == Recipe(recipe.target) else recipe


def _covers(other: Finding, finding: Finding) -> bool:
    """Tell whether acting on another finding would leave nothing to say of this one."""
    if other is finding or _gives_up(other):
        return False
    if _gives_up(finding):  # the other fix gives about the speed of float, and keeps the integers
        return other.suspect.kind == "speed" and 1.1 * other.gain >= finding.gain
    if finding.last_resort and not finding.suspect.least_weight:
        return other.suspect.kind != "speed" and not other.last_resort and other.gain >= HIGH
    same_fix = finding.fix is not None and other.fix == finding.fix
    return same_fix and finding.weight < MEDIUM and other.weight >= HIGH


def _gives_up(finding: Finding) -> bool:
    return finding.suspect.cause == "slower_in_integers"


def _ranked(findings: list[Finding], damaged: bool) -> list[Finding]:
    """Sort by weight, but a damaged model's speed can wait, and giving up on integers is last."""

    def must_follow(finding: Finding, other: Finding) -> bool:
        if other.suspect.kind == "speed":
            return _gives_up(finding)
        waits = damaged and finding.suspect.kind == "speed" and other.weight >= HIGH
        return waits or (_gives_up(finding) and other.weight >= MEDIUM)

    def place(finding: Finding) -> tuple[float, bool, float]:
        ahead = [other.weight for other in findings if must_follow(finding, other)]
        suspect = finding.suspect
        return -min([finding.weight, *ahead]), suspect.kind == "speed", suspect.alone or math.inf

    return sorted(findings, key=place)


def _row(finding: Finding) -> dict[str, object]:
    suspect, weight = finding.suspect, finding.weight
    severity = "high" if weight >= HIGH else "medium" if weight >= MEDIUM else "low"
    return vars(suspect) | vars(finding) | {"nodes": list(suspect.nodes), "severity": severity}
