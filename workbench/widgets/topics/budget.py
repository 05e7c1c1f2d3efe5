"""The error budget: which quantizers the outputs' error comes from."""

from collections import defaultdict

import pandas as pd

from workbench.graph.graph import Graph
from workbench.widgets.history import Subject
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.worker import Urgency

#: The error is concentrated if this many quantizers, and at most a quarter of all, hold half of it.
_FEW = 5
#: A quantizer with this share is counted among those few, even if half is reached without it.
_LARGE = 0.05
#: A first-order estimate that is under this part of the measured noise has missed its cause.
_EXPLAINED = 0.05


@topic(Urgency.REFINE)
def error_budget(subject: Subject) -> Json:
    budget = subject.result.error_budget
    return {
        "summary": summary(budget),
        "rows": budget.to_dict("records"),
        "nodes": _by_node(budget, subject.result.plan.graph),
    }


def summary(budget: pd.DataFrame) -> str:
    """Say whether a few quantizers hold the error or it is spread out, and of what kind it is."""
    shares, count = budget["share"], len(budget)
    if not shares.sum() > 0:
        return "No quantizer changes the outputs." if count else "Nothing is quantized."
    half, few = int((shares.cumsum() < 0.5).sum()) + 1, min(_FEW, max(count // 4, 1))
    if half <= few:
        holders = max(half, int((shares.head(few) >= _LARGE).sum()))
        verb, held = "holds" if holders == 1 else "hold", shares.head(holders).sum()
        where = f"{holders} of {count:,} quantizers {verb} {held:.0%} of the error."
    else:
        where = (
            f"The error is spread out: it takes {half} of {count:,} quantizers to reach half of "
            f"it, and the largest holds {shares.max():.0%}."
        )
    weights, clipping = shares[budget["kind"] == "weight"].sum(), shares @ budget["clipping"]
    words = f"{where} Weights cause {weights:.0%} of the total, and clipping {clipping:.0%}."
    if (explained := budget.attrs.get("explained", 1)) >= _EXPLAINED:
        return words
    return (
        f"These shares explain only {explained:.1%} of the measured error. The rest may come from "
        f"a decision that they tipped, such as another branch. Of that small part: {words}"
    )


def _by_node(budget: pd.DataFrame, graph: Graph) -> list[Json]:
    """Add up each node's shares. The owner of a subgraph also has those of all that it holds."""
    totals = defaultdict[str, float](float)
    for name, share in zip(budget["node"], budget["share"], strict=True):
        while node := graph.by_name.get(name):
            totals[name] += share
            name = graph.scopes[node.scope].owner
    return [{"node": name, "share": share} for name, share in totals.items()]
