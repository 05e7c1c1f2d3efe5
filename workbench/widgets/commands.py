"""What the page can ask to have done."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.compared import Compared
from workbench.progress import Cancelled
from workbench.recipe import Recipe, edits
from workbench.result import Result
from workbench.widgets.controller import Controller, Listener, Measured, explain
from workbench.widgets.history import Conclusion, RecipeController
from workbench.widgets.worker import WORKER, Urgency

_STOPPED = Conclusion("Tuning was stopped before it had a result, so the setting stays.")


class Commands:
    """Each public method is a command. Those that take time report back with a notice."""

    def __init__(self, controller: Controller, listener: Listener) -> None:
        self._controller, self._listener = controller, listener

    def save(self, kind: str, path: str, replace: bool, samples: int = 0) -> None:
        """A report measures, so it waits for tuning, and is of the setting that this ends on."""
        controller, asked = self._controller, self._controller.subject
        waits = kind == "report" and getattr(controller, "tuning", None) is not None

        def write() -> Iterator[Urgency]:
            try:
                result = asked.result
                owner = result.project if isinstance(result, Result) and kind == "model" else None
                file = (owner or result.baseline).writable(path)
                if file.exists() and not replace:
                    return self._notice(f"{path} exists already.", failed=True, exists=True)
                self._notice(
                    f"{path} is written when tuning ends." if waits else f"Writing {path}…"
                )
                if kind == "report":
                    yield Urgency.COMPARE
                subject = controller.subject if waits else asked
                _write(subject.result, kind, file, samples)
            except Exception as error:
                return self._notice(explain(error), failed=True)
            return self._saved(kind, path, file, subject)

        controller.start(write, Urgency.DRAW)

    def _saved(self, kind: str, path: str, file: Path, subject: Measured) -> None:
        controller = self._controller
        with controller.lock:
            controller.saved[kind] = path
            controller.publish()
            earlier = ", of the setting before your change" * (subject != controller.subject)
            self._notice(f"Saved {file.resolve()}{earlier}", saved=True)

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
        self._controller.edit(
            lambda recipe: (
                edits.keeping_float(recipe, [node]) if keep else self._freed(recipe, node)
            )
        )

    def set_format(self, node: str, name: str) -> None:
        """Give a node a format of its own or, for "", leave it to the recipe's other options."""
        self._controller.edit(
            lambda recipe: edits.with_formats(self._freed(recipe, node), {node: name})
        )

    def set_method(self, tensor: str, method: str) -> None:
        self._controller.edit(lambda recipe: edits.with_range_method(recipe, tensor, method))

    def set_bits(self, tensor: str, bits: int) -> None:
        self._controller.edit(lambda recipe: edits.with_bits(recipe, tensor, bits))

    def _freed(self, recipe: Recipe, node: str) -> Recipe:
        graph = self._controller.bench.run(self._controller.applied).plan.graph
        return edits.quantizing_again(recipe, graph, node)

    def restore(self, setting: int) -> None:
        self._controller.edit(lambda _: self._controller.recipe_of(setting))

    def undo(self) -> None:
        self._controller.travel(-1)

    def redo(self) -> None:
        self._controller.travel(1)

    def pin(self, setting: int) -> None:
        self._controller.pin(setting)

    def tune(self, **budget: Any) -> None:
        """Search from this setting, and go to the best unless the user has gone elsewhere."""
        controller, start = self._controller, self._controller.recipe

        def search() -> None:
            try:
                ended = _conclusion(controller.bench.tune(recipe=start, **budget))
            except Cancelled:
                ended = _STOPPED
            except Exception as error:
                ended = Conclusion(explain(error), failed=True)
            with controller.together():
                controller.tuning, controller.conclusion = None, ended
                if (best := ended.recipe) and controller.recipe == start:
                    controller.edit(lambda _: best)
            self._notice("Tuning has ended. Its conclusion is under Trade-off.")

        with controller.together():
            controller.conclusion = None
            controller.tuning = controller.tuning or controller.start(search, Urgency.SEARCH)

    def stop_tuning(self) -> None:
        with self._controller.lock:
            if job := self._controller.tuning:
                WORKER.interrupt(job)
                if job.finished:  # it had not begun
                    self._controller.tuning = None
            self._controller.publish()


def _conclusion(best: Result) -> Conclusion:
    if best.search and best.search.decided:
        return Conclusion(best.conclusion, best.recipe)
    if best.search and best.search.ending == "too few samples":
        return Conclusion(f"The setting stays. {best.conclusion}", failed=True)
    return _STOPPED


def _write(result: Result | Compared, kind: str, file: Path, samples: int) -> None:
    if kind == "report":
        return result.report(file, samples=samples)
    assert isinstance(result, Result)
    return (result if kind == "model" else result.recipe).save(file)
