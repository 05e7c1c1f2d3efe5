"""Finding the fastest or the smallest recipe within a budget of accuracy."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import get_args

from workbench import targets
from workbench.errors import WorkbenchError, check_time_limit, unknown
from workbench.measure.accuracy import LEAST_SAMPLES, Accuracy
from workbench.measure.gates import Gates, no_drop_in
from workbench.measure.outputs.figures import AGREEMENT, TOP_1, TOP_5
from workbench.progress import Cancelled, relaying
from workbench.project import Ending, Objective, Project, Search
from workbench.quantization import Quantization
from workbench.recipe import Recipe
from workbench.recipe.edits import prepared_only
from workbench.tuning.explore import explore, fall_back
from workbench.tuning.judge import Goal, Judge
from workbench.tuning.split import split
from workbench.tuning.trials import trial_table

#: The search leaves this share of the time limit for the check.
_CHECKING = 0.1
#: A drop is checked on enough samples for one of them to be within it, but on at most this many.
_MOST_NEEDED = 500


def tune(
    project: Project,
    run: Callable[[Recipe], Quantization],
    recipe: Recipe,
    budget: Gates,
    objective: Objective,
    time_limit: float,
) -> Search:
    """Search from a recipe. If time runs out, or on an interrupt, end with the best so far.

    `run` gives the results that the user will see, on which the finalists are measured.
    """
    if objective not in get_args(Objective):
        raise unknown("objective", objective, get_args(Objective))
    start, began = _starting_point(project, recipe, budget, time_limit), time.monotonic()
    judge, needed = _judge(
        project, run, Goal(budget, objective, targets.find(start.target)), time_limit
    )
    chosen, latency = prepared_only(start), None
    if judge is None:
        words, table = _too_few(budget, needed), trial_table({})
        return Search(
            chosen, latency, budget, objective, time_limit, words, "too few samples", False, table
        )

    ending: Ending = "finished"
    deadline, checked, small = began + (1 - _CHECKING) * time_limit, None, None
    try:
        with _within(began, deadline, judge):
            explore(judge, start)
    except (Cancelled, KeyboardInterrupt):
        ending = "time limit" if time.monotonic() > deadline else "interrupt"
    with suppress(Cancelled, KeyboardInterrupt):
        checked = judge.check(judge.finalists)
        with _within(began, began + time_limit, judge):
            if ending == "finished":
                fallback = None if checked else fall_back(judge, start)
                small = judge.check([fallback]) if fallback else None
                judge.publish()

    made = f"{len(judge.trials)} trials{'' if ending == 'finished' else ', and was stopped early'}"
    if checked:
        best, accuracy = checked
        chosen, latency = best.recipe, None if judge.held_out else best.latency
        words = f"tune made {made}. {_checked(budget, accuracy, judge.held_out)}"
    else:
        reason = "nothing that it tried kept the budget"
        if objective == "speed":
            reason = "nothing that it tried both kept the budget and was measurably faster"
        if judge.finalists:
            reason = (
                "what kept the budget in the search did not pass on the samples kept for a check"
            )
        words = f"tune returns the prepared float model: {reason}. It made {made}."
        if small:
            chosen = small[0].recipe
            words = f"tune quantizes the weights alone: {reason}. It made {made}. "
            words += _checked(budget, small[1], judge.held_out)
    table = trial_table({t.recipe: (t.accuracy, t.latency) for t in judge.trials.values()})
    decided = bool(checked or small) or ending == "finished"
    return Search(chosen, latency, budget, objective, time_limit, words, ending, decided, table)


def _starting_point(project: Project, recipe: Recipe, budget: Gates, time_limit: float) -> Recipe:
    if not budget:
        raise WorkbenchError("Give tune a budget: max_drop, such as 0.01, or min_sqnr, in dB.")
    check_time_limit(time_limit)
    if targets.find(recipe.target).simulated:
        raise WorkbenchError(f"tune needs to time models, and {recipe.target} is only simulated.")
    if project.calibration is None:
        raise WorkbenchError("tune chooses new scales, so it needs calibration samples.")
    recipe, quantized = recipe.disable("protect_sensitive"), project.pipeline.graph.quantized
    return recipe.enable("import_qdq", keep="none") if quantized else recipe


def _judge(
    project: Project, run: Callable[[Recipe], Quantization], goal: Goal, seconds: float
) -> tuple[Judge | None, int]:
    """Return a judge, unless the check would have fewer samples than it needs, and that number."""
    baseline, budget, needed = project.baseline, goal.budget, 1
    if budget.max_drop is not None:
        scoring = baseline.scoring
        figure = scoring.own.figure if scoring.own else scoring.lead[1]
        if problem := no_drop_in(figure):
            raise WorkbenchError(problem)
        steps = math.ceil(1 / max(budget.max_drop, 1 / _MOST_NEEDED))
        needed = max(LEAST_SAMPLES, steps if figure in (TOP_1, TOP_5, AGREEMENT) else 0)
    assert project.calibration is not None
    data = split(project.calibration, baseline.samples, in_order=bool(baseline.conditions.state))
    if data is None or sum(baseline.samples.sizes[feed] for feed in data.check) < needed:
        return None, needed
    return Judge(project, run, goal, data, seconds, needed), needed


def _too_few(budget: Gates, needed: int) -> str:
    return (
        f"tune quantizes nothing: there are too few samples to establish {budget}. "
        f"That takes {2 * needed} that calibration has not seen, half of them for a check."
    )


def _checked(budget: Gates, accuracy: Accuracy, held_out: bool) -> str:
    words = f"On the {accuracy.samples} samples that it kept for a check: {accuracy}."
    if any(Gates(budget.max_drop).missed(accuracy)):
        words += " That is within the budget, but from too few samples to rule out a larger drop."
    if held_out:
        words += (
            " For that check, the recipe was calibrated without those samples; the result is "
            "calibrated on all the data. Samples unlike these may fare worse: give some as "
            "evaluation data."
        )
    return words


@contextmanager
def _within(start: float, deadline: float, judge: Judge) -> Iterator[None]:
    """Show the work inside as one bar over the time that it has, and stop it at the deadline."""
    seconds = deadline - start

    def relay(label: str, done: int, total: int) -> tuple[str, int, int]:
        if (spent := time.monotonic() - start) > seconds:
            raise Cancelled
        best = (
            f", best {judge.best.speed:.2f}× float"
            if judge.best and judge.objective == "speed"
            else ""
        )
        return f"Trial {len(judge.trials) + 1}{best}: {label}", int(spent), int(min(seconds, 1e9))

    with relaying(relay):
        yield
