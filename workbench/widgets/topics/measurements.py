"""What the runtime says of a setting: the header's figures, and the Layers tab's tables."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from workbench.measure.accuracy import Accuracy
from workbench.measure.verdict import SPEEDS, Verdict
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
            answer["verdict"] = _verdict(result.judge(estimate), estimate)
        yield answer


@topic(Urgency.REFINE)
def confirmation(subject: Measured) -> Json:
    """It takes the place of the latency, and has the last word on the verdict."""
    result = subject.result
    if (found := result.confirmation) is None:
        return wording.latency_headline(None)._asdict()
    verdict = _verdict(result.judge(result.accuracy, confirmation=found), result.accuracy)
    return wording.confirmation_headline(found)._asdict() | {"verdict": verdict}


def _verdict(verdict: Verdict, accuracy: Accuracy) -> Json:
    reasons = [*verdict.reasons, *accuracy.notes]
    return {"status": verdict.status, "reasons": reasons, "outputs": wording.output_rows(accuracy)}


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
    return wording.coverage_headline(subject.result)._asdict()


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
    return {"rows": _placed(subject, table.assign(node=table["serves"]))}


@topic(Urgency.EXPLAIN)
def node_kernels(subject: Measured) -> Json:
    return {"rows": _placed(subject, wording.by_node(subject.result.kernels))}


def _placed(subject: Measured, table: pd.DataFrame) -> list[Any]:
    """Only a target with an NPU has pieces, or anything that is left to the CPU."""
    on_npu = subject.result.target.emulated
    return (table if on_npu else table.drop(columns="piece")).to_dict("records")


@topic(Urgency.EXPLAIN)
def layers(subject: Measured) -> Json:
    return {"rows": subject.result.layers.to_dict("records")}
