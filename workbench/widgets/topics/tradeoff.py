"""Settings against one another: those tried, those pinned, and each pass switched in turn."""

from typing import Any

from workbench.measure.outputs.figures import DIVERGENCE, SQNR
from workbench.recipe import Recipe
from workbench.widgets import wording
from workbench.widgets.history import Subject
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.worker import Urgency


@topic(Urgency.DRAW)
def trials(subject: Subject, measured: int) -> Json:
    """List the settings tried. `measured` counts them, so that each new one is a new question."""
    table = subject.bench.trials().dropna(subset="speedup")
    measurements = subject.bench.project.trials
    if table.empty:
        return {"rows": []}
    first, _ = measurements[table["recipe"].iloc[0]]
    by_sqnr = first.against_float and first.figure is not DIVERGENCE
    name, unit = ("sqnr", 1) if by_sqnr else ("metric", 100 if first.figure.share else 1)

    def point(row: dict[Any, Any]) -> Json:
        return {
            "setting": subject.controller.setting(row["recipe"]),
            "x": [row["speedup_low"], row["speedup"], row["speedup_high"]],
            "y": [unit * row[column] for column in (f"{name}_low", name, f"{name}_high")],
            "pareto": row["sqnr_pareto" if by_sqnr else "pareto"],
            "name": _named(row["recipe"]),
            "title": "\n".join([_named(row["recipe"]), *map(str, measurements[row["recipe"]])]),
        }

    return {
        "rows": [point(row) for row in table.to_dict("records") if abs(row[name]) < 1e30],
        "metric": "SQNR, dB" if by_sqnr else first.metric,
        "reference": None if by_sqnr else unit * first.reference,
        "prepared": table["preparing_speedup"].median(),
        "budget": "points" if unit == 100 else name,
    }


@topic(Urgency.COMPARE)
def pinned(subject: Subject, pins: list[int]) -> Json:
    results = [subject.other(setting).result for setting in pins]
    columns = [
        [
            wording.accuracy_headline(result.accuracy),
            wording.latency_headline(result.latency),
            wording.size_headline(result),
        ]
        for result in results
    ]
    rows = [["Recipe", *(_named(result.recipe) for result in results)]]
    for cells in zip(*columns, strict=True):
        rows.append([cells[0].label, *(f"{cell.value}\n{cell.detail}" for cell in cells)])  # noqa: PERF401
    verdict = f"From A to B: {results[1].compare(results[0])}." if len(results) == 2 else None
    return {"rows": rows, "verdict": verdict}


@topic(Urgency.SEARCH)
def ablation(subject: Subject) -> Json:
    """Give each pass's worth: the model with it against the model without, whichever is current."""
    table, accuracy = subject.bench.ablate(subject.recipe), subject.result.accuracy
    columns = [
        (accuracy.figure.title, "metric", 1 if accuracy.higher_is_better else -1, accuracy.format),
        ("SQNR, dB", "sqnr", 1, lambda value, sign: f"{value:{sign}z.1f}"),
        ("time, ms", "latency", -1, lambda value, sign: f"{value:{sign}.2g}"),
    ][accuracy.figure is SQNR :]

    def line(row: dict[Any, Any]) -> Json:
        cells = []
        for _, name, better, written in columns:
            delta = -row[f"{name}_delta"] if row["enabled"] else row[f"{name}_delta"]
            clear = row[f"{name}_low"] > 0 or row[f"{name}_high"] < 0
            text = (
                wording.signs(written(delta, "+")) if abs(delta) > 0 else "0" if delta == 0 else "–"
            )
            cells.append({"gain": better * delta, "text": text, "clear": clear})
        title = f"Switching it {'off' if row['enabled'] else 'on'}: {row['verdict']}"
        return {"name": row["name"], "enabled": row["enabled"], "cells": cells, "title": title}

    idle = (table[["metric_delta", "sqnr_delta", "latency_delta"]] == 0).all(axis=1)
    return {
        "columns": [title for title, *_ in columns],
        "rows": [line(row) for row in table[~idle].to_dict("records")],
        "idle": table["name"][idle].tolist(),
    }


def _named(recipe: Recipe) -> str:
    return wording.recipe_change(Recipe(), recipe) or "the default recipe"
