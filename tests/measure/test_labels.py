"""Labels as people have them give the right top-1, or a refusal that names the cause."""

import numpy as np
import pytest

import workbench as wb
from tests.measure.pairs import compared, measured, normal
from tests.models import feeds, model, run

LOGITS = normal(40, 1, 5)
BEST = LOGITS.argmax(-1).ravel()
#: The float model gets the first 30 right.
LABELS = (BEST + (np.arange(40) >= 30)) % 5


def top_1(outputs, labels, **options):
    accuracy = measured(outputs, outputs, labels=labels, **options)
    assert accuracy.metric == options.get("metric", "top-1")
    return accuracy.reference


@pytest.mark.parametrize(
    "labels",
    [LABELS, LABELS[:, None], LABELS.astype(float), np.eye(5)[LABELS], LABELS + 1],
    ids=["numbers", "a column", "floats", "one-hot", "from one"],
)
def test_labels_in_any_numbering_give_one_top_1(labels):
    assert top_1(LOGITS, labels) == 0.75


def test_labels_from_one_are_known_without_the_last_class_and_are_told():
    kept = LABELS < 4
    comparison = compared(LOGITS[kept], LOGITS[kept], labels=LABELS[kept] + 1)
    assert comparison.accuracy.reference == np.mean((LABELS == BEST)[kept])
    assert "count the classes from 1" in comparison.warnings[0]


def test_minus_100_is_left_out():
    assert top_1(LOGITS, np.where(np.arange(40) < 20, -100, LABELS)) == 0.5


@pytest.mark.parametrize("no", [0, -1])
@pytest.mark.parametrize("form", ["one logit", "one probability", "two logits"])
def test_binary_labels(form, no):
    logit = LOGITS[..., :1]
    outputs = {
        "one logit": logit,
        "one probability": 1 / (1 + np.exp(-logit)),
        "two logits": np.concatenate([-logit, logit], -1),
    }[form]
    labels = np.where((logit.ravel() > 0) == (np.arange(40) < 30), 1, no)
    assert top_1(outputs, labels) == 0.75


def test_top_5():
    logits = normal(40, 1, 20)
    ranked = np.argsort(-logits[:, 0])
    assert top_1(logits, np.r_[ranked[:10, 4], ranked[10:, 5]], metric="top-5") == 0.25


def test_a_map_has_its_classes_along_the_channels():
    scores = normal(8, 1, 3, 4, 6)
    labels = scores[:, 0].argmax(1)
    labels[:, 0], labels[:, 1] = (labels[:, 0] + 1) % 3, 255
    assert top_1(scores, labels) == pytest.approx(2 / 3)


def test_time_may_come_before_the_batch():
    text = "(float[n,7,5] x) => (float[7,n,5] y) { y = Transpose <perm=[1,0,2]> (x) }"
    x = normal(12, 7, 5)
    labels = x.argmax(-1)
    labels[:3] = (labels[:3] + 1) % 5
    accuracy = wb.compare(model(text), model(text), np.split(x, 3), labels=labels).accuracy
    assert (accuracy.reference, accuracy.samples) == (0.75, 12)


def test_the_labels_are_for_the_logits_and_not_for_the_embedding_before_them():
    proto = model(
        """(float[n,8] x) => (float[n,16] embedding, float[n,5] logits) {
            embedding = MatMul (x, w)  logits = MatMul (embedding, v) }""",
        w=(8, 16),
        v=(16, 5),
    )
    data = feeds(proto, 40)
    labels = run(proto, data).reshape(40, 21)[:, 16:].argmax(1)
    accuracy = wb.compare(proto, proto, data, labels=labels).accuracy
    assert (accuracy.reference, list(accuracy.outputs.metric)) == (1, ["cosine", "top-1"])


def test_targets_of_a_regression_give_its_rmse():
    accuracy = measured(LOGITS, LOGITS + 1, labels=LOGITS[:, 0] - 0.5)
    assert accuracy.metric == "rmse"
    assert (accuracy.reference, accuracy.quantized, accuracy.drop) == pytest.approx((0.5, 1.5, 1))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS * 3, "12 is outside the classes: 'y' has 5 classes"),
        (LABELS - 2, "outside the classes"),
        (np.full(40, -100), "Every label is -100"),
        (["cat"] * 40, "Give the classes"),
        (LABELS + 0.5, "pass metric="),
        (np.ones((40, 2), int), "pass metric="),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        top_1(LOGITS, labels)
