"""The recipe that a group of widgets shows: its history, and the work of applying it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

from workbench.bench import Workbench
from workbench.errors import WorkbenchError
from workbench.recipe import Recipe
from workbench.result import Result
from workbench.widgets.controller import Controller, Listener, explain
from workbench.widgets.worker import WORKER, Job, Urgency


@dataclass(frozen=True)
class Subject:
    """The recipe that a topic is asked about."""

    controller: "RecipeController"
    recipe: Recipe

    @property
    def number(self) -> int:
        return self.controller.setting(self.recipe)

    @property
    def bench(self) -> Workbench:
        return self.controller.bench

    @property
    def result(self) -> Result:
        return self.bench.run(self.recipe)

    def other(self, setting: int) -> "Subject":
        return Subject(self.controller, self.controller.recipe_of(setting))


class Conclusion(NamedTuple):
    """How the last tuning ended, and the recipe that it chose, if any."""

    text: str
    recipe: Recipe | None = None
    failed: bool = False


class RecipeController(Controller):
    """A bench and a current recipe. The page knows each recipe by a number, its *setting*.

    A new recipe is current at once and `ready` when it has run. If it fails, the last one that
    ran takes its place again, and `error` says why.
    """

    _shared: ClassVar[WeakValueDictionary[int, "RecipeController"]] = WeakValueDictionary()

    def __init__(self, bench: Workbench, recipe: Recipe | None = None) -> None:
        super().__init__(bench.name)
        self.bench = bench
        self.pins: list[int] = []
        self.previous: Recipe | None = None
        self.tuning: Job | None = None
        self.conclusion: Conclusion | None = None
        #: How many recipes the bench has measured.
        self.trials = 0
        self._edits_bench = recipe is None
        self._history, self._position = [recipe or bench.recipe], 0
        self._good: tuple[list[Recipe], int, Recipe | None] | None = None
        self._settings: dict[Recipe, int] = {}
        self._run: Job | None = None

    @classmethod
    def of(cls, bench: Workbench) -> "RecipeController":
        """Return the controller that all the widgets which follow `bench.recipe` share."""
        return cls._shared.setdefault(id(bench), cls(bench))

    @property
    def recipe(self) -> Recipe:
        return self._history[self._position]

    @property
    def subject(self) -> Subject:
        return Subject(self, self.recipe)

    @property
    def applied(self) -> Recipe | None:
        """The last recipe that ran."""
        return self._good[0][self._good[1]] if self._good else None

    @property
    def ready(self) -> bool:
        return self.applied == self.recipe

    @property
    def has_run(self) -> bool:
        return self._good is not None

    @property
    def can_undo(self) -> bool:
        return self._position > 0

    @property
    def can_redo(self) -> bool:
        return self._position < len(self._history) - 1

    def setting(self, recipe: Recipe) -> int:
        with self.lock:
            return self._settings.setdefault(recipe, len(self._settings))

    def recipe_of(self, setting: int) -> Recipe:
        with self.lock:
            return list(self._settings)[setting]

    def edit(self, change: Callable[[Recipe], Recipe]) -> None:
        """Make `change(recipe)` current, or show why it cannot be."""
        with self.lock:
            try:
                recipe = change(self.recipe)
            except WorkbenchError as error:
                self.error = str(error)
            else:
                self.error = None
                if recipe != self.recipe:
                    self._go([*self._history[: self._position + 1], recipe], self._position + 1)
            self.publish()

    def travel(self, steps: int) -> None:
        """Undo, or with a positive number, redo."""
        with self.lock:
            if 0 <= self._position + steps < len(self._history):
                self.error = None
                self._go(self._history, self._position + steps)
            self.publish()

    def pin(self, setting: int) -> None:
        """Pin or unpin a setting. A third pin replaces the oldest."""
        with self.lock:
            others = [pin for pin in self.pins if pin != setting]
            self.pins = others if setting in self.pins else [*others[-1:], setting]
            self.publish()

    def follow_bench(self) -> None:
        """Take up a recipe that code has assigned to `bench.recipe`."""
        with self.lock:
            if self._edits_bench and self.bench.recipe != self.recipe:
                self.edit(lambda _: self.bench.recipe)

    def cell_ended(self) -> None:
        super().cell_ended()
        self.follow_bench()

    def join(self, listener: Listener) -> None:
        with self.lock:
            super().join(listener)
            self.follow_bench()
            if not self.ready and (self._run is None or self._run.cancelled or self._run.finished):
                self._apply()

    def leave(self, listener: Listener) -> None:
        with self.lock:
            super().leave(listener)
            if not self.listeners:
                for job in filter(None, (self._run, self.tuning)):
                    WORKER.cancel(job)
                self.tuning = None

    def _go(self, history: list[Recipe], position: int) -> None:
        self._restore(history, position, self.recipe)
        self._apply()

    def _restore(self, history: list[Recipe], position: int, previous: Recipe | None) -> None:
        self._history, self._position, self.previous = history, position, previous
        if self._edits_bench:
            self.bench.recipe = self.recipe

    def _apply(self) -> None:
        recipe = self.recipe

        def run() -> None:
            failure = None
            try:
                self.bench.run(recipe)
            except Exception as error:
                failure = explain(error)
            with self.lock:
                if recipe != self.recipe:
                    return
                if failure is None:
                    self._good = self._history, self._position, self.previous
                else:
                    self.error = failure
                    if self._good:
                        self._restore(*self._good)
                self.publish()

        if self._run:
            WORKER.cancel(self._run)
        self._run = self.start(run, Urgency.PLAN)

    def _show_progress(self, progress: dict[str, Any] | None) -> None:
        super()._show_progress(progress)
        if self.trials != len(self.bench.project.trials):
            self.trials = len(self.bench.project.trials)
            self.publish()
