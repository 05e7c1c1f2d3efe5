"""The two snapshots that the stepped tabs compare, and the topics that show them as a graph."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from workbench.measure.snapshot import Snapshot
from workbench.plan.plan import Change
from workbench.result import Result, Step
from workbench.widgets.history import Subject
from workbench.widgets.topics.folds import with_folds
from workbench.widgets.topics.graph_diff import graph_diff
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.wording import recipe_change
from workbench.widgets.worker import Urgency

#: The steps that are not one pass.
ALL, LAST = "", "@last"


class Diff(NamedTuple):
    step: str
    title: str
    summary: str
    before: Snapshot
    after: Snapshot
    labels: dict[str, str]
    changes: Sequence[Change] = ()


def diff_of(subject: Subject, step: str, against: int | None = None) -> Diff:
    """Return what a step compares: for a pass that is off, the model with it and without."""
    result = subject.result
    if step not in (LAST, *(each.name for each in subject.recipe.passes)):
        return overall_diff(result)
    if step == LAST:
        earlier = result if against is None else subject.other(against).result
        summary = recipe_change(earlier.recipe, result.recipe)
        labels = {"before": "Previous setting", "after": "This setting"}
        changes = _differing(earlier, result)
        return Diff(
            step, "Your last change", summary, earlier.snapshot, result.snapshot, labels, changes
        )
    if step in result.steps:
        return step_diff(result.steps[step])
    with_it = subject.bench.run(subject.recipe.enable(step))
    return _undone(with_it.steps[step], with_it.snapshot, result.snapshot)


def _undone(step: Step, with_it: Snapshot, without: Snapshot) -> Diff:
    missed = [
        Change(node, f"not {action}", f"with the pass on, {reason}")
        for node, action, reason, _ in step.record.changes
        if action not in ("declined", "measured")
    ]
    labels = {"before": f"With {step.name}", "after": f"Without {step.name}"}
    return Diff(step.name, f"{step.name} is off", step.summary, with_it, without, labels, missed)


def step_diff(step: Step) -> Diff:
    labels = {"before": f"Before {step.name}", "after": f"After {step.name}"}
    snapshots = step.snapshot_before, step.snapshot_after
    return Diff(step.name, step.name, step.summary, *snapshots, labels, step.record.changes)


def overall_diff(result: Result) -> Diff:
    """Compare the result with the graph that the prepare passes leave, which has its nodes."""
    later = (step.snapshot_before for step in result.steps.values() if step.stage != "prepare")
    start = next(later, result.snapshot)
    labels = {
        "before": "As imported" if start.plan.quantizers else "Float, prepared",
        "after": "Result",
    }
    summary = "Choose a pass to see its changes marked."
    return Diff(ALL, "All passes", summary, start, result.snapshot, labels)


def drawing(diff: Diff) -> Json:
    nodes = with_folds(graph_diff(diff.before.plan, diff.after.plan, diff.changes))
    return {"subject": diff.step, "labels": diff.labels, **nodes}


def listing(diff: Diff, result: Result) -> Json:
    places = {node.name: place for place, node in enumerate(diff.before.plan.graph.nodes)}
    reasons = defaultdict[tuple[str, str], list[str]](list)
    for node, action, reason, _ in diff.changes:
        reasons[node, action].append(reason)
    done_first = sorted(reasons, key=lambda key: (key[1] == "declined", places.get(key[0], -1)))
    rows = [
        {"node": n, "action": a, "reasons": [*dict.fromkeys(reasons[n, a])]} for n, a in done_first
    ]
    listed: Json = {"title": diff.title, "summary": diff.summary, "rows": rows}
    if diff.step == ALL:
        steps = [step for step in result.steps.values() if step.record.changes]
        listed["passes"] = [{"name": s.name, "summary": s.summary, **s.tally} for s in steps]
    return listed


@topic(Urgency.DRAW)
def graph(subject: Subject, step: str, against: int | None) -> Json:
    return drawing(diff_of(subject, step, against))


@topic(Urgency.PREVIEW)
def preview(subject: Subject, step: str) -> Json | None:
    """Draw a prepare pass undone, while the graph that this leaves is still being calibrated."""
    applied = subject.controller.applied
    if applied is None or not applied.is_enabled(step) or subject.recipe.is_enabled(step):
        return None
    done = subject.bench.run(applied).steps[step]
    labels = {"before": f"With {step}, float", "after": "Without it, not yet quantized"}
    return drawing(_undone(done, done.snapshot_after, done.snapshot_before)._replace(labels=labels))


@topic(Urgency.DRAW)
def changes(subject: Subject, step: str, against: int | None) -> Json:
    return listing(diff_of(subject, step, against), subject.result)


@topic(Urgency.DRAW)
def tallies(subject: Subject) -> Json:
    return {name: step.tally for name, step in subject.result.steps.items()}


def _differing(earlier: Result, later: Result) -> list[Change]:
    """Return what the passes now do that they did not, and the reverse."""
    old, new = (
        {
            (step.name, change.node, change.action): change.reason
            for step in result.steps.values()
            for change in step.record.changes
        }
        for result in (earlier, later)
    )
    made = [Change(*key[1:], f"{key[0]}: {why}") for key, why in new.items() if old.get(key) != why]
    undone = [
        Change(node, f"not {action}", f"before, by {name}: {why}")
        for (name, node, action), why in old.items()
        if (name, node, action) not in new and action != "declined"
    ]
    return made + undone
