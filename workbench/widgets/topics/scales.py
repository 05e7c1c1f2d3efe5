"""Steps and channel ranges, before and after a step."""

from collections import defaultdict
from typing import Any

import numpy as np

from workbench.graph.graph import Array
from workbench.measure.snapshot import STEP_DEPTH, Snapshot, TensorGrid
from workbench.measure.views import Constant
from workbench.plan.plan import Plan
from workbench.progress import track
from workbench.widgets.history import Subject
from workbench.widgets.topics.diff import ALL, diff_of
from workbench.widgets.topics.topic import Json, plain, topic
from workbench.widgets.worker import Urgency

_QUARTILES = np.linspace(0, 1, 5)
#: Along each side of a drawing of blocks.
_MOST_CELLS = 128


@topic(Urgency.DRAW)
def scales(subject: Subject, step: str, against: int | None) -> Json:
    diff = diff_of(subject, step, against)
    before, after = (snapshot.grids(biases=False) for snapshot in (diff.before, diff.after))
    old, new = _steps(before), _steps(after)
    firsts: dict[str, TensorGrid] = {}
    for each in (*after, *before):
        firsts.setdefault(each.tensor, each)
    places = {node.name: place for place, node in enumerate(diff.after.plan.graph.nodes)}
    declined = {c.tensor: c.reason for c in diff.changes if c.tensor and c.action == "declined"}

    def row(tensor: str, node: str) -> Json:
        was, now = old.get(tensor), new.get(tensor)
        return {
            "tensor": tensor,
            "node": node,
            "readers": [edge.reader for edge in diff.after.plan.graph.edges(tensor)],
            "declined": declined.get(tensor),
            "before": None if was is None else _quartiles(was),
            "after": None if now is None else _quartiles(now),
            "changed": step != ALL and (was is None or now is None or not np.array_equal(was, now)),
        }

    def rows(kind: str) -> list[Json]:
        found = sorted(firsts.values(), key=lambda each: places.get(each.node, 0))
        return [row(each.tensor, each.node) for each in found if each.kind == kind]

    return {
        "labels": diff.labels,
        "overall": step == ALL,
        "depth": STEP_DEPTH,
        "weights": rows("weight"),
        "activations": rows("activation"),
        "tokens": rows("token"),
        "unseenTokens": len(_token_tensors(diff.after.plan) - new.keys()),
    }


@topic(Urgency.DRAW)
def channels(subject: Subject, step: str, against: int | None, tensor: str) -> Json:
    diff = diff_of(subject, step, against)
    before, after = (
        plain(channel_columns(snapshot, tensor)) for snapshot in (diff.before, diff.after)
    )
    return {"before": None if before == after or step == ALL else before, "after": after}


def channel_columns(snapshot: Snapshot, tensor: str) -> Json | None:
    """Return a tensor's channels, or None if this snapshot does not have it or know its values."""
    if not snapshot.plan.graph.edges(tensor) or (table := snapshot.channels(tensor)).empty:
        return None
    widest_first = table.iloc[np.argsort(table["low"] - table["high"])]
    return {
        "low": table["low"].to_numpy(),
        "high": table["high"].to_numpy(),
        "spread": snapshot.view(tensor).spreads().max(),
        "levels": table["levels"].to_numpy() if table["levels"].notna().any() else None,
        "outliers": widest_first.loc[widest_first["outlier"], "channel"].to_numpy(),
    }


@topic(Urgency.ESTIMATE)
def spreads(subject: Subject, step: str, against: int | None) -> Json:
    """Return each tensor's widest channel over its median one. That takes reading every weight."""
    diff = diff_of(subject, step, against)

    def of(snapshot: Snapshot) -> list[tuple[str, float]]:
        tensors = dict.fromkeys(each.tensor for each in snapshot.grids(biases=False))
        reading = track(tensors, "Reading the channels")
        return [(tensor, snapshot.view(tensor).spreads().max(initial=1)) for tensor in reading]

    return {"before": of(diff.before), "after": of(diff.after)}


@topic(Urgency.DRAW)
def fine_steps(subject: Subject, step: str, against: int | None, tensor: str) -> Json:
    """Return the steps of a tensor's blocks or sampled tokens, or a weight at each granularity."""
    found, snapshot = dict[str, Any](), diff_of(subject, step, against).after
    for each in snapshot.grids(biases=False):
        if each.tensor == tensor and each.kind == "token":
            found["tokens"] = np.sort(each.grid.step)
        elif each.tensor == tensor and each.grid.format.block:
            steps = each.by_channel(each.grid.step)
            every = [-(-size // _MOST_CELLS) for size in steps.shape]
            for axis, count in enumerate(every):  # a cell has the greatest of its steps
                steps = np.maximum.reduceat(steps, np.arange(0, steps.shape[axis], count), axis)
            found["blocks"] = {"steps": steps, "every": every, "size": each.grid.format.block}
        elif each.tensor == tensor and isinstance(view := snapshot.view(tensor), Constant):
            ways = view.by_granularity()
            if ways and len(ways["tensor"][0]) > 1:
                found["granularity"] = {
                    way: {"levels": n, "sqnr": db} for way, (n, db) in ways.items()
                }
                found["granularity"]["used"] = "tensor" if each.grid.axis is None else "channel"
    return found


def _token_tensors(plan: Plan) -> set[str]:
    return {n.inputs[0] for n in plan.graph.nodes if n.inputs and plan.token_grid(n.edge(0))}


def _steps(grids: list[TensorGrid]) -> dict[str, Array]:
    steps = defaultdict(list)
    for each in grids:
        steps[each.tensor].append(each.grid.step)
    return {tensor: np.concatenate(found, axis=None) for tensor, found in steps.items()}


def _quartiles(steps: Array) -> Array:
    """Do what `np.quantile` does, without its overhead, which hundreds of tensors would feel."""
    return np.asarray(
        np.interp(_QUARTILES * (len(steps) - 1), np.arange(len(steps)), np.sort(steps))
    )
