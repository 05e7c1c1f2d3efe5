"""Putting a choice of formats into words, as advice for `protect_sensitive`."""

from collections.abc import Collection

from workbench.allocation.market import WIDE, Formats, Market
from workbench.allocation.survey import Survey
from workbench.formats.names import FormatName
from workbench.passes.place.protect_sensitive import Advice
from workbench.plan.plan import Plan


def explained(
    surveyed: Survey,
    market: Market,
    rounded: Collection[str],
    formats: Formats,
) -> Advice:
    """Give each change its reason: the share of the error that it removes."""
    before = surveyed.formats
    noise = market.noise_by_node(before)
    total = sum(noise.values()) or 1

    def reason(node: str) -> str:
        share = noise[surveyed.leaders.get(node, node)] / total
        held = f"its quantizers held {share:.1%} of the error"
        return held if share >= 0.005 else f"{held}, and save little time beside its neighbours"

    changed = {node: (name, reason(node)) for node, name in surveyed.changes(formats).items()}
    reasons = {
        node: f"its weight held {surveyed.weights[node][before[node]] / total:.1%} of the error, "
        "and adaptive rounding costs no speed"
        for node in rounded
    }
    reasons |= {twin: reasons[node] for twin, node in surveyed.leaders.items() if node in reasons}
    return Advice("", changed, reasons)


def without_budget(plan: Plan) -> Advice:
    """Take the pairs from every layer or, where kernels are `wide`, give every node 16 bits."""
    name: FormatName = "w8" if "w8" in plan.table.formats else "float"
    nodes = [node.name for node in plan.graph.nodes if plan.format_of(node) == "w8a8"]
    if plan.table.wide:
        name, nodes = WIDE, list(plan.forms)
    return Advice(formats=dict.fromkeys(nodes, (name, "any layer may hold the error")))
