"""A subgraph that no calibration sample reaches."""

from collections.abc import Iterator

from workbench.diagnose.experiment import Experiment
from workbench.diagnose.suspect import LOW, MEDIUM, Suspect, counted


def branch_not_taken(experiment: Experiment) -> Iterator[Suspect]:
    graph, calibration = experiment.graph, experiment.calibration
    if not calibration.available:
        return
    missed = [path for path in graph.scopes if path and calibration.entered(path) is False]
    for path in (path for path in missed if graph.scopes[path].parent not in missed):
        inside = [node.name for node in graph.nodes if path in graph.lineage(node.scope)]
        if any(experiment.plan.is_integer(graph.by_name[name]) for name in inside):
            continue  # the file came with it quantized
        taken = experiment.evaluation.entered(path)
        yield Suspect(
            "branch_not_taken",
            "data",
            [graph.scopes[path].owner, *inside],
            f"No calibration sample takes {path}, which leaves {counted(len(inside), 'node')} "
            f"float. {'Some' if taken else 'None'} of the evaluation samples tried take it.",
            advice="Add calibration samples that take this branch.",
            least_weight=MEDIUM if taken else LOW,
        )
