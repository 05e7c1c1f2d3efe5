from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from workbench.algorithms.neighbours import orphans, releasing_followers
from workbench.algorithms.reformat import reformat, refusal
from workbench.algorithms.rounding import Adaptive, unmeasurable, unsuited
from workbench.calibration.statistics import Statistics
from workbench.formats.names import FormatName
from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.passes.base import Pass
from workbench.passes.options import option, supplied
from workbench.plan.draft import Draft
from workbench.plan.form import BLOCKS
from workbench.runtime.decoder import writes_tokens


class Advice(NamedTuple):
    """What to change, by the names of nodes, each with its reason."""

    #: What was measured, in words.
    summary: str = ""
    formats: Mapping[str, tuple[FormatName, str]] = {}
    rounded: Mapping[str, str] = {}
    #: The calibration feeds whose second moments the rounding goes by, and their statistics.
    feeds: tuple[int, ...] = ()
    statistics: Statistics | None = None


_NARROW = "4 bits need it: by second moments, with the best clipping for each block"

#: Given the aim and what is enough, in dB.
Adviser = Callable[[float, float], Advice]


@dataclass(frozen=True)
class ProtectSensitive(Pass):
    """Where calibration samples come out under `min_sqnr`, buy accuracy at the least cost in speed.

    From the [error budget](budget.md), layers get adaptive rounding, a step for each token, weights
    alone in 8 bits, or float. It chooses once, for the target's default recipe, and by a model of
    the time. So its choices stand while other passes are switched, and are the same in every run.
    It leaves a healthy model as it is, and the format of any layer that `formats` names.

    On an NPU, it chooses between `w8a8` and `w8a16`, for nodes without weights too.

    Weights in `w4` always get adaptive rounding. Where that is the default format, the few that
    hold most of the error get 8 bits. A language model in `w8` gets that rounding if it needs it.
    """

    stage = "place"

    min_sqnr: float = option(25.0, "The aim for the worst output, in dB.", low=0, high=100)
    enough: float = option(
        22.0,
        "Settle for this if the aim costs over a tenth of the speed. A new aim sets it too.",
        low=0,
        high=100,
    )
    #: Measuring is the work of higher layers.
    adviser: Adviser | None = supplied()

    def with_options(self, **options: Any) -> Self:
        """An aim of one's own is to be met at any cost."""
        if options.get("min_sqnr", self.min_sqnr) != self.min_sqnr:
            options = {"enough": options["min_sqnr"], **options}
        return super().with_options(**options)

    def advised_by(self, adviser: Adviser) -> Self:
        return replace(self, adviser=adviser)

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        free = {
            node.name: node
            for node in plan.graph.nodes
            if plan.is_quantized(node) and node.name not in plan.asked
        }
        narrow = [node for node in plan.graph.nodes if plan.format_of(node) == "w4"]
        blocks = {name for name, form in plan.forms.items() if form is BLOCKS}
        blocks = blocks if writes_tokens(plan.graph) else set()
        if not self.adviser or not (narrow or blocks or any(map(plan.format_of, free.values()))):
            return plan.decline("", "no layer is left for it to choose for")
        advice = self.adviser(self.min_sqnr, self.enough)
        plan.note(
            "", "measured" if advice.formats or advice.rounded else "declined", advice.summary
        )
        if chosen := {free[name]: each for name, each in advice.formats.items() if name in free}:
            _reformat(plan, statistics, chosen)
        reasons = {
            plan.graph.by_name[name]: reason
            for name, reason in advice.rounded.items()
            if name in free or name in blocks
        }
        _round(plan, statistics, advice, reasons | dict.fromkeys(narrow, _NARROW))
        return None


def _reformat(
    plan: Draft, statistics: Statistics, chosen: dict[Node, tuple[FormatName, str]]
) -> None:
    with releasing_followers(plan):
        for node, (name, reason) in chosen.items():
            if lack := refusal(plan, statistics, node, name):
                plan.decline(node, lack)
            else:
                reformat(plan, statistics, node, name, 0, reason)
    if plan.table.wide:
        plan.set_widths(node.name for node, (name, _) in chosen.items() if name == "w8a16")
    for node in orphans(plan):
        plan.release(node, "no layer near it has pairs")


def _round(plan: Draft, statistics: Statistics, advice: Advice, reasons: dict[Node, str]) -> None:
    """A layer that the prepare passes have left as it was keeps the codes that it had."""
    layers = [
        layer
        for node, reason in reasons.items()
        if plan.is_quantized(node) and (reason is not _NARROW or plan.format_of(node) == "w4")
        if (layer := Layer.of(plan.graph, node))
        and not (unmeasurable(layer) or unsuited(plan, layer))
    ]
    if not layers or not advice.statistics:
        return
    usual, own = (Adaptive(each.of_feeds(advice.feeds)) for each in (advice.statistics, statistics))
    for layer in layers:
        plan.adjust(layer.node, rounding=usual if usual.has(layer) else own)
        plan.note(layer.node, "rounded adaptively", reasons[layer.node])
