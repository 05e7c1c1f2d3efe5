"""A file whose quantized operators have no pairs to examine, such as dynamic or 4-bit ones."""

from collections.abc import Iterator
from dataclasses import replace

from workbench.diagnose.experiment import Experiment
from workbench.diagnose.parting import parting_layers
from workbench.diagnose.remedies import Remedy
from workbench.diagnose.suspect import LOW, Suspect
from workbench.graph.operators import is_quantized
from workbench.measure.parting import Parting

_FROM_SCRATCH = Remedy(lambda recipe: recipe, "The default recipe then chooses every step.")


def foreign_layers(experiment: Experiment) -> Iterator[Suspect]:
    names = [node.name for node in experiment.graph.nodes if is_quantized(node.op)]
    if not experiment.imported or not names:
        return
    baseline = experiment.project.baseline
    if experiment.project.reference is None:
        yield Suspect(
            "parting_layers",
            "data",
            names,
            "These nodes stay as the file has them, with no float model to hold them against.",
            advice="Pass the float original as reference=, or compare the two files.",
            least_weight=LOW,
        )
        return
    parting = Parting(baseline.graph, experiment.result.graph, experiment.samples)
    for suspect in parting_layers(parting, experiment.result, experiment.baseline.worst_sqnr):
        yield replace(suspect, remedies=[_FROM_SCRATCH])
