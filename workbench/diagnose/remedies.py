"""Changes to a recipe that may mend a cause, and the results that they give."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.diagnose.experiment import Experiment
from workbench.errors import WorkbenchError
from workbench.quantization import Quantization
from workbench.recipe import Recipe
from workbench.recipe.edits import keeping_float, with_usual_passes


class Remedy(NamedTuple):
    """A change to a recipe, and what it does in words."""

    change: Callable[[Recipe], Recipe]
    advice: str
    #: It gives up integer kernels, so it is only for a damaged model that nothing else mends.
    last_resort: bool = False
    #: It only goes back to what the default recipe does.
    usual: bool = False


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

    return Remedy(change, advice, usual=True)


def in_float(nodes: list[str], last_resort: bool = False) -> Remedy:
    """Add nodes to those that a recipe keeps float."""
    advice = f"Keep {nodes[0] if len(nodes) == 1 else f'{len(nodes)} nodes'} float."
    return Remedy(lambda recipe: keeping_float(recipe, nodes), advice, last_resort)


def from_scratch(recipe: Recipe) -> Recipe:
    """Return a recipe that drops a file's own quantizers, and has every usual pass on."""
    return with_usual_passes(recipe).enable("import_qdq", keep="none")


def attempts(
    experiment: Experiment, remedies: Sequence[Remedy]
) -> Iterator[tuple[Remedy, Quantization]]:
    """Yield each remedy that changes the recipe and can be applied, with its result."""
    if not experiment.calibration.available:
        return
    if experiment.pinned:  # no pass may change the file's quantizers
        remedies = list(map(_after_dropping, remedies))
    elif experiment.imported:
        remedies = [*remedies, *map(_after_dropping, remedies[:1])]
    tried = {experiment.result.recipe}
    for remedy in remedies:
        recipe = remedy.change(experiment.result.recipe)
        if recipe in tried:
            continue
        tried.add(recipe)
        try:
            fixed = experiment.result.with_recipe(recipe)
        except WorkbenchError:  # such as a node of the file that its original does not have
            continue
        yield remedy, fixed


def _after_dropping(remedy: Remedy) -> Remedy:
    return remedy._replace(
        change=lambda recipe: remedy.change(from_scratch(recipe)),
        advice=f"Drop the file's quantizers and start from scratch. {remedy.advice}",
    )
