"""Work that runs in float, and the conversions that it brings."""

from collections.abc import Iterator

from workbench.diagnose.experiment import Experiment
from workbench.diagnose.profile import Profile
from workbench.diagnose.remedies import Remedy, attempts
from workbench.diagnose.suspect import HIGH, Suspect, counted, tallied
from workbench.graph.operators import WEIGHTED
from workbench.recipe import Recipe
from workbench.recipe.edits import keeping_none_float

#: What no recipe mends is reported only if it takes this share of the time.
_NOTABLE = 0.15
#: The passes that remove float nodes, or give them pairs.
_FOR_INTEGERS = (
    *("fold_constants", "remove_identity", "fold_batchnorm", "fuse_activations"),
    *("compute_qdq", "residual_qdq", "pool_qdq", "subgraph_qdq"),
)


def float_fallback(experiment: Experiment) -> Iterator[Suspect]:
    """Nodes that the target has integer kernels for, and that ran in float."""
    if not experiment.timed:
        return
    graph, profile, floats = experiment.graph, experiment.profile, experiment.profile.floats
    if not (able := set(profile.fallbacks)):
        return
    paired = able & experiment.plan.forms.keys()
    remedy = Remedy(_integer_throughout, "Give these nodes the pairs that their kernels need.")
    mended = {
        name for fixed in _profiles(experiment, remedy) for name in _mended(experiment, able, fixed)
    }
    rows = floats[floats.node.isin(mended or paired)].sort_values("ms", ascending=False)
    nodes = list(dict.fromkeys(rows.node))
    share = (profile.ms(nodes) + profile.converting_ms(nodes)) / profile.total_ms
    if not mended and share < _NOTABLE:
        return
    reason = rows.reason.iloc[0]
    if experiment.pinned and nodes[0] not in paired:
        reason = "the file lacks a pair that its kernel needs"
    unfused_layer = any(graph.by_name[name].op in WEIGHTED for name in paired.intersection(nodes))
    yield Suspect(
        "float_fallback",
        "speed",
        nodes,
        f"{_by_type(experiment, nodes)} ran in float, taking {_time(profile, profile.ms(nodes))}. "
        f"For the slowest, {nodes[0]}, {reason}.",
        [remedy] if mended else [],
        advice="The runtime has no integer kernel for these. Keep them float, or change the model.",
        least_weight=2 * HIGH * share * unfused_layer,
        share=share,
    )


def requantizing(experiment: Experiment) -> Iterator[Suspect]:
    """Codes that become floats, or other codes, in the middle of the model."""
    if not experiment.timed:
        return
    profile = experiment.profile
    if not (able := {*profile.islands, *profile.rescaling}):
        return
    remedy = Remedy(_fewest_conversions, "Convert less: stay on one scale between layers.")
    mended = {
        name
        for fixed in _profiles(experiment, remedy)
        for name in able.difference(fixed.islands, fixed.rescaling)
    }
    # A Concat that no recipe mends keeps its scales apart for the sake of accuracy.
    islands = [name for name in profile.islands if name in mended or not mended]
    concats = [name for name in profile.rescaling if name in mended]
    ms = profile.converting_ms(islands) + profile.ms(concats)
    if not mended and ms <= _NOTABLE * profile.total_ms:
        return
    evidence = []
    if islands:
        evidence.append(f"Codes turn into floats and back around {_by_type(experiment, islands)}.")
    if islands and len(profile.conversions):  # a runtime may convert inside other kernels
        evidence.append(
            f"The model's {len(profile.conversions)} conversions take "
            f"{_time(profile, profile.conversions.ms.sum())}."
        )
    if concats:
        evidence.append(
            f"Inputs are rescaled, not copied, in {counted(len(concats), 'Concat')}, taking "
            f"{_time(profile, profile.ms(concats))}."
        )
    yield Suspect(
        "requantizing",
        "speed",
        islands + concats,
        " ".join(evidence),
        [remedy] if mended else [],
        advice="Use operators that have integer kernels here, or keep their neighbours float too.",
        share=(ms + profile.ms(islands)) / profile.total_ms,
    )


def _mended(experiment: Experiment, nodes: set[str], fixed: Profile) -> set[str]:
    """Return those of these nodes that a fix runs in integers, or relieves of useless pairs."""
    if not experiment.imported:
        return nodes & fixed.integer
    # A file's nodes may have other names than its original's.
    left = {fixed.result.plan.graph.by_name[name].op for name in fixed.fallbacks}
    return {n for n in nodes if n in fixed.integer or experiment.graph.by_name[n].op not in left}


def _profiles(experiment: Experiment, remedy: Remedy) -> list[Profile]:
    return [Profile(fixed) for _, fixed in attempts(experiment, [remedy])]


def _integer_throughout(recipe: Recipe) -> Recipe:
    for name in _FOR_INTEGERS:
        recipe = recipe.enable(name)
    recipe = keeping_none_float(recipe)
    if recipe.is_enabled("activation_ranges"):
        recipe = recipe.enable("activation_ranges", bits=8, wide=())
    return recipe.enable("elementwise_qdq", gates=True)


def _fewest_conversions(recipe: Recipe) -> Recipe:
    ratio = max(each["concat_scales"].max_ratio for each in (recipe, Recipe()))
    recipe = _integer_throughout(recipe).disable("every_op_qdq")
    return recipe.enable("concat_scales", max_ratio=ratio)


def _by_type(experiment: Experiment, nodes: list[str]) -> str:
    ops = [experiment.graph.by_name[name].op for name in nodes]
    kinds = tallied(ops)
    return f"{counted(len(nodes), 'node')} ({kinds})" if len(set(ops)) > 1 else kinds


def _time(profile: Profile, ms: float) -> str:
    return f"{ms:.3g} of {profile.total_ms:.3g} ms"
