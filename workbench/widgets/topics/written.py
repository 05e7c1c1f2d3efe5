"""The nodes that the file has for a node of the plan, where they are not just that node."""

from collections import Counter, defaultdict

from workbench.graph.operators import QDQ
from workbench.measure.snapshot import Snapshot
from workbench.widgets.history import Subject
from workbench.widgets.topics.diff import Diff, diff_of
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.worker import Urgency


@topic(Urgency.EXPLAIN)
def written(subject: Subject, step: str, against: int | None) -> Json:
    """It takes lowering both sides, which the graph does not wait for."""
    return as_written(diff_of(subject, step, against))


def as_written(diff: Diff) -> Json:
    return {"before": _labels(diff.before), "after": _labels(diff.after)}


def _labels(snapshot: Snapshot) -> list[tuple[str, str]]:
    """Pairs are drawn on the edges, and what unpacks a weight is told by its format."""
    lowered, made = snapshot.outline, defaultdict[str, Counter[str]](Counter)
    for node in lowered.graph.nodes:
        if node.op not in QDQ and not lowered.graph.varying.isdisjoint(node.inputs):
            made[lowered.origins[node.name]][node.op] += 1
    labels = []
    for node in snapshot.plan.graph.nodes:
        if others := made[node.name] - Counter([node.op]):
            ops = (op.rpartition("::")[2] + f" ×{n}" * (n > 1) for op, n in others.items())
            words = f"{others.total()} nodes: " * (others.total() > 1) + ", ".join(ops)
            labels.append((node.name, f"{'+' if made[node.name][node.op] else 'as'} {words}"))
    return labels
