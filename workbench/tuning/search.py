"""Finding the fastest recipe within a budget of accuracy."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from workbench import targets
from workbench.errors import WorkbenchError
from workbench.measure.accuracy import LEAST_SAMPLES, Accuracy
from workbench.measure.gates import Gates, no_drop_in
from workbench.measure.outputs.figures import AGREEMENT, TOP_1, TOP_5
from workbench.progress import Cancelled, relaying
from workbench.project import Ending, Project, Search
from workbench.quantization import Quantization
from workbench.recipe import Recipe
from workbench.recipe.edits import keeping_float, prepared_only, with_usual_passes
from workbench.tuning.frontier import Layers
from workbench.tuning.judge import Judge, Trial, holds, with_room
from workbench.tuning.split import split
from workbench.tuning.survey import survey
from workbench.tuning.trials import trial_table
from workbench.tuning.weights_only import as_w8, plain_w8, smallest_within_budget

Move = Callable[[Recipe], Recipe]


def _on(name: str, **options: Any) -> Move:
    return lambda recipe: recipe.enable(name, **options)


def _off(name: str) -> Move:
    return lambda recipe: recipe.disable(name)


#: Changes that may gain accuracy, those that are quick to make first.
_FOR_ACCURACY = (
    *(_on("activation_ranges", method=method) for method in ("headroom", "minmax", "mse")),
    _off("concat_scales"),
    _on("equalize", min_gain=1.0),
    _on("smooth", min_gain=0.3),
)
#: Changes that may gain speed. Each ladder is climbed for as long as the budget holds.
_FOR_SPEED = (
    [_on("equalize", min_gain=gain) for gain in (4.5, 6.0, 12.0, 100.0)],
    [_on("smooth", min_gain=gain) for gain in (3.0, 6.0, 100.0)],
    [_on("elementwise_qdq", gates=False)],
    [_on("compute_qdq", weightless=True)],
)

#: The search leaves this share of the time limit for the check.
_CHECKING = 0.1
#: A drop is checked on enough samples for one of them to be within it, but on at most this many.
_MOST_NEEDED = 500


def tune(
    project: Project,
    run: Callable[[Recipe], Quantization],
    recipe: Recipe,
    budget: Gates,
    time_limit: float,
) -> Search:
    """Search from a recipe. If time runs out, or on an interrupt, end with the best so far.

    `run` gives the results that the user will see, on which the finalists are measured.
    """
    start, began = _starting_point(project, recipe, budget, time_limit), time.monotonic()
    judge, needed = _judge(project, start, budget, time_limit)
    chosen, latency = prepared_only(start), None
    if judge is None:
        words, table = _too_few(budget, needed), trial_table({})
        return Search(chosen, latency, budget, time_limit, words, "too few samples", False, table)

    ending: Ending = "finished"
    deadline, checked, small = began + (1 - _CHECKING) * time_limit, None, None
    try:
        with _within(began, deadline, judge):
            _search(judge, start)
    except (Cancelled, KeyboardInterrupt):
        ending = "time limit" if time.monotonic() > deadline else "interrupt"
    with suppress(Cancelled, KeyboardInterrupt):
        checked = judge.check(judge.finalists)
        small = judge.check([judge.fallback]) if judge.fallback and not checked else None
        with _within(began, began + time_limit, judge):
            for trial in judge.finalists if ending == "finished" else ():
                _ = run(trial.recipe).verdict  # on all the data, for `bench.trials`

    made = f"{len(judge.trials)} trials{'' if ending == 'finished' else ', and was stopped early'}"
    if checked:
        best, accuracy = checked
        chosen, latency = best.recipe, None if judge.held_out else best.latency
        words = f"tune made {made}. {_checked(budget, accuracy, judge.held_out)}"
    else:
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
    return Search(chosen, latency, budget, time_limit, words, ending, decided, table)


def _starting_point(project: Project, recipe: Recipe, budget: Gates, time_limit: float) -> Recipe:
    if not budget:
        raise WorkbenchError("Give tune a budget: max_drop, such as 0.01, or min_sqnr, in dB.")
    if not isinstance(time_limit, int | float) or not time_limit > 0:
        raise WorkbenchError(f"Expected a time limit of more than 0 seconds, not {time_limit!r}.")
    if targets.find(recipe.target).simulated:
        raise WorkbenchError(f"tune needs to time models, and {recipe.target} is only simulated.")
    if project.calibration is None:
        raise WorkbenchError("tune chooses new scales, so it needs calibration samples.")
    quantized = project.pipeline.graph.quantized
    return recipe.enable("import_qdq", keep="none") if quantized else recipe


def _judge(
    project: Project, start: Recipe, budget: Gates, seconds: float
) -> tuple[Judge | None, int]:
    """Return a judge, unless the check would have fewer samples than it needs, and that number."""
    baseline, needed = project.baseline, 1
    if budget.max_drop is not None:
        scoring = baseline.scoring
        figure = scoring.own.figure if scoring.own else scoring.lead[1]
        if problem := no_drop_in(figure):
            raise WorkbenchError(problem)
        steps = math.ceil(1 / max(budget.max_drop, 1 / _MOST_NEEDED))
        needed = max(LEAST_SAMPLES, steps if figure in (TOP_1, TOP_5, AGREEMENT) else 0)
    assert project.calibration is not None
    data = split(project.calibration, baseline.samples, in_order=bool(baseline.conditions.state))
    if data is None or sum(data.check.sizes) < needed:
        return None, needed
    return Judge(project, targets.find(start.target), budget, data, seconds, needed), needed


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
        best = f", best {judge.best.speed:.2f}× float" if judge.best else ""
        return f"Trial {len(judge.trials) + 1}{best}: {label}", int(spent), int(min(seconds, 1e9))

    with relaying(relay):
        yield


def _search(judge: Judge, start: Recipe) -> None:
    """Gain accuracy where it is cheap, return layers to float, then spend any spare on speed."""
    current = judge(start)
    if judge.budget.max_drop is not None and current.accuracy.chance is not None:
        reasons = judge.run(start).judge(current.accuracy).reasons
        raise WorkbenchError(f"tune cannot keep a drop within a budget. {reasons[0]}")
    if (w8 := judge(plain_w8(start))).within_budget:
        judge.fallback = w8
    current = _climb(judge, current, [with_usual_passes])
    current = _climb(judge, current, _FOR_ACCURACY, until_within=True)
    if not current.within_budget:
        current = _climb(judge, current, [_on("adaptive_rounding")])
    roomy = holds(with_room(judge.budget), w8.accuracy)
    current = _return_to_float(judge, current, as_w8 if roomy else keeping_float)
    for ladder in _FOR_SPEED if current.within_budget else ():
        base = current
        for move in ladder:
            if not (trial := judge(move(base.recipe))).within_budget:
                break
            current = trial if trial.improves_on(current) else current
    judge.confirm()
    if not judge.fallback and not judge.finalists:
        judge.fallback = smallest_within_budget(judge, start)


def _climb(
    judge: Judge, current: Trial, moves: Sequence[Move], until_within: bool = False
) -> Trial:
    for move in moves:
        if until_within and current.within_budget:
            break
        if (trial := judge(move(current.recipe))).improves_on(current):
            current = trial
    return current


def _return_to_float(
    judge: Judge, current: Trial, in_float: Callable[[Recipe, list[str]], Recipe]
) -> Trial:
    """Bisect the frontier for the fewest layers that must compute in float to keep the budget.

    A trial that only just keeps it may fail the check, so one with room to spare is sought too.
    """
    recipe, budget = current.recipe, judge.budget
    frontier = survey(judge.run(recipe), judge.run(prepared_only(recipe)), judge.search_data)
    order = list(frontier.noise)

    def keeps(gates: Gates, layers: Layers) -> bool:
        nonlocal current
        trial = judge(in_float(recipe, [name for name in order if name in layers]))
        if trial.within_budget and trial.improves_on(current):
            current = trial
        return holds(gates, trial.accuracy)

    for gates in (budget, with_room(budget)):
        fewer, more = frontier.fastest, frontier.everything
        if fewer == more or keeps(gates, fewer):
            continue
        if not any(holds(gates, trial.accuracy) for trial in (current, *judge.finalists)):
            while (middle := frontier.between(fewer, more)) is not None:
                fewer, more = (fewer, middle) if keeps(gates, middle) else (middle, more)
    return current
