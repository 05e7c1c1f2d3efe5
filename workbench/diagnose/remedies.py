"""Changes to a recipe that may mend a cause, and the results that they give."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.diagnose.experiment import Case
from workbench.errors import WorkbenchError
from workbench.recipe import Recipe
from workbench.result import Result
from workbench.tuning.sensitivity import keeping_float


class Remedy(NamedTuple):
    """A change to a recipe, and what it does in words."""

    change: Callable[[Recipe], Recipe]
    advice: str
    #: It gives up integer kernels, so it is only for a damaged model that nothing else mends.
    last_resort: bool = False


def enabling(advice: str, name: str, /, **options: object) -> Remedy:
    """Switch a pass on with these options."""
    return Remedy(lambda recipe: recipe.enable(name, **options), advice)


def defaults(advice: str, *passes: str, **options: Iterable[str]) -> Remedy:
    """Switch passes on with their default options, or with the defaults of those named."""

    def change(recipe: Recipe) -> Recipe:
        for name in (*passes, *options):
            chosen = (o for o in recipe[name].options() if o.name in options.get(name, [o.name]))
            recipe = recipe.enable(name, **{option.name: option.default for option in chosen})
        return recipe

    return Remedy(change, advice)


def in_float(nodes: list[str], last_resort: bool = False) -> Remedy:
    """Add nodes to those that a recipe keeps float."""
    advice = f"Keep {nodes[0] if len(nodes) == 1 else f'{len(nodes)} nodes'} float."
    return Remedy(lambda recipe: keeping_float(recipe, nodes), advice, last_resort)


def afresh(recipe: Recipe) -> Recipe:
    """Return a recipe that drops a file's own quantizers, and has every usual pass on."""
    usual = Recipe(recipe.target)
    for each in usual.passes:
        if usual.is_enabled(each.name):
            recipe = recipe.enable(each.name)
    return recipe.enable("import_qdq", keep="none")


def attempts(case: Case, remedies: Sequence[Remedy]) -> Iterator[tuple[Remedy, Result]]:
    """Yield each remedy that changes the recipe and can be applied, with its result."""
    if not case.calibration.available:
        return
    if case.pinned:  # no pass may change the file's quantizers
        remedies = list(map(_from_scratch, remedies))
    elif case.imported:
        remedies = [*remedies, *map(_from_scratch, remedies[:1])]
    tried = {case.result.recipe}
    for remedy in remedies:
        recipe = remedy.change(case.result.recipe)
        if recipe in tried:
            continue
        tried.add(recipe)
        try:
            fixed = case.bench.run(recipe)
        except WorkbenchError:  # such as a node of the file that its original does not have
            continue
        yield remedy, fixed


def _from_scratch(remedy: Remedy) -> Remedy:
    return remedy._replace(
        change=lambda recipe: remedy.change(afresh(recipe)),
        advice=f"Drop the file's quantizers and start afresh. {remedy.advice}",
    )
