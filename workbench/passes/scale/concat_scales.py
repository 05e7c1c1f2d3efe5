from dataclasses import dataclass

from workbench.calibration.statistics import Statistics
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import PINNED, Draft
from workbench.plan.quantizer import Quantizer


@dataclass(frozen=True)
class ConcatScales(Pass):
    """Give a Concat's inputs the scale of its output, so that it only copies bytes.

        Q_y(Concat(DQ_a(a), DQ_b(b)))  =  Concat(a, b)    when a, b and y have one scale

    The scale reaches through nested Concats and moves. An input that would lose too many of its
    levels keeps its own scale, and is requantized.
    """

    max_ratio: float = option(
        2.0, "Leave an input alone if the shared range is this many times a member's own.", low=1
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        for concat in reversed(plan.graph.nodes):
            if concat.op != "Concat" or concat.output not in plan.graph.activations:
                continue
            if not plan.is_quantized(concat) or not plan.quantizer(concat.output):
                plan.decline(concat, "it runs in float")
                continue
            for tensor in dict.fromkeys(concat.inputs):
                operand, output = plan.quantizer(tensor), plan.quantizer(concat.output)
                if not operand or not output or operand.group == output.group:
                    continue
                if reason := self._objection(plan, statistics, operand, output):
                    plan.decline(concat, reason, tensor)
                else:
                    plan.share_scale(operand, output)
                    plan.note(concat, "shared scale", f"{tensor} takes the output's scale")

    def _objection(
        self, plan: Draft, statistics: Statistics, operand: Quantizer, output: Quantizer
    ) -> str | None:
        if operand.pinned or output.pinned:
            return PINNED
        if operand.kind != "activation" or operand.format != output.format:
            return f"{operand.tensor} is quantized in another way than the output"
        if plan.fixed_grid(operand.tensor) or plan.fixed_grid(output.tensor):
            return f"a gate fixes the scale of {operand.tensor} or of the output"
        groups = [plan.members(pair.group) for pair in (operand, output)]
        if any(plan.required_grid(member) for group in groups for member in group):
            return f"a kernel fixes the 16-bit scale of {operand.tensor} or of the output"
        merged = _span(statistics, [member for group in groups for member in group])
        narrowest = min(
            (m for group in groups for m in group), key=lambda m: _span(statistics, [m]) or merged
        )
        ratio = merged / (_span(statistics, [narrowest]) or merged or 1)
        if ratio <= self.max_ratio:
            return None
        levels = output.format.levels
        sharing = (
            "sharing" if narrowest.tensor == operand.tensor else f"sharing with {operand.tensor}"
        )
        return (
            f"{sharing} would give {narrowest.tensor} {ratio:.1f} times its range, and so only "
            f"{levels / ratio:.0f} of {levels} levels"
        )


def _span(statistics: Statistics, members: list[Quantizer]) -> float:
    lows, highs = zip(*map(statistics.range, members), strict=True)
    return float(max(*highs, 0) - min(*lows, 0))
