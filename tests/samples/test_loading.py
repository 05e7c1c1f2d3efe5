import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from workbench.errors import WorkbenchError
from workbench.samples import Input, load_samples

FLOAT, LONG = np.dtype(np.float32), np.dtype(np.int64)
X = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
Y = np.arange(10)
TEXT = [Input("input_ids", LONG, ("n", "t")), Input("attention_mask", LONG, ("n", "t"))]


def load(data, shape=("n", 2, 3), role="evaluation", dtype=FLOAT, **options):
    return load_samples(data, [Input("x", np.dtype(dtype), shape)], role=role, **options)


def stacked(samples):
    return np.concatenate([feed["x"] for feed in samples])


class Tensor:
    """As much of a PyTorch tensor that needs gradients as loading meets."""

    def __init__(self, array):
        self.array, self.dtype = array, array.dtype

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    def detach(self):
        return self

    def cpu(self):
        return self

    def numpy(self):
        return self.array


class Reader:
    def __init__(self):
        self.rest = iter(X[:, None])

    def get_next(self):
        x = next(self.rest, None)
        return None if x is None else {"x": x}


FORMS = {
    "array": lambda: X,
    "extra axis": lambda: X[:, None],
    "float64": lambda: X.astype(np.float64),
    "int32": lambda: X.astype(np.int32),
    "big-endian": lambda: X.astype(">f4"),
    "column-major": lambda: np.asfortranarray(X),
    "dict": lambda: {"x": X},
    "tensor": lambda: Tensor(X),
    "feeds": lambda: [{"x": x[None]} for x in X],
    "no batch axis": lambda: list(X),
    "nested lists": X.tolist,
    "generator": lambda: (x for x in X),
    "reader": Reader,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_feeds(form):
    samples = load(FORMS[form]())
    assert [feed["x"].shape for feed in samples] == [(1, 2, 3)] * 10
    assert all(feed["x"].dtype == FLOAT and feed["x"].flags.c_contiguous for feed in samples)
    np.testing.assert_array_equal(stacked(samples), X)
    assert (samples.labels, samples.warnings) == (None, [])
    assert samples.fingerprint == load(X).fingerprint != load(X[::-1]).fingerprint


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        (X, Y.tolist()),
        ((X, Y), None),
        ({"x": X, "labels": Y}, None),
        ({"x": X, "labels": Y + 1}, Y),
        (list(zip(X, Y.tolist(), strict=True)), None),
        ([[Tensor(X[i : i + 4]), Tensor(Y[i : i + 4])] for i in (0, 4, 8)], None),
        ([({"x": X[i : i + 4]}, Y[i : i + 4]) for i in (0, 4, 8)], None),
        ([{"x": Tensor(X[i : i + 5]), "label": Tensor(Y[i : i + 5])} for i in (0, 5)], None),
        ([X[:4], X[4:]], [Y[:4], Y[4:]]),
        (X.reshape(2, 5, 2, 3), Y.reshape(2, 5)),
        (load(X), Y),
    ],
)
def test_labels_have_a_row_for_each_sample(data, labels):
    samples = load(data, labels=labels)
    np.testing.assert_array_equal(stacked(samples), X)
    np.testing.assert_array_equal(samples.labels, Y)
    assert samples.sizes == tuple(len(feed["x"]) for feed in samples)


def test_a_feed_whose_leading_axis_is_time_has_one_label():
    samples = load([X[:4], X[4:]], labels=[7, 8])
    assert (samples.labels.tolist(), samples.sizes) == ([7, 8], (1, 1))


def test_labels_may_vary_in_shape():
    boxes = [np.zeros((count, 4)) for count in (2, 0, 3)]
    assert [row.shape for row in load(X[:3], labels=boxes).labels] == [(2, 4), (0, 4), (3, 4)]


def test_a_subset_finds_its_labels():
    subset = load([X[:3], X[3:4], X[4:]], labels=Y).subset([2, 0])
    order = [4, 5, 6, 7, 8, 9, 0, 1, 2]
    np.testing.assert_array_equal(stacked(subset), X[order])
    assert (subset.labels.tolist(), subset[1:].labels.tolist()) == (order, [0, 1, 2])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 10), st.sampled_from(["n", 1, 2, 3]), st.sets(st.integers(0, 9), max_size=2))
