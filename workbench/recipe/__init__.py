"""Which passes run, with what options, for which target."""

from __future__ import annotations

import copy
import dataclasses
import math
import tomllib
from collections.abc import Callable, Iterable
from typing import Any

from workbench import targets
from workbench.errors import WorkbenchError, unknown
from workbench.files import StrPath, replacing
from workbench.passes import BUILT_IN
from workbench.passes.base import STAGES, BasePass, Pass
from workbench.passes.options import Option
from workbench.passes.place.protect_sensitive import Adviser, ProtectSensitive
from workbench.recipe.file import PASSES_OF_THIS_VERSION, RecipeFile


class Recipe:
    """An immutable choice of passes. Each method returns a new recipe, and the order is fixed."""

    def __init__(self, target: str = targets.DEFAULT) -> None:
        runtime = targets.find(target)
        self._target = target
        self._passes: tuple[BasePass, ...] = tuple(kind() for kind in BUILT_IN)
        usual = frozenset(each.name for each in self._passes if each.on_by_default)
        self._enabled = usual - runtime.disabled | runtime.enabled

    @property
    def target(self) -> str:
        return self._target

    @property
    def passes(self) -> tuple[BasePass, ...]:
        """Every pass with its options, on or off, in order."""
        return self._passes

    def __getitem__(self, name: str) -> Any:
        """Return a pass, whose attributes are its options."""
        for each in self._passes:
            if each.name == name:
                return each
        raise unknown("pass", name, (each.name for each in self._passes))

    def is_enabled(self, name: str) -> bool:
        return self[name].name in self._enabled

    def enabled(self, adviser: Adviser) -> list[BasePass]:
        """Return the passes that are on, ready to run."""
        passes = (each for each in self._passes if each.name in self._enabled)
        return [p.advised_by(adviser) if isinstance(p, ProtectSensitive) else p for p in passes]

    def enable(self, name: str, /, **options: Any) -> Recipe:
        """Switch a pass on, and set these of its options."""
        current = self[name]
        known = [option.name for option in current.options()]
        for key in options.keys() - known:
            raise unknown(f"option of {name}:", key, known)
        changed = current.with_options(**options)
        passes = (changed if each is current else each for each in self._passes)
        return self._with(passes, self._enabled | {name})

    def disable(self, *names: str) -> Recipe:
        """Switch passes off. They keep their options."""
        return self._with(self._passes, self._enabled - {self[name].name for name in names})

    def add(self, own: Pass) -> Recipe:
        """Add a pass of your own at the end of its stage, in place of one that has its name."""
        if not isinstance(own, Pass):
            raise WorkbenchError(f"Expected an instance of a subclass of Pass, not {own!r}.")
        if any(isinstance(value, dataclasses.Field) for value in vars(type(own)).values()):
            raise WorkbenchError(f"{own.name} has options, so it needs @dataclass(frozen=True).")
        for option in own.options():
            if option.default is dataclasses.MISSING:
                raise WorkbenchError(f"{own.name}'s {option.name} needs a default: use wb.option.")
        if own.stage not in STAGES[1:]:
            raise unknown(f"stage of {own.name}:", own.stage, STAGES[1:])
        if own.name in (kind.name for kind in BUILT_IN):
            raise WorkbenchError(f"{own.name} is the name of a built-in pass. Choose another.")
        passes = [*(each for each in self._passes if each.name != own.name), own]
        passes.sort(key=lambda each: STAGES.index(each.stage))
        return self._with(passes, self._enabled | {own.name})

    def with_target(self, target: str) -> Recipe:
        """Return another target's defaults, with the changes that this recipe made to its own."""
        before, after = Recipe(self._target)._enabled, Recipe(target)._enabled
        recipe = self._with(
            self._passes, after - (before - self._enabled) | (self._enabled - before)
        )
        recipe._target = target
        return recipe

    def save(self, path: StrPath) -> None:
        """Write a TOML file that states every option, so that later defaults do not change it."""
        with replacing(path) as draft:
            draft.write_text(self._stored(lambda *_: True).text(), encoding="utf-8")

    def to_toml(self) -> str:
        """Return that text for a model's metadata, without your own passes' texts: say, a path."""
        return self._stored(lambda each, o: type(each) in BUILT_IN or not _is_text(o)).text()

    def _stored(self, keeps: Callable[[BasePass, Option], bool]) -> RecipeFile:
        passes = {
            p.name: (p.name in self._enabled, {o.name: o.value for o in p.options() if keeps(p, o)})
            for p in self._passes
        }
        return RecipeFile(self._target, passes)

    @staticmethod
    def load(path: StrPath, passes: Iterable[type[Pass]] = ()) -> Recipe:
        """Read a recipe: a TOML file, or that which an .onnx file was made with.

        It never imports code: give the classes of your own passes in `passes`.
        """
        own = list(passes)
        for kind in own:
            if not isinstance(kind, type) or not issubclass(kind, Pass):
                raise WorkbenchError(f"Expected subclasses of Pass in passes=, not {kind!r}.")
        try:
            return _from_file(RecipeFile.read(path), {kind.name: kind for kind in own})
        except OSError as error:
            raise WorkbenchError(f"Cannot read the recipe {path}: {error.strerror}.") from error
        except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise WorkbenchError(f"{path} is not a TOML file in UTF-8: {error}.") from error
        except WorkbenchError as error:
            raise WorkbenchError(f"In the recipe {path}: {error}") from None

    def to_python(self) -> str:
        """Return an expression that gives this recipe, where the package is imported as `wb`."""
        default = Recipe(self._target)
        calls = [
            "wb.Recipe()" if self._target == targets.DEFAULT else f"wb.Recipe({self._target!r})"
        ]
        for each in self._passes:
            options = [f"{name}={_literal(value)}" for name, value in _stated(each).items()]
            on, usually = each.name in self._enabled, each.name in default._enabled
            if type(each) not in BUILT_IN:
                calls.append(f"add({type(each).__name__}({', '.join(options)}))")
                usually = True
            elif options or (on and not usually):
                calls.append(f"enable({', '.join([repr(each.name), *options])})")
            if not on and (usually or options):
                calls.append(f"disable({each.name!r})")
        return ".".join(calls)

    def _with(self, passes: Iterable[BasePass], enabled: frozenset[str]) -> Recipe:
        recipe = copy.copy(self)
        recipe._passes, recipe._enabled = tuple(passes), enabled
        return recipe

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self._target, self._passes, self._enabled))

    def __repr__(self) -> str:
        return self.to_python()

    def _repr_html_(self) -> str:
        from workbench.report import recipe_html

        return recipe_html(self)


