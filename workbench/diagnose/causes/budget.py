"""Where the error comes from, when no named cause accounts for it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from workbench.allocation.approach import Approach, Candidate
from workbench.allocation.level import level
from workbench.allocation.market import Formats
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.remedies import Remedy
from workbench.diagnose.suspect import HIGH, MEDIUM, Suspect, counted
from workbench.errors import listed
from workbench.measure.comparison import Comparison
from workbench.passes.place.protect_sensitive import ProtectSensitive
from workbench.recipe import Recipe
from workbench.recipe.edits import reformatted

CAUSE = "largest_errors"
#: The finding names the nodes that hold this share of the error, and gives the first few's shares.
_MOST, _SHOWN = 0.8, 4
#: The error is spread out if no node holds this share.
_SPREAD = 0.1


def largest_errors(experiment: Experiment, ruled_out: Sequence[str]) -> Iterator[Suspect]:
    surveyed = experiment.survey
    noise = pd.Series(surveyed.modelled().noise_by_node(surveyed.formats), dtype=float)
    shares = noise / (total := noise.sum() or 1)
    shares = shares[shares > 0].sort_values(ascending=False, kind="stable")
    if shares.empty:
        return
    nodes = shares.index[: int(np.searchsorted(shares.cumsum(), _MOST)) + 1].tolist()
    named = ", ".join(f"{node} {shares[node]:.0%}" for node in nodes[:_SHOWN])
    clipping = min(surveyed.clipping / total, 1)
    evidence = (
        f"The output has {experiment.baseline.worst_sqnr:.1f} dB. "
        f"{'The error is spread out. ' * bool(shares.iloc[0] < _SPREAD)}"
        f"{shares[nodes].sum():.0%} of the error comes from {counted(len(nodes), 'node')}, most "
        f"from {named}. Weights hold {surveyed.weights_share:.0%} of it, and clipping "
        f"{clipping:.0%}."
    )
    if ruled_out := [each for each in ruled_out if each != "clipping" or clipping < _SPREAD]:
        evidence += f" Ruled out: {listed(ruled_out, limit=len(ruled_out))}."
    yield Suspect(
        CAUSE,
        "accuracy",
        nodes,
        evidence,
        list(_remedies(experiment)),
        advice="Give these nodes a richer format, or keep them float.",
    )


def _remedies(experiment: Experiment) -> Iterator[Remedy]:
    """Yield the cheapest formats that gain much, and that reach the usual aim."""
    result = experiment.result
    if experiment.pinned:
        yield Remedy(lambda recipe: recipe, "The default recipe then protects such layers.")
    if experiment.pinned or not experiment.calibration.available:
        return
    plan, measured = result.plan, experiment.baseline
    layers = [node.name for node in plan.graph.nodes if plan.format_of(node) not in (None, "float")]
    surveyed = experiment.survey
    market = surveyed.modelled()

    def changed(formats: Formats, recipe: Recipe) -> Recipe:
        return reformatted(recipe, surveyed.changes(formats))

    def measure(formats: Formats) -> float:
        """A gain that rests on one sample is not yet enough."""
        after = experiment.accuracy(result.with_recipe(changed(formats, result.recipe)))
        unsure = Comparison(measured, after).sqnr_interval[0] <= 0
        return min(level(after), aim - MEDIUM) if unsure else level(after)

    start = Candidate(surveyed.formats, market.noise(surveyed.formats), level(measured))
    aim = max(start.level + HIGH, ProtectSensitive().min_sqnr)
    best = Approach(market, start, len(measured.by_output), measure).up_to(aim)
    count = sum(bool(plan.format_of(plan.graph.by_name[n])) for n in surveyed.changes(best.formats))
    yield Remedy(
        partial(changed, best.formats),
        f"Give {count} of {counted(len(layers), 'layer')} a richer format: those that remove the "
        "most error for their time.",
    )
