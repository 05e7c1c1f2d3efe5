"""What the page can ask to have done."""

from operator import attrgetter
from typing import Any

from workbench.errors import WorkbenchError
from workbench.progress import Cancelled
from workbench.recipe import Recipe
from workbench.recipe.edits import with_formats
from workbench.result import Result
from workbench.widgets.controller import Controller, Listener, explain
from workbench.widgets.history import RecipeController
from workbench.widgets.worker import WORKER, Urgency

_STOPPED = "Tuning was stopped before it had a result, so the setting stays."
_WRITERS = {"model": "save", "recipe": "recipe.save", "report": "report"}


class Commands:
    """Each public method is a command. Those that take time report back with a notice."""

    def __init__(self, controller: Controller, listener: Listener) -> None:
        self._controller, self._listener = controller, listener

    def save(self, kind: str, path: str, replace: bool) -> None:
        subject = self._controller.subject

        def write() -> None:
            try:
                result = subject.result
                owner = result.project if isinstance(result, Result) and kind == "model" else None
                file = (owner or result.baseline).writable(path)
                if file.exists() and not replace:
                    return self._notice(f"{path} exists already.", failed=True, exists=True)
                self._notice(f"Writing {path}…")
                attrgetter(_WRITERS[kind])(result)(file)
            except Exception as error:
                return self._notice(explain(error), failed=True)
            return self._notice(f"Saved {file.resolve()}", saved=True)

        self._controller.start(write, Urgency.COMPARE if kind == "report" else Urgency.DRAW)

    def _notice(self, text: str, **flags: bool) -> None:
        self._listener.post("notice", text=text, **flags)


class RecipeCommands(Commands):
    """The commands of a view that has a recipe to edit."""

    _controller: RecipeController

    def switch(self, name: str, on: bool) -> None:
        self._controller.edit(lambda recipe: recipe.enable(name) if on else recipe.disable(name))

    def set_option(self, name: str, option: str, value: Any) -> None:
        self._controller.edit(lambda recipe: recipe.enable(name, **{option: value}))

    def set_target(self, name: str) -> None:
        self._controller.edit(lambda recipe: recipe.with_target(name))

    def keep_float(self, node: str, keep: bool) -> None:
        def change(recipe: Recipe) -> Recipe:
            return recipe.enable("keep_float", nodes=_with(recipe["keep_float"].nodes, node, keep))

        self._controller.edit(change)

    def set_format(self, node: str, name: str) -> None:
        """Give a node a format of its own or, for "", leave it to the recipe's other options."""

        def change(recipe: Recipe) -> Recipe:
            if node in (kept := recipe["keep_float"].nodes) and recipe.is_enabled("keep_float"):
                recipe = recipe.enable("keep_float", nodes=_with(kept, node, False))
            return with_formats(recipe, {node: name})

        self._controller.edit(change)

    def set_range(self, tensor: str, method: str | None = None, bits: int | None = None) -> None:
        def change(recipe: Recipe) -> Recipe:
            ranges = recipe["activation_ranges"]
            if method:
                return recipe.enable(ranges.name, methods=dict(ranges.methods) | {tensor: method})
            if bits == 8 and ranges.bits == 16:
                raise WorkbenchError("Set bits to 8 in the options of activation_ranges first.")
            return recipe.enable(ranges.name, wide=_with(ranges.wide, tensor, bits == 16))

        self._controller.edit(change)

    def restore(self, setting: int) -> None:
        self._controller.edit(lambda _: self._controller.recipe_of(setting))

    def undo(self) -> None:
        self._controller.travel(-1)

    def redo(self) -> None:
        self._controller.travel(1)

    def pin(self, setting: int) -> None:
        self._controller.pin(setting)

    def tune(self, **budget: Any) -> None:
        controller = self._controller

        def search() -> None:
            try:
                best = controller.bench.tune(**budget)
            except Cancelled:
                self._notice(_STOPPED)
            except Exception as error:
                self._notice(explain(error), failed=True)
            else:
                if best.search and best.search.decided:
                    controller.edit(lambda _: best.recipe)
                    self._notice(f"Tuning ended on this setting. {best.conclusion}")
                elif best.search and best.search.ending == "too few samples":
                    self._notice(f"The setting stays. {best.conclusion}", failed=True)
                else:
                    self._notice(_STOPPED)
            finally:
                controller.tuning = None
                controller.publish()

        with controller.lock:
            controller.tuning = controller.tuning or controller.start(search, Urgency.SEARCH)
            controller.publish()

    def stop_tuning(self) -> None:
        with self._controller.lock:
            if job := self._controller.tuning:
                WORKER.interrupt(job)
                if job.finished:  # it had not begun
                    self._controller.tuning = None
            self._controller.publish()


def _with(names: tuple[str, ...], name: str, present: bool) -> list[str]:
    return [each for each in names if each != name] + [name] * present
