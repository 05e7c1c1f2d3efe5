"""What the runtime says of a setting: the header's figures, and the Layers tab's tables."""

from collections.abc import Iterator

from workbench.measure.verdict import SPEEDS
from workbench.widgets import wording
from workbench.widgets.controller import Measured
from workbench.widgets.history import Subject
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.worker import Urgency


@topic(Urgency.ESTIMATE)
def accuracy(subject: Measured) -> Iterator[Json]:
    """The last stage brings the verdict, and what each output is taken for."""
    result = subject.result
    for estimate in result.accuracy_stages():
        answer = wording.accuracy_headline(estimate)._asdict() | {"seen": estimate.samples}
        if estimate.samples == sum(result.baseline.samples.sizes):
            verdict = result.judge(estimate)
            answer["verdict"] = {
                "status": verdict.status,
                "reasons": [*verdict.reasons, *estimate.notes],
                "outputs": wording.output_rows(estimate),
            }
        yield answer


@topic(Urgency.TIME)
def latency(subject: Measured) -> Iterator[Json]:
    for estimate in subject.result.latency_stages():
        seen = estimate and f"{estimate.rounds} rounds"
        speed = estimate and SPEEDS[estimate.speed]
        yield wording.latency_headline(estimate)._asdict() | {"seen": seen, "speed": speed}


@topic(Urgency.ESTIMATE)
def size(subject: Measured) -> Json:
    return wording.size_headline(subject.result)._asdict()


@topic(Urgency.EXPLAIN)
def coverage(subject: Measured) -> Json:
    return wording.coverage_headline(subject.result.kernels)._asdict()


@topic(Urgency.COMPARE)
def last_change(subject: Subject, against: int) -> str:
    return str(subject.result.compare(subject.other(against).result))


@topic(Urgency.DRAW)
def warnings(subject: Measured) -> list[str]:
    found = list(subject.result.notes)
    if subject.result.on_calibration_data:
        found.append(
            "There is no evaluation data, so accuracy is measured on the calibration data."
        )
    return found


@topic(Urgency.EXPLAIN)
def kernels(subject: Measured) -> Json:
    table = subject.result.kernels
    return {"rows": table.assign(node=table["serves"]).to_dict("records")}


@topic(Urgency.EXPLAIN)
def node_kernels(subject: Measured) -> Json:
    return {"rows": wording.by_node(subject.result.kernels).to_dict("records")}


@topic(Urgency.EXPLAIN)
def layers(subject: Measured) -> Json:
    return {"rows": subject.result.layers.to_dict("records")}
