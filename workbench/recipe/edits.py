"""Changes to a recipe that `diagnose`, `tune` and the view make."""

from collections.abc import Mapping
from typing import Any

from workbench.errors import WorkbenchError
from workbench.graph.graph import Graph
from workbench.recipe import Recipe


def idling(recipe: Recipe, name: str, **idle: Any) -> Recipe:
    """Return a recipe with a pass on. One that was off drops the options that it had kept.

    So one more exception does not bring back old ones. `idle` are options that change nothing.
    """
    if recipe.is_enabled(name):
        return recipe
    return recipe.enable(name, **{o.name: o.default for o in recipe[name].options()} | idle)


def keeping_float(recipe: Recipe, nodes: list[str]) -> Recipe:
    """Return a recipe that keeps these nodes float too."""
    recipe = idling(recipe, "keep_float")
    kept = recipe["keep_float"]
    return recipe.enable(
        "keep_float",
        nodes=dict.fromkeys([*kept.nodes, *nodes]).keys(),
        exceptions=[name for name in kept.exceptions if name not in nodes],
    )


def keeping_none_float(recipe: Recipe) -> Recipe:
    """Return a recipe with `keep_float` off, unless that names nothing."""
    names = any(option.value for option in recipe["keep_float"].options())
    return recipe.disable("keep_float") if names else recipe


def quantizing_again(recipe: Recipe, graph: Graph, node: str) -> Recipe:
    """Return a recipe whose `keep_float` spares a node of the prepared graph."""
    if not recipe.is_enabled("keep_float"):
        return recipe
    return recipe.enable("keep_float", **recipe["keep_float"].without(graph, node))


def with_range_method(recipe: Recipe, tensor: str, method: str) -> Recipe:
    """Return a recipe that gives a tensor a method. With "", it has none of its own."""
    recipe = idling(recipe, "activation_ranges", method="minmax")
    methods = dict(recipe["activation_ranges"].methods) | {tensor: method}
    return recipe.enable("activation_ranges", methods={t: m for t, m in methods.items() if m})


def with_bits(recipe: Recipe, tensor: str, bits: int) -> Recipe:
    """Return a recipe that gives a tensor 16 bits, or that no longer does."""
    recipe = idling(recipe, "activation_ranges", method="minmax")
    ranges = recipe["activation_ranges"]
    if bits == 8 and tensor not in ranges.wide:
        cause = "the options of activation_ranges" if ranges.bits == 16 else "its layers' format"
        raise WorkbenchError(f"{tensor} has 16 bits by {cause}. Change it there.")
    wide = [name for name in ranges.wide if name != tensor] + [tensor] * (bits == 16)
    return recipe.enable("activation_ranges", wide=wide)


def with_formats(recipe: Recipe, nodes: Mapping[str, str]) -> Recipe:
    """Return a recipe that gives these nodes their formats. With "", one has none of its own."""
    recipe = idling(recipe, "formats")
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
