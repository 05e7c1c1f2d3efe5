import os
import threading

import numpy as np
import pytest

import workbench as wb
from tests.calibration.watching import statistics_of
from tests.models import feeds, model
from workbench.runtime.session import Session

#: More feeds than are merged at once, and more values than a sample holds.
VALUES = np.random.default_rng(0).normal([0, 5, -1, 0], [1, 1, 10, 0], (70, 200, 4)).astype("f")


def arrays_of(summary):
    return {name: np.asarray(value).tolist() for name, value in vars(summary).items()}


def test_extremes_and_means_are_exact_for_each_channel():
    summary = statistics_of(VALUES)["x"]
    assert summary.count == 70 * 200
    np.testing.assert_array_equal(summary.low, VALUES.min(axis=(0, 1)))
    np.testing.assert_array_equal(summary.high, VALUES.max(axis=(0, 1)))
    np.testing.assert_allclose(summary.mean, VALUES.mean(axis=(0, 1), dtype=float), atol=1e-5)
    assert summary.average_high == pytest.approx(VALUES.max(axis=(1, 2)).mean())


def test_feeds_of_different_sizes_weigh_by_their_values():
    summary = statistics_of([np.full((1, 2), 10), np.full((9, 2), 0)])["x"]
    assert summary.mean.tolist() == [1, 1]


def test_the_channel_axis_is_the_readers():
    proto = model("(float[1,3,4,5] x) => (float[1,2,4,5] y) { y = Conv (x, w) }", w=(2, 3, 1, 1))
    x = np.float32([1, 2, 3]).reshape(1, 3, 1, 1) * np.ones((1, 3, 4, 5), np.float32)
    result = wb.quantize(proto, [x], wb.Recipe().disable("smooth"))
    assert result.channels("x").high.tolist() == [1, 2, 3]


def test_the_sample_is_bounded_and_fair_to_late_feeds():
    def sample(count):
        return statistics_of([np.full((2000, 4), n / count) for n in range(count)])["x"].sample

    few, many = sample(20), sample(80)
    assert few.shape == many.shape
    assert np.quantile(many, [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.04)


def test_statistics_do_not_depend_on_which_thread_finishes_first(monkeypatch):
    proto = model("(float[n,4] x) => (float[n,2] y) { h = Neg (x)  y = MatMul (h, w) }", w=(4, 2))

    def summarize(cores):
        monkeypatch.setattr(os, "cpu_count", lambda: cores)
        return arrays_of(wb.Workbench(proto, list(VALUES)).run().snapshot.statistics["h"])

    alone = summarize(cores=1)

    call, finished, later_done = Session.__call__, [], threading.Event()

    def one_waits_for_the_next(session, feed):
        index = next(n for n, values in enumerate(VALUES) if np.array_equal(values, feed["x"]))
        if index == 4:
            assert later_done.wait(60)
        outputs = call(session, feed)
        finished.append(index)
        if index == 5:
            later_done.set()
        return outputs

    monkeypatch.setattr(Session, "__call__", one_waits_for_the_next)
    assert summarize(cores=4) == alone
    assert finished.index(5) < finished.index(4)


@pytest.mark.parametrize("method", ["headroom", "percentile", "mse"])
def test_a_workbench_and_one_call_write_the_same_file(method):
    proto = model(
        "(float[1,8,16,16] x) => (float[1,8,16,16] y) { h = Conv (x, w)  y = Conv (h, v) }",
        w=(8, 8, 1, 1),
        v=(8, 8, 1, 1),
    )
    data, recipe = feeds(proto), wb.Recipe().enable("activation_ranges", method=method)
    bench = wb.Workbench(proto, data)
    bench.run(wb.Recipe().enable("every_op_qdq"))
    assert bench.run(recipe).model == wb.quantize(proto, data, recipe).model


@pytest.mark.parametrize("rows", ["200", "n"])
def test_large_activations_are_summarized_in_stages_with_the_same_result(monkeypatch, rows):
    proto = model(
        f"(float[{rows},4] x) => (float[{rows},4] y)"
        "{ a = MatMul (x, w)  b = MatMul (a, w)  y = MatMul (b, w) }",
        w=(4, 4),
    )
    call, widths = Session.__call__, []

    def count_outputs(session, *arguments):
        widths.append(len(outputs := call(session, *arguments)))
        return outputs

    def summarize():
        bench = wb.Workbench(proto, list(VALUES[:5]))
        bench.run(
            wb.Recipe().disable(*(p.name for p in bench.recipe.passes if p.stage != "prepare"))
        )
        widths.clear()
        statistics = bench.run(wb.Recipe().disable("protect_sensitive")).snapshot.statistics
        return [arrays_of(statistics[tensor]) for tensor in "xab"]

    monkeypatch.setattr(Session, "__call__", count_outputs)
    whole = summarize()
    assert widths == [2] * 5

    monkeypatch.setattr("workbench.calibration.collect._LARGE", 1000)
    monkeypatch.setattr("workbench.runtime.stages._STAGE_BYTES", 1000)
    assert summarize() == whole
    assert widths == ([1] * 10 if rows == "200" else [2] + [1] * 8)
