"""The causes of lost accuracy or speed."""

from collections.abc import Iterator
from typing import Any

from workbench.recipe import Recipe
from workbench.widgets.controller import Measured
from workbench.widgets.history import Subject
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.wording import recipe_change
from workbench.widgets.worker import Urgency


@topic(Urgency.SEARCH)
def findings(subject: Measured) -> Iterator[list[Json]]:
    """Each stage has those found so far. A fix is a setting to go to, which two files lack."""
    if not isinstance(subject, Subject):
        yield [describe(row, None) for row in subject.result.diagnose().to_dict("records")]
        return
    for table in subject.result.diagnose_stages():
        yield [
            describe(row, subject.recipe)
            | {"fix": row["fix"] and subject.controller.setting(row["fix"])}
            for row in table.to_dict("records")
        ]


def describe(row: dict[Any, Any], recipe: Recipe | None) -> Json:
    """Put a row of `bench.diagnose(recipe)` into words."""
    return {
        "cause": _title(row["cause"]),
        "kind": row["kind"],
        "severity": row["severity"],
        "nodes": list(row["nodes"]),
        "evidence": row["evidence"],
        "change": row["fix"]
        and (recipe_change(recipe, row["fix"]) if recipe else row["fix"].to_python()),
        "advice": row["advice"],
        "verdict": row["verdict"],
    }


def _title(cause: str) -> str:
    title = " ".join(word.upper() if word in ("cpu", "npu") else word for word in cause.split("_"))
    return title[0].upper() + title[1:]
