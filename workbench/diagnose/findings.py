"""Ranking what the measurements bear out."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from workbench.diagnose.device import of_file
from workbench.diagnose.parting import parting_layers
from workbench.diagnose.suspect import HIGH, MEDIUM
from workbench.diagnose.weighing import Finding
from workbench.measure.measurement import Measurement
from workbench.measure.parting import Parting

COLUMNS = ["cause", "nodes", "evidence", "fix", "gain", "kind", "severity", "advice", "verdict"]


def ranked_table(findings: Sequence[Finding], damaged: bool) -> pd.DataFrame:
    """Return the findings that no other covers, the weightiest first."""
    kept = [f for f in findings if not any(_covers(other, f) for other in findings)]
    return _table(_ranked(kept, damaged))


def diagnose_parting(parting: Parting, model: Measurement) -> pd.DataFrame:
    """Return where a model parts from its original, if it does."""
    suspects = parting_layers(parting, model, model.accuracy.worst_sqnr)
    return _table([Finding(each, each.least_weight, each.advice, verdict="") for each in suspects])


def diagnose_device(model: Measurement) -> pd.DataFrame:
    """Return what a file meets on its target, and not where it is computed as written."""
    return _table(list(of_file(model)))


def _table(findings: list[Finding]) -> pd.DataFrame:
    return pd.DataFrame(map(_row, findings), columns=COLUMNS).astype({"gain": float})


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
