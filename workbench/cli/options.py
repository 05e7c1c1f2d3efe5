"""The options that several verbs share, in groups."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.errors import WorkbenchError, listed
from workbench.formats.names import FORMATS
from workbench.measure.gates import Gates
from workbench.recipe import Recipe
from workbench.targets import targets

Target = Annotated[str | None, typer.Option(metavar="NAME", help=f"{listed(targets(), 9)}.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def grouped(verb: Callable[..., None]) -> Callable[..., None]:
    """Let a verb take a dataclass, whose fields become options of their own."""
    parameters = inspect.signature(verb).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(verb)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{key: given.pop(key) for key in members[name]})
        verb(**given)

    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for each in (members[name].values() if name in groups else [parameter])
    ]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call


@dataclass(frozen=True)
class RecipeOptions:
    recipe: Annotated[Path | None, typer.Option(help="A recipe to start from.")] = None
    target: Target = None
    enable: Annotated[list[str] | None, typer.Option(metavar="PASS", help="Switch a pass on.")] = (
        None
    )
    disable: Annotated[
        list[str] | None, typer.Option(metavar="PASS", help="Switch a pass off.")
    ] = None
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"Every layer's: {listed(FORMATS, 9)}.")
    ] = None
    cache: Annotated[Path | None, typer.Option(help="A folder in which to keep statistics.")] = None

    def chosen(self) -> Recipe:
        recipe = Recipe.load(self.recipe) if self.recipe else Recipe()
        recipe = recipe.with_target(self.target) if self.target else recipe
        recipe = recipe.enable("formats", default=self.format) if self.format else recipe
        for name in self.enable or ():
            if name in (self.disable or ()):
                raise WorkbenchError(f"{name} is given to both --enable and --disable.")
            recipe = recipe.enable(name)
        return recipe.disable(*self.disable or ())


@dataclass(frozen=True)
class GateOptions(Gates):
    max_drop: Annotated[
        float | None, typer.Option(help="The most of the metric to lose: 0.01 is one point.")
    ] = None
    min_sqnr: Annotated[float | None, typer.Option(help="The least dB of the worst output.")] = None
    min_speedup: Annotated[float | None, typer.Option(help="The least speed against float.")] = None
