"""A file whose quantized operators have no pairs to examine, such as dynamic or 4-bit ones."""

from collections.abc import Iterator
from dataclasses import replace

from workbench.diagnose.experiment import Case
from workbench.diagnose.parting import parting_layers
from workbench.diagnose.remedies import Remedy
from workbench.diagnose.suspect import LOW, Suspect
from workbench.graph.operators import is_quantized
from workbench.measure.parting import Parting

_AFRESH = Remedy(lambda recipe: recipe, "The default recipe then chooses every step.")


def foreign_layers(case: Case) -> Iterator[Suspect]:
    names = [node.name for node in case.graph.nodes if is_quantized(node.op)]
    if not case.imported or not names:
        return
    baseline = case.setting.baseline
    if case.setting.reference is None:
        yield Suspect(
            "parting_layers",
            "data",
            names,
            "These nodes stay as the file has them, with no float model to hold them against.",
            advice="Pass the float original as reference=, or compare the two files.",
            least_weight=LOW,
        )
        return
    parting = Parting(baseline.graph, case.result.graph, case.samples)
    for suspect in parting_layers(parting, case.result, case.baseline.worst_sqnr):
        yield replace(suspect, remedies=[_AFRESH])
