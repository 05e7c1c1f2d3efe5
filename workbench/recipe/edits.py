"""Changes to a recipe that both `diagnose` and `tune` make."""

from workbench.recipe import Recipe


def keeping_float(recipe: Recipe, nodes: list[str]) -> Recipe:
    """Return a recipe that keeps these nodes float too."""
    if not recipe.is_enabled("keep_float"):
        return recipe.enable("keep_float", nodes=nodes, patterns=(), op_types=())
    return recipe.enable(
        "keep_float", nodes=dict.fromkeys([*recipe["keep_float"].nodes, *nodes]).keys()
    )


def prepared_only(recipe: Recipe) -> Recipe:
    """Return a recipe that adds no pair."""
    return recipe.disable(*(each.name for each in recipe.passes if each.stage != "prepare"))


def with_usual_passes(recipe: Recipe) -> Recipe:
    """Return a recipe that has every pass on which is on by default for its target."""
    usual = Recipe(recipe.target)
    for each in usual.passes:
        recipe = recipe.enable(each.name) if usual.is_enabled(each.name) else recipe
    return recipe
