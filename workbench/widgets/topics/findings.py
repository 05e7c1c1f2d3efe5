"""The causes of lost accuracy or speed."""

from typing import Any

from workbench.recipe import Recipe
from workbench.widgets.controller import Measured
from workbench.widgets.history import Subject
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.wording import recipe_change
from workbench.widgets.worker import Urgency


@topic(Urgency.SEARCH)
def findings(subject: Measured) -> list[Json]:
    """A fix is a setting to go to. Two files that are compared have none."""
    rows = subject.result.diagnose().to_dict("records")
    if not isinstance(subject, Subject):
        return [describe(row, None) for row in rows]
    return [
        describe(row, subject.recipe)
        | {"fix": row["fix"] and subject.controller.setting(row["fix"])}
        for row in rows
    ]


def describe(row: dict[Any, Any], recipe: Recipe | None) -> Json:
    """Put a row of `bench.diagnose(recipe)` into words."""
    return {
        "cause": row["cause"].replace("_", " ").capitalize(),
        "kind": row["kind"],
        "severity": row["severity"],
        "nodes": list(row["nodes"]),
        "evidence": row["evidence"],
        "change": row["fix"]
        and (recipe_change(recipe, row["fix"]) if recipe else row["fix"].to_python()),
        "advice": row["advice"],
        "verdict": row["verdict"],
    }
