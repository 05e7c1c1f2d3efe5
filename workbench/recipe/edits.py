"""Changes to a recipe that both `diagnose` and `tune` make."""

from collections.abc import Mapping

from workbench.recipe import Recipe


def keeping_float(recipe: Recipe, nodes: list[str]) -> Recipe:
    """Return a recipe that keeps these nodes float too."""
    if not recipe.is_enabled("keep_float"):
        return recipe.enable("keep_float", nodes=nodes, patterns=(), op_types=())
    return recipe.enable(
        "keep_float", nodes=dict.fromkeys([*recipe["keep_float"].nodes, *nodes]).keys()
    )


def with_formats(recipe: Recipe, nodes: Mapping[str, str]) -> Recipe:
    """Return a recipe that gives these nodes their formats. With "", one has none of its own."""
    if not recipe.is_enabled("formats"):
        recipe = recipe.enable("formats", default="auto", block=0, nodes={}, patterns={})
    named = {**dict(recipe["formats"].nodes), **nodes}
    return recipe.enable("formats", nodes={node: name for node, name in named.items() if name})


def all_in(recipe: Recipe, name: str) -> Recipe:
    """Return a recipe that gives every layer one format, in the same prepared graph."""
    return with_formats(recipe, {}).enable("formats", nodes={}, patterns={"*": name})


def reformatted(recipe: Recipe, nodes: Mapping[str, str]) -> Recipe:
    """Return a recipe that gives these nodes their formats, `float` by way of `keep_float`."""
    floats = [node for node, name in nodes.items() if name == "float"]
    others = {node: name for node, name in nodes.items() if name != "float"}
    recipe = with_formats(recipe, others) if others else recipe
    return keeping_float(recipe, floats) if floats else recipe


def prepared_only(recipe: Recipe) -> Recipe:
    """Return a recipe that adds no pair."""
    return recipe.disable(*(each.name for each in recipe.passes if each.stage != "prepare"))


def with_usual_passes(recipe: Recipe) -> Recipe:
    """Return a recipe that has every pass on which is on by default for its target."""
    usual = Recipe(recipe.target)
    for each in usual.passes:
        recipe = recipe.enable(each.name) if usual.is_enabled(each.name) else recipe
    return recipe
