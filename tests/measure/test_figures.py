"""Each kind's figures, against values that are worked out by hand or in NumPy."""

import numpy as np
import pytest

import workbench as wb
from tests.measure.pairs import compared, measured, noisy, normal
from tests.models import feeds, model, ops

LOGITS = normal(32, 1, 10)


def test_a_mask_is_judged_by_its_pixels_and_its_overlap():
    wanted, got = np.zeros((2, 8, 1, 1, 10, 10))
    wanted[..., :4, :], got[..., 1:5, :] = 0.9, 0.9
    accuracy = measured(wanted, got, "mask")
    assert (accuracy.metric, accuracy.quantized) == ("iou", pytest.approx(3 / 5))
    assert accuracy.agreement == pytest.approx(0.8)


def test_a_map_of_classes_has_their_mean_overlap():
    wanted, got = np.zeros((2, 8, 1, 4, 4), int)
    wanted[..., 2:, :], got[..., 3:, :] = 1, 1
    scores = (np.moveaxis(np.eye(2)[each], -1, 2) for each in (wanted, got))
    assert measured(*scores, "mask").quantized == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_an_embedding_has_a_cosine_and_no_agreement():
    accuracy = measured([[[1, 0]]] * 8, [[[3, 4]]] * 8, "embedding")
    assert (accuracy.metric, accuracy.agreement) == ("cosine", None)
    assert (accuracy.quantized, accuracy.drop) == pytest.approx((0.6, 0.4))


def test_a_cosine_leaves_out_the_padding():
    original, other = (
        model(
            """(float[1,3,8] x, int64[1,3] attention_mask) => (float[1,3,8] hidden) {
                hidden = Mul (x, signs) }""",
            signs=np.reshape([1.0, 1, last], (3, 1)),
        )
        for last in (1, -1)
    )
    data = [{"x": x, "attention_mask": [[1, 1, 0]]} for x in normal(8, 1, 3, 8)]
    assert wb.compare(original, other, data).accuracy.quantized == pytest.approx(1)


def test_a_positive_regression_has_its_sqnr_alone():
    wanted = 5 + np.abs(normal(16, 1, 1))
    accuracy = measured(wanted, wanted * 1.5)
    assert (accuracy.metric, accuracy.agreement) == ("sqnr", None)
    assert accuracy.quantized == pytest.approx(20 * np.log10(2))


def test_a_picture_has_its_psnr():
    wanted = np.random.default_rng(0).random((8, 1, 3, 8, 8)) * 255
    assert measured(wanted, wanted + 2.55, "picture").quantized == pytest.approx(40, abs=0.01)


def test_a_language_model_has_its_divergence_and_perplexity():
    def speaker(shares):
        text = "(int64[1,t] ids) => (float[1,t,2] y) { y = Gather (table, ids) }"
        return model(text, table=np.log([shares, shares]))

    data = [np.zeros((1, 5), int)] * 8
    accuracy = wb.compare(
        speaker([0.5, 0.5]), speaker([0.25, 0.75]), data, outputs={"y": "tokens"}
    ).accuracy
    assert accuracy.divergence == pytest.approx(0.5 * np.log(2) + 0.5 * np.log(2 / 3))
    assert accuracy.perplexity == pytest.approx((2, 4))


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_a_masked_logit_is_no_signal(mask):
    wanted, got = (np.insert(each, 3, mask, axis=2) for each in (LOGITS, noisy(LOGITS, 10)))
    assert measured(wanted, got).worst_sqnr == pytest.approx(10, abs=0.01)


def test_a_mask_that_is_lost_is_damage():
    wanted, got = (np.insert(LOGITS, 3, value, axis=2) for value in (-1e9, 0))
    assert compared(wanted, got).verdict.status == "damaged"


def test_one_huge_sample_hides_nothing():
    huge = 1e4 * LOGITS[:1]
    accuracy = measured(np.r_[LOGITS, huge], np.r_[noisy(LOGITS, 10), huge])
    assert accuracy.worst_sqnr == pytest.approx(10, abs=0.01)


def test_a_blank_output_is_not_the_worst_sample():
    wanted, got = LOGITS.copy(), noisy(LOGITS, 40)
    wanted[3], got[3], got[7] = 0, 1e-4, noisy(LOGITS[7], 15)
    assert compared(wanted, got).worst_samples.feed[0] == 7


