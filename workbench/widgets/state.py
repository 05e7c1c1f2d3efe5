"""What every panel knows without asking: the recipe, its history, and what can be done next."""

import re
from pathlib import Path
from typing import Any

from workbench.passes.options import Option
from workbench.recipe import Recipe
from workbench.targets import targets
from workbench.widgets.controller import Controller
from workbench.widgets.history import RecipeController
from workbench.widgets.wording import recipe_change

_CONTROLS = {
    bool: "switch",
    int: "number",
    float: "number",
    str: "text",
    list: "names",
    dict: "table",
}


def state_of(controller: Controller) -> dict[str, Any]:
    stem = re.sub(r"[^\w.-]+", "_", controller.name)
    files = {"report": f"{stem}.report.html"} | controller.saved
    state: dict[str, Any] = {
        "title": controller.name,
        "setting": controller.subject.number,
        "folder": str(Path.cwd()),
    }
    if isinstance(controller, RecipeController):
        model = f"{stem}.int8{controller.bench.project.model.suffix}"
        files = {"model": model, "recipe": f"{stem}.recipe.toml", **files}
        return state | {"files": files} | _of_recipe(controller, files["model"])
    target = controller.subject.result.target
    state |= {"target": target.name, "targets": [(target.name, target.title)]}
    return state | {"files": files, "emulated": target.emulated}


def _of_recipe(controller: RecipeController, model_file: str) -> dict[str, Any]:
    recipe, previous, ended = controller.recipe, controller.previous, controller.conclusion
    return {
        "target": recipe.target,
        "targets": [(name, target.title) for name, target in targets().items()],
        "emulated": targets()[recipe.target].emulated,
        "passes": passes_of(recipe),
        "previous": previous and controller.setting(previous),
        "change": previous and recipe_change(previous, recipe),
        "error": controller.error,
        "stuck": controller.error is not None and not controller.has_run,
        "undo": controller.can_undo,
        "redo": controller.can_redo,
        "pins": controller.pins,
        "measured": controller.trials,
        "tuning": controller.tuning is not None,
        "conclusion": ended
        and {
            "text": ended.text,
            "failed": ended.failed,
            "setting": ended.recipe and controller.setting(ended.recipe),
        },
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