def test_labels_stay_aligned_through_nan_and_regrouping(given_size, batch, spoilt):
    x = X.copy()
    x[list(spoilt), 1, 1] = np.nan

    def batches():
        rows, labels = np.empty_like(x), np.empty_like(Y)  # one buffer, written again and again
        for start in range(0, 10, given_size):
            count = min(given_size, 10 - start)
            rows[:count], labels[:count] = x[start : start + count], Y[start : start + count]
            yield rows[:count], labels[:count]

    samples = load(batches(), (batch, 2, 3))
    np.testing.assert_array_equal(stacked(samples), X[samples.labels])
    assert batch == "n" or set(samples.sizes) == {batch}
    assert any("NaN" in warning for warning in samples.warnings) == bool(spoilt)
    if batch in ("n", 1):
        assert samples.labels.tolist() == sorted(set(range(10)) - spoilt)


def test_a_short_last_batch_is_filled_for_calibration_and_never_scored():
    calibration = load(X, (4, 2, 3), "calibration")
    np.testing.assert_array_equal(calibration[2]["x"], X[[8, 9, 8, 9]])
    evaluation = load(X, (4, 2, 3), labels=Y)
    assert evaluation.labels.tolist() == list(range(8))
    assert "last 2 samples were left out" in evaluation.warnings[0]


@pytest.mark.parametrize("rate", [16000, np.full(5, 16000)])
def test_state_and_scalar_inputs(rate):
    inputs = [
        Input("audio", FLOAT, (None, None)),
        Input("state", FLOAT, (2, None, 4)),
        Input("rate", LONG, ()),
    ]
    data = {"audio": np.ones((5, 1, 9)), "state": np.ones((5, 2, 1, 4)), "rate": rate}
    samples = load_samples(data, inputs, role="calibration")
    assert [array.shape for array in samples[4].values()] == [(1, 9), (2, 1, 4), ()]
    assert (len(samples), samples[4]["rate"]) == (5, 16000)


def test_a_tuple_feeds_several_inputs_in_order():
    ids, mask = np.full((2, 3), 7), np.ones((2, 3), bool)
    for item in [(ids, mask, Y[:2]), ((ids, mask), Y[:2])]:
        samples = load_samples([item], TEXT, role="evaluation")
        assert [array[0, 0] for array in samples[0].values()] == [7, 1]
        assert samples.labels.tolist() == [0, 1]


def test_varying_sizes_empty_tensors_and_masks_survive_the_spool():
    feeds = [np.ones((1, 5)), np.ones((1, 0)), np.ones((0, 2)), np.array([[0, -np.inf]])]
    samples = load(iter(feeds), ("n", "t"))
    for feed, expected in zip(samples, feeds, strict=True):
        np.testing.assert_array_equal(feed["x"], expected.astype(FLOAT), strict=True)
    assert (samples.sizes, samples.warnings) == ((1, 1, 1, 1), [])


def test_text_survives_the_spool():
    samples = load(iter([np.array(["é", "two"])]), ("n",), dtype=object)
    assert (samples[0]["x"].dtype, samples[0]["x"].tolist()) == (object, ["é", "two"])


@pytest.mark.parametrize("form", [lambda x: x, list, lambda x: {"x": x}])
def test_data_that_is_shuffled_afterwards_stays_as_it_was_given(form):
    x, y = X.copy(), Y.copy()
    samples = load(form(x), labels=y)
    x[:], y[:] = X[::-1], Y[::-1]
    np.testing.assert_array_equal(stacked(samples), X)
    np.testing.assert_array_equal(samples.labels, Y)


def test_threads_read_a_spool_at_once():
    samples = load((np.full((1, 20_000), i) for i in range(50)), (1, 20_000))
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda i: samples[i % 50]["x"].mean(), range(400)))
    assert means == [i % 50 for i in range(400)]


