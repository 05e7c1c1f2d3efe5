"""What every panel knows without asking: the recipe, its history, and what can be done next."""

import re
from pathlib import Path
from typing import Any

from workbench.passes.options import Option
from workbench.recipe import Recipe
from workbench.targets import targets
from workbench.widgets.controller import Session
from workbench.widgets.history import RecipeSession
from workbench.widgets.wording import recipe_change

_CONTROLS = {
    bool: "switch",
    int: "number",
    float: "number",
    str: "text",
    list: "names",
    dict: "table",
}


def state_of(session: Session) -> dict[str, Any]:
    stem = re.sub(r"[^\w.-]+", "_", session.name)
    files = {"report": f"{stem}.report.html"}
    state = {"title": session.name, "setting": session.subject.number, "folder": str(Path.cwd())}
    if isinstance(session, RecipeSession):
        files = {"model": f"{stem}.int8.onnx", "recipe": f"{stem}.recipe.toml", **files}
        return state | {"files": files} | _of_recipe(session, files["model"])
    target = session.subject.result.target
    return state | {"files": files, "target": target.name, "targets": [(target.name, target.title)]}


def _of_recipe(session: RecipeSession, model_file: str) -> dict[str, Any]:
    recipe, previous = session.recipe, session.previous
    return {
        "target": recipe.target,
        "targets": [(name, target.title) for name, target in targets().items()],
        "passes": passes_of(recipe),
        "previous": previous and session.setting(previous),
        "change": previous and recipe_change(previous, recipe),
        "error": session.error,
        "stuck": session.error is not None and not session.has_run,
        "undo": session.can_undo,
        "redo": session.can_redo,
        "pins": session.pins,
        "measured": session.trials,
        "tuning": session.tuning is not None,
        "python": "\n".join(
            [
                "import workbench as wb\n",
                f"recipe = {recipe.to_python()}",
                f"bench.run(recipe).save({model_file!r})  # bench: this Workbench",
            ]
        ),
    }


def passes_of(recipe: Recipe) -> list[dict[str, Any]]:
    return [
        {
            "name": each.name,
            "stage": each.stage,
            "summary": each.summary,
            "enabled": recipe.is_enabled(each.name),
            "options": [_control(option) for option in each.options()],
        }
        for each in recipe.passes
    ]


def _control(option: Option) -> dict[str, Any]:
    chosen = option.choices and option.type is not dict
    return {
        "name": option.name,
        "kind": "choice" if chosen else _CONTROLS[option.type],
        "value": option.value,
        "choices": option.choices,
        "help": option.help,
        "edited": option.value != option.default,
    }
