"""One HTML file about a result, which loads nothing and needs no Python to read."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from workbench import plots
from workbench.compared import Compared
from workbench.errors import WorkbenchError
from workbench.exhibits import Sample, Sounds, exhibited
from workbench.exhibits.sounds import RATE
from workbench.files import StrPath, replacing
from workbench.measure.measurement import WORST_SAMPLES
from workbench.plots.outputs import drawn
from workbench.report import provenance
from workbench.result import Result
from workbench.widgets import scripts
from workbench.widgets.cards import TEMPLATES, data_url, headlines, verdict_on
from workbench.widgets.state import passes_of
from workbench.widgets.topics import deflated
from workbench.widgets.topics.budget import summary
from workbench.widgets.topics.diff import drawing, listing, overall_diff, step_diff
from workbench.widgets.topics.findings import describe
from workbench.widgets.topics.outputs import sound_url
from workbench.widgets.topics.written import as_written
from workbench.widgets.wording import output_rows

#: The least share of the error that gets a row.
_LISTED = 0.001


def write(result: Result | Compared, path: StrPath, samples: int = 0) -> None:
    """Measure a result, and write the report, with so many of the samples that changed most."""
    if not isinstance(samples, int) or not 0 <= samples <= WORST_SAMPLES:
        raise WorkbenchError(f"Expected 0 to {WORST_SAMPLES} samples to show, not {samples!r}.")
    with replacing(path) as draft:  # first, so that a path that cannot be written fails at once
        draft.write_text(_page(result, samples), encoding="utf-8")


def _page(result: Result | Compared, samples: int) -> str:
    figures: dict[str, Callable[[Any], Figure]] = {}
    values: dict[str, Any] = {"outputs": [], "findings": None, "floats": []}
    worst = result.worst_samples["sample"][:samples] if samples else ()
    values["samples"] = [_sample(exhibited(result, number)) for number in worst]
    warnings, recipe = list(result.notes), None
    if isinstance(result, Result):
        figures["Scales"], recipe = plots.scales, result.recipe
        values |= _of_passes(result)
    if result.measurable:
        figures |= {"Error along the network": plots.layers, "Kernels": plots.kernels}
        values["findings"] = [describe(row, recipe) for row in result.diagnose().to_dict("records")]
        values["floats"] = _float_kernels(result.kernels)
        with suppress(WorkbenchError):  # which the verdict tells of
            values["outputs"] = output_rows(result.accuracy)
            warnings += result.accuracy.notes
    return TEMPLATES.get_template(f"report/{'result' if recipe else 'page'}.html").render(
        name=result.name,
        result=result,
        verdict=verdict_on(result, lambda result: result.accuracy),
        headlines=headlines(result, lambda result: result.accuracy),
        warnings=warnings,
        subject=provenance.subject(result),
        pictures={title: _picture(draw(result)) for title, draw in figures.items()},
        conditions=provenance.conditions(result),
        styles=scripts.styles(),
        **values,
    )


def _sample(sample: Sample) -> dict[str, Any]:
    contents = (each.content for each in (*sample.inputs, *sample.outputs))
    waves = (wave for each in contents if isinstance(each, Sounds) for wave in each.waves.items())
    return {
        "title": sample.title,
        "picture": _picture(drawn(sample)),
        "sounds": [(title, sound_url(wave)) for title, wave in waves],
        "rate": RATE,
    }


def _of_passes(result: Result) -> dict[str, Any]:
    return {
        "budget": _budget(result),
        "steps": {name: step.tally for name, step in result.steps.items()},
        "passes": passes_of(result.recipe),
        "script": scripts.script("report.js"),
        "recording": base64.b64encode(deflated(_recording(result))).decode(),
    }


def _budget(result: Result) -> dict[str, Any] | None:
    try:
        budget = result.error_budget
    except WorkbenchError:  # which the verdict tells of
        return None
    rows = budget[budget["share"] >= _LISTED].to_dict("records")
    picture = _picture(plots.error_budget(budget)) if rows else None
    return {"summary": summary(budget), "picture": picture, "rows": rows, "least": _LISTED}


def _recording(result: Result) -> dict[str, Any]:
    """Return what the Graph tab would ask a kernel, for every pass that had something to say."""
    steps = [step for step in result.steps.values() if step.record.changes]
    diffs = [overall_diff(result), *map(step_diff, steps)]
    return {
        "state": {"setting": 0, "passes": [{"name": s.name, "enabled": True} for s in steps]},
        "answers": {
            "graph": {diff.step: drawing(diff) for diff in diffs},
            "changes": {diff.step: listing(diff, result) for diff in diffs},
            "written": {diffs[0].step: as_written(diffs[0])},
        },
    }


def _picture(figure: Figure) -> str:
    figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return data_url(svg.getvalue())


def _float_kernels(kernels: pd.DataFrame) -> list[dict[Any, Any]]:
    return (
        kernels[~kernels["integer"].astype(bool)]
        .sort_values("ms", ascending=False)
        .to_dict("records")
    )