def test_a_stream_is_not_held_in_memory():
    gc.collect()
    tracemalloc.start()
    samples = load((np.ones((1, 25_000), FLOAT) for _ in range(100)), (1, 25_000))
    total = sum(feed["x"].nbytes for feed in samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < total / 10


def test_a_key_that_the_model_lacks_is_a_warning():
    assert "Ignored 'path'" in load([{"x": X, "path": ["a.png"]}]).warnings[0]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no samples"),
        (X[:0], {}, "no samples"),
        (iter([]), {}, "read only once"),
        (X * np.nan, {}, "no samples.*NaN"),
        (X[:3], {"shape": (4, 2, 3)}, "no samples.*batches of 4"),
        (None, {}, "not NoneType"),
        (lambda: X, {}, "Call the function"),
        ([X, X[:, :1]], {}, r"\(feed 1\): input 'x' has shape \(10, 1, 3\).*\[n, 2, 3\]"),
        ([np.ones(12)], {"shape": (16,)}, r"shape \(12,\)"),
        (np.ones((5, 8, 8, 3)), {"shape": ("n", 3, 8, 8)}, "data looks channel-last"),
        ([np.ones((8, 8, 3))], {"shape": (1, 3, "h", "w")}, "data looks channel-last"),
        (np.ones((5, 1, 3, 8, 8)), {"shape": ("n", 8, 8, 3)}, "data looks channel-first"),
        (X + 0.5, {"dtype": LONG}, "int64, which cannot hold the value 0.5"),
        (X * 10, {"dtype": np.uint8}, "cannot hold the value 260"),
        (X.astype(np.float64) * 1e39, {}, "cannot hold the value 1e"),
        (X.astype(str), {}, "the model takes float32"),
        ({"x": [[1, 2], [3]]}, {}, "differ in size"),
        (X, {"labels": Y[:9]}, "9 labels for 10 samples"),
        ([(X, Y), X], {}, "some samples have labels"),
        ([(X, Y, Y)], {}, "not 3 items"),
    ],
)
def test_bad_data_is_refused_with_its_cause(data, options, message):
    with pytest.raises(WorkbenchError, match=f"^Evaluation data.*{message}"):
        load(data, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"input_ids": X[0], "atention_mask": X[0]}, "Did you mean 'attention_mask'"),
        ({"input_ids": X[0]}, "'attention_mask' is missing"),
        ({"input_ids": X[0], "attention_mask": X[0, :1]}, "differ in their number of samples"),
        (X[0], "2 inputs, so give a dict"),
    ],
)
def test_several_inputs_must_all_be_there(data, message):
    with pytest.raises(WorkbenchError, match=message):
        load_samples(data, TEXT, role="calibration")


def test_a_target_of_the_same_shape_is_no_second_feed():
    for data in ((X, -X), [(x[None], -x[None]) for x in X]):
        samples = load(data)
        np.testing.assert_array_equal(stacked(samples), X)
        np.testing.assert_array_equal(samples.labels, -X)


@pytest.mark.parametrize("names", [("x", "y"), ("X_test", "y_test"), ("images", "targets")])
def test_a_folder_may_hold_samples_and_their_targets(tmp_path, names):
    for name, values in zip(names, (X, -X), strict=True):
        np.save(tmp_path / name, values)
    samples = load(tmp_path)
    np.testing.assert_array_equal(stacked(samples), X)
    np.testing.assert_array_equal(samples.labels, -X)


def test_every_array_that_was_saved_into_one_file_counts(tmp_path):
    with (tmp_path / "all.npy").open("wb") as file:
        for x in X:
            np.save(file, x[None])
    np.testing.assert_array_equal(stacked(load(tmp_path / "all.npy")), X)


@pytest.mark.parametrize(
    ("data", "advice"),
    [(["A fine film."], r"wb\.texts"), ([Image.new("L", (3, 2))], r"PIL picture .* wb\.images")],
)
def test_what_needs_preparing_is_told_how(data, advice):
    with pytest.raises(WorkbenchError, match=advice):
        load(data)
