"""Which recipes `tune` tries: a few options, and then formats along the front."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from workbench.allocation.approach import Approach, Candidate
from workbench.allocation.market import Formats
from workbench.errors import WorkbenchError
from workbench.measure.outputs.figures import SQNR_LIMITS
from workbench.recipe import Recipe
from workbench.recipe.edits import with_formats, with_usual_passes
from workbench.tuning.front import Front
from workbench.tuning.judge import ROOM, Judge, Trial, spare

Move = Callable[[Recipe], Recipe]


def _on(name: str, **options: Any) -> Move:
    return lambda recipe: recipe.enable(name, **options)


def _usual(recipe: Recipe) -> Recipe:
    """`tune` makes the choices of `protect_sensitive` itself."""
    return with_usual_passes(recipe).disable("protect_sensitive")


#: Adaptive rounding is tried if weights hold this share of the noise, and other ranges under this.
_WEIGHTS, _DAMAGED = 0.4, SQNR_LIMITS[1]
#: A search on fewer samples than this tells little of the check, so it leaves more room.
_FEW = 32
#: Changes that may gain speed. Each ladder is climbed for as long as the budget holds.
_FOR_SPEED = (
    [_on("equalize", min_gain=gain) for gain in (6.0, 100.0)],
    [_on("smooth", min_gain=gain) for gain in (6.0, 100.0)],
)


def explore(judge: Judge, start: Recipe) -> None:
    """Gain accuracy where it is free, choose the formats, then spend any spare on speed."""
    current = judge(start)
    if judge.budget.max_drop is not None and current.accuracy.chance is not None:
        reasons = judge.run(start).judge(current.accuracy).reasons
        raise WorkbenchError(f"tune cannot keep a drop within a budget. {reasons[0]}")
    current = _climb(judge, current, [_usual, _on("activation_ranges", method="headroom")])
    if judge.objective == "size":
        _along(judge, _front(judge, _weights_alone(current.recipe).enable("adaptive_rounding")))
        return
    if current.accuracy.worst_sqnr < _DAMAGED:
        current = _climb(judge, current, [_on("activation_ranges", method="mse")])
    front = _front(judge, current.recipe)
    if spare(judge.budget, current.accuracy) < -ROOM and front.weights_share > _WEIGHTS:
        rounded = _climb(judge, current, [_on("adaptive_rounding")])
        front = front if rounded is current else _front(judge, rounded.recipe)
    cheapest = _along(judge, front)
    for ladder in _FOR_SPEED if spare(judge.budget, cheapest.accuracy) >= ROOM else ():
        base = cheapest
        for move in ladder:
            if not (trial := judge(move(base.recipe))).within_budget:
                break
            cheapest = trial if trial.improves_on(cheapest) else cheapest
    judge.confirm()


def fall_back(judge: Judge, start: Recipe) -> Trial | None:
    """Return 8-bit weights alone, with the fewest of them left float that keep the budget."""
    trial = judge(_weights_alone(_usual(start)))
    if not trial.within_budget:
        trial = judge(trial.recipe.enable("adaptive_rounding"))
    if not trial.within_budget:
        trial = _along(judge, replace(_front(judge, trial.recipe), objective="size", smaller=False))
    return trial if trial.within_budget and judge.run(trial.recipe).plan.quantizers else None


def _weights_alone(recipe: Recipe) -> Recipe:
    return with_formats(recipe, {}).enable("formats", default="w8", block=0)


def _climb(judge: Judge, current: Trial, moves: Sequence[Move]) -> Trial:
    for move in moves:
        if (trial := judge(move(current.recipe))).improves_on(current):
            current = trial
    return current


def _front(judge: Judge, recipe: Recipe) -> Front:
    return Front(judge.run(recipe), judge.search_data, judge(recipe).accuracy, judge.objective)


def _along(judge: Judge, front: Front) -> Trial:
    """Try the cheapest formats, and go on to the cheapest that keep the budget, which it returns.

    Those may only just keep it and fail the check, so formats with room to spare are tried too.
    """
    market = front.market

    def measure(formats: Formats) -> float:
        return spare(judge.budget, judge(front.recipe(formats)).accuracy)

    cheapest = market.at(0)
    best = Candidate(cheapest, market.noise(cheapest), measure(cheapest))
    if best.level < 0:
        best = Approach(market, best, math.inf, measure).to(0)
    few = front.measured.samples < _FEW
    if best.level < (room := 2 * ROOM if few else ROOM) / 2:
        measure(market.within(best.allowed(room)))
    return judge(front.recipe(best.formats))