def _is_text(option: Option) -> bool:
    return option.type in (list, dict) or (option.type is str and not option.choices)


def _stated(given: BasePass) -> dict[str, Any]:
    """Return the options that are not the defaults, and those that they would otherwise imply."""
    changed = {o.name: o.value for o in given.options() if o.value != o.default}
    implied = type(given)().with_options(**changed).options()
    pairs = zip(given.options(), implied, strict=True)
    return {o.name: o.value for o, other in pairs if o.name in changed or o.value != other.value}


def _literal(value: object) -> str:
    infinite = isinstance(value, float) and not math.isfinite(value)
    return f"float('{value}')" if infinite else repr(value)


def _from_file(stored: RecipeFile, own: dict[str, type[Pass]]) -> Recipe:
    recipe = Recipe(targets.DEFAULT if stored.target is None else stored.target)
    built_in = [each.name for each in recipe.passes]
    recipe = recipe.disable(*(name for name in built_in if name not in PASSES_OF_THIS_VERSION))
    for name, (enabled, options) in stored.passes.items():
        if name not in (known := [*built_in, *own]):
            error = unknown("pass", name, known)
            raise WorkbenchError(f"{error} If it is your own, give its class in passes=.")
        recipe = recipe.add(own[name]()) if name in own else recipe
        keys = ["enabled", *(option.name for option in recipe[name].options())]
        for key in options.keys() - keys:
            raise unknown(f"key of [passes.{name}]:", key, keys)
        recipe = recipe.enable(name, **options)
        recipe = recipe if enabled else recipe.disable(name)
    return recipe
