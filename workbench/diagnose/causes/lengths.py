"""Layers whose error changes the lengths that a model chooses, as a voice does for its sounds."""

from collections.abc import Iterator

from workbench.allocation.lengths import lengths_of
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.remedies import in_float
from workbench.diagnose.suspect import MEDIUM, Suspect, counted


def changed_lengths(experiment: Experiment) -> Iterator[Suspect]:
    """Any error flips some roundings, so no format short of float mends it."""
    graph, plan = experiment.graph, experiment.plan
    worst = max(experiment.baseline.by_output, key=lambda each: each.resized)
    if not worst.resized or not (lengths := lengths_of(graph)):
        return
    before = graph.with_outputs(node.output for node in lengths).pruned().nodes
    nodes = [node.name for node in before if plan.is_quantized(node)]
    if nodes:
        yield Suspect(
            "changed_lengths",
            "accuracy",
            [*(node.name for node in lengths), *nodes],
            f"{worst.output.name!r} has another length in {worst.resized:.0%} of samples. "
            f"{lengths[0].name} rounds a length from the result of "
            f"{counted(len(nodes), 'quantized node')}, and all that follows a changed one moves. "
            "That ruins the SQNR, but may do no harm.",
            [in_float(nodes)],
            advice="Judge by some samples under Outputs.",
            least_weight=MEDIUM,
            most_weight=MEDIUM,
            hides=True,
        )