def test_each_sample_of_a_batch_is_scored_alone():
    by_sample = measured([[[3, 4], [1, 0]]], [[[3, 5], [1, 2]]], "classes").by_sample
    assert by_sample.agreement.tolist() == [1, 0]
    assert by_sample.sqnr.tolist() == pytest.approx(10 * np.log10([25, 1 / 4]))


def boxes(count):
    corners = np.random.default_rng(0).random((count, 2)) * 500
    return np.c_[corners, corners + 40, np.linspace(0.9, 0.5, count)][None]


def test_rows_are_matched_before_they_are_compared():
    accuracy = measured([boxes(6)] * 8, [boxes(6)[:, ::-1]] * 8, "boxes")
    assert (accuracy.metric, accuracy.quantized, accuracy.worst_sqnr) == ("matched", 1, np.inf)


def test_a_missing_row_counts_against_the_share_that_match():
    accuracy = measured([boxes(6)] * 8, [boxes(6)[:, 2:]] * 8, "boxes")
    assert accuracy.quantized == pytest.approx(2 * 4 / (6 + 4))


def test_a_change_of_length_is_reported_and_is_no_noise():
    wanted = normal(8, 1, 20)
    accuracy = measured(wanted, [*wanted[:4], *wanted[4:, :, :18]])
    assert accuracy.worst_sqnr == np.inf
    assert accuracy.outputs.loc[0, ["resized", "length_change"]].tolist() == [0.5, 0.05]
    assert "another length in 50% of samples" in str(accuracy)


def melody(*lengths):
    notes = (np.sin(0.1 * 1.5**n * np.arange(length)) for n, length in enumerate(lengths))
    return 0.5 * np.concatenate([note * np.hanning(len(note)) for note in notes])[None]


def test_a_spectral_distance_survives_a_shift_in_time():
    tune = [melody(8000, 8000, 8000)] * 8
    slower, noise = [melody(9000, 7500, 8500)] * 8, noisy(np.array(tune), 15)
    assert measured(tune, slower).quantized < 1
    assert measured(tune, noise).quantized > 10


@pytest.mark.parametrize(
    "draw",
    [
        "r = RandomNormalLike (x)",
        "r = RandomUniform <shape=[1,64], low=-1.0> ()",
        "p = Sigmoid (x)  r = Bernoulli (p)",
        "r = Dropout (x, half, training)",
        "m = Multinomial <sample_size=64> (x)  r = Cast <to=1> (m)",
    ],
)
def test_both_models_get_the_same_noise(draw):
    text = f"(float[1,64] x) => (float[1,64] y) {{ {draw}  s = Add (x, r)  y = MatMul (s, w) }}"
    proto = model(text, w=(64, 64), half=0.5, training=True)
    assert wb.compare(proto, proto, feeds(proto, 8)).accuracy.worst_sqnr == np.inf
    result = wb.quantize(proto, feeds(proto))
    assert 25 < result.accuracy.worst_sqnr < 60
    assert set(ops(proto)) <= set(ops(result.model))  # the file still draws its own


def test_a_random_model_gives_one_file_with_ranges_for_many_draws():
    text = """(float[1,4] x) => (float[1,4] y) {
        r = RandomNormalLike (x)  s = Add (x, r)  y = MatMul (s, w) }"""
    proto, zeros = model(text, w=(4, 4)), [np.zeros((1, 4), np.float32)] * 100
    recipe = wb.Recipe().enable("adaptive_rounding").disable("smooth", "equalize")
    first, second = (wb.quantize(proto, zeros, recipe) for _ in range(2))
    assert first.model == second.model
    assert first.channels("s").high.min() > 1.5  # as one draw in 15 is
    assert first.channels("s").low.max() < -1.5


def test_a_metric_with_a_reference_gets_the_float_outputs():
    def largest_error(outputs, reference):
        return max(np.abs(a["y"] - b["y"]).max() for a, b in zip(outputs, reference, strict=True))

    accuracy = measured(LOGITS, LOGITS + 0.5, metric=largest_error, higher_is_better=False)
    assert (accuracy.reference, accuracy.quantized) == (0, pytest.approx(0.5))


def test_float16_weights_are_counted_as_they_are_stored():
    text = "(float16[1,64] x) => (float16[1,64] y) { y = MatMul (x, w) }"
    proto = model(text, w=np.eye(64, dtype=np.float16))
    assert wb.quantize(proto, feeds(proto)).float_size == 2 * 64 * 64
