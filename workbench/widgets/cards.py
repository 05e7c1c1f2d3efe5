"""A result, a step, a recipe and a generation as HTML that needs no kernel and no scripts."""

import base64
import time
from collections.abc import Callable
from functools import cache

import jinja2

from workbench.errors import WorkbenchError
from workbench.measure.accuracy import LEAST_SAMPLES, Accuracy
from workbench.measure.language import Generation
from workbench.measure.measurement import Measurement
from workbench.measure.verdict import Verdict
from workbench.recipe import Recipe
from workbench.result import Result, Step
from workbench.widgets import wording
from workbench.widgets.state import passes_of
from workbench.widgets.topics import tokens
from workbench.widgets.wording import Headline

#: Showing a result starts no further stage of accuracy after this many seconds.
_PATIENCE = 2.0

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def result_html(result: Measurement, title: str = "Result", measure: bool = True) -> str:
    """Return a result's verdict and figures, its kernels' times, and what each pass did."""
    measure, estimate = measure and result.measurable, cache(_estimate)
    steps, origin = [], ""
    if isinstance(result, Result):
        steps = [step for step in result.steps.values() if step.record.changes]
        changed = wording.recipe_change(Recipe(result.recipe.target), result.recipe)
        origin = f", with {changed or 'the default recipe'}"
    return _render(
        "result.html",
        title=title,
        origin=f"for {result.target.title}{origin}",
        verdict=verdict_on(result, estimate) if measure or not result.measurable else None,
        headlines=headlines(result, estimate) if measure else [wording.size_headline(result)],
        strip=_strip(result) if measure else None,
        steps=steps,
        warnings=result.notes,
    )


def step_html(step: Step) -> str:
    """Return what a pass did and declined, with its reasons."""
    return _render("step.html", step=step, changes=step.record.changes)


def recipe_html(recipe: Recipe) -> str:
    """Return every pass with its state and options."""
    return _render("recipe.html", recipe=recipe, passes=passes_of(recipe))


def generation_html(generation: Generation) -> str:
    """Return both continuations, where they part, and how far each token moved."""
    scale = {"faintest": tokens.FAINTEST, "deepest": tokens.DEEPEST}
    return _render("generation.html", **tokens.continuations(generation), **scale)


def verdict_on(result: Measurement, accuracy: Callable[[Measurement], Accuracy]) -> Verdict:
    """Return the verdict, which is unknown if the result cannot be measured."""
    try:
        return result.judge(accuracy(result), result.latency, result.confirmation)
    except WorkbenchError as error:
        return Verdict("unknown", [str(error)])


def headlines(result: Measurement, accuracy: Callable[[Measurement], Accuracy]) -> list[Headline]:
    """Return the header's four figures. One that cannot be measured says why."""
    figures: dict[str, Callable[[], Headline]] = {
        "Accuracy": lambda: _counted(accuracy(result)),
        "Latency": lambda: _speed_or_confirmation(result),
        "Size": lambda: wording.size_headline(result),
        "Integer layers": lambda: wording.coverage_headline(result),
    }
    found = []
    for label, figure in figures.items():
        try:
            found.append(figure())
        except WorkbenchError as error:
            found.append(Headline(label, "–", str(error)))
    return found


def data_url(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def _speed_or_confirmation(result: Measurement) -> Headline:
    if result.measurable and result.confirmation:
        return wording.confirmation_headline(result.confirmation)
    return wording.latency_headline(result.latency)


def _counted(accuracy: Accuracy) -> Headline:
    headline = wording.accuracy_headline(accuracy)
    return headline._replace(label=f"{headline.label}, {accuracy.samples} samples")


def _estimate(result: Measurement) -> Accuracy:
    deadline = time.monotonic() + _PATIENCE
    for estimate in result.accuracy_stages():
        if time.monotonic() > deadline and estimate.samples >= LEAST_SAMPLES:
            break
    return estimate


def _strip(result: Measurement) -> str | None:
    """Return a picture with a bar for each kernel's time, or None if none was timed."""
    try:
        timed = result.kernels[result.kernels["ms"] > 0]
    except WorkbenchError:  # which the verdict tells of
        return None
    bars = zip(timed["integer"], timed["ms"] / timed["ms"].max(), strict=True)
    return data_url(_render("strip.svg", bars=list(bars))) if len(timed) else None


def _render(name: str, **values: object) -> str:
    return TEMPLATES.get_template(f"widgets/templates/{name}").render(values)
