"""What `tune` falls back on: 8-bit weights alone, at float's speed."""

from bisect import bisect_left

from workbench.graph.weights import weights_of
from workbench.recipe import Recipe
from workbench.recipe.edits import keeping_float, with_formats, with_usual_passes
from workbench.tuning.judge import Judge, Trial
from workbench.tuning.survey import noise_of


def plain_w8(start: Recipe) -> Recipe:
    return with_usual_passes(with_formats(start, {})).enable("formats", default="w8", block=0)


def as_w8(recipe: Recipe, nodes: list[str]) -> Recipe:
    return with_formats(recipe, dict.fromkeys(nodes, "w8"))


def smallest_within_budget(judge: Judge, start: Recipe) -> Trial | None:
    """Return `w8` with better rounding if that is needed, and the fewest weights left float."""
    recipe = plain_w8(start)
    for each in (recipe, recipe := recipe.enable("adaptive_rounding")):
        if (trial := judge(each)).within_budget:
            return trial
    result = judge.run(recipe)
    plan, graph = result.plan, result.plan.graph
    sizes = {
        node: sum(graph.constants[weight.edge.tensor].size for weight in weights_of(graph, node))
        for node in graph.nodes
        if plan.format_of(node) not in (None, "float")
    }
    noise = noise_of(result, list(sizes), judge.search_data)
    order = [node.name for node in sorted(sizes, key=lambda n: -noise[n.name] / sizes[n])]

    def trial_of(count: int) -> Trial:
        return judge(keeping_float(recipe, order[:count]))

    count = bisect_left(range(len(order)), True, key=lambda n: trial_of(n).within_budget)
    return trial_of(count) if count < len(order) else None
