"""The search, with a made-up clock: a model takes as long as its weights are large."""

import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, model, sqnr
from workbench.measure import latency
from workbench.progress import watching
from workbench.targets.onnxruntime import OnnxRuntime

SIZE = 48
PLAIN = wb.Recipe().disable("protect_sensitive")


@pytest.fixture
def clock(monkeypatch):
    """Set `clock["overhead"]` to make every quantized model take that much longer."""
    settings, opened, profiled = {"overhead": 0}, OnnxRuntime.open, OnnxRuntime.kernels

    def timed_open(self, graph, threads=1):
        runner = opened(self, graph, threads)
        quantized = any(node.op == "QuantizeLinear" for node in graph.nodes)
        runner.ms = graph.nbytes / 1000 + settings["overhead"] * quantized
        return runner

    def rounds(runners, feed, seconds):
        return [np.array([runner.ms for runner in runners])] * 7

    def kernels(self, graph, feeds, threads):
        found = profiled(self, graph, feeds, threads)
        return [
            k._replace(ms=(1 if k.integer else 4) if "MatMul" in k.kernel else 0.1) for k in found
        ]

    monkeypatch.setattr(OnnxRuntime, "open", timed_open)
    monkeypatch.setattr(latency, "_rounds", rounds)
    monkeypatch.setattr(OnnxRuntime, "kernels", kernels)
    return settings


@pytest.fixture(scope="module")
def network():
    """`c` reads a large common term and cancels it, so its input's steps are far too coarse."""
    weight = np.random.default_rng(3).standard_normal((SIZE, SIZE)) / 7
    return model(
        f"""(float[1, {SIZE}] x) => (float[1, {SIZE}] y) {{
            a = MatMul(x, w1)   b = MatMul(a, w2)
            mean = ReduceMean<axes=[1]>(x)   common = Mul(mean, large)   sum = Add(b, common)
            c = MatMul(sum, w3)   y = MatMul(c, w4) }}""",
        w1=(SIZE, SIZE),
        w2=(SIZE, SIZE),
        w3=weight - weight.mean(axis=0),
        w4=(SIZE, SIZE),
        large=100.0,
    )


@pytest.fixture
def bench(network):
    return wb.Workbench(network, feeds(network, 128), feeds(network, 40, seed=2), recipe=PLAIN)


def test_only_the_sensitive_layer_leaves_integers(clock, bench, network):
    unseen = feeds(network, 40, seed=3)
    assert sqnr(network, bench.run().model, unseen) < 24

    result = bench.tune(min_sqnr=28)

    integer = set(result.formats.node[result.formats.format.str.startswith("w8a8")])
    assert {"a", "y"} <= integer <= {"a", "b", "y"}
    assert sqnr(network, result.model, unseen) > 28
    assert result.latency.speedup > 1.5
    assert "On the 20 samples that it kept for a check" in result.conclusion
    assert bench.run(result.recipe).fingerprint == result.fingerprint
    assert result.recipe in set(bench.trials().recipe)
    assert bench.recipe == PLAIN


def test_a_loose_budget_keeps_nothing_float(clock, bench):
    assert bench.tune(max_drop=0.9).recipe["keep_float"].nodes == ()


def test_a_budget_that_only_the_search_half_keeps_is_not_kept(clock, network):
    data = feeds(network, 40, seed=2)
    held_back = np.random.default_rng(0).permutation(40)[-1]
    data[held_back]["x"] *= 30  # every input range clips it
    bench = wb.Workbench(network, feeds(network, 128), data)

    result = bench.tune(min_sqnr=15)

    assert result.search.trials.sqnr.max() > 15
    assert "w8a8" in result.search.trials.recipe.map(bench.run)[0].formats.format.values
    assert "w8a8" not in set(result.formats.format)
    assert result.accuracy.worst_sqnr > 15


def test_the_samples_kept_for_a_check_steer_nothing(clock, network):
    def tried(factor):
        data = feeds(network, 40, seed=2)
        for held_back in np.random.default_rng(0).permutation(40)[20:]:
            data[held_back]["x"] *= factor
        search = wb.Workbench(network, feeds(network, 128), data).tune(min_sqnr=28).search
        return search.trials[["recipe", "sqnr"]].values.tolist()

    passing, failing = tried(1), tried(3)
    assert passing == failing[: len(passing)]  # after that comes what it falls back on


def test_a_benchs_trials_are_all_on_the_whole_data(clock, bench):
    result = bench.tune(min_sqnr=28)
    assert set(result.search.trials.samples) == {20}
    assert set(bench.trials().samples) == {40}


def test_a_point_cannot_be_established_on_twelve_samples(clock, network):
    bench = wb.Workbench(network, feeds(network, 128), feeds(network, 12, seed=2))
    result = bench.tune(max_drop=0.01)
    assert result.scales.empty
    assert (
        "too few samples to establish a drop of at most 0.01. That takes 200" in result.conclusion
    )
    assert result.conclusion in result.warnings


def test_with_calibration_data_alone_it_checks_on_samples_that_set_no_range(clock):
    """Each sample is wider than the last, so ranges flatter the samples that they came from."""
    layer = model(
        f"(float[1,{SIZE}] x) => (float[1,{SIZE}] y) {{ y = MatMul(x, w) }}", w=(SIZE, SIZE)
    )
    data = feeds(layer, 32)
    for unseen in np.random.default_rng(0).permutation(32)[24:]:
        data[unseen]["x"] *= 4
    bench = wb.Workbench(layer, data)
    assert bench.run().accuracy.sqnr_interval[0] > 25
    assert list(bench.tune(min_sqnr=25).formats.format) != ["w8a8"]


def test_with_calibration_data_alone_it_prefers_decibels_to_spare(clock, network):
    budget = wb.Workbench(network, feeds(network, 128)).run().accuracy.worst_sqnr - 2
    alone = wb.Workbench(network, feeds(network, 128)).tune(min_sqnr=budget)
    assert sqnr(network, alone.model, feeds(network, seed=3)) > budget + 3
    assert "calibrated without those samples" in alone.conclusion


def test_a_drop_is_no_budget_for_a_regression(clock, network):
    bench = wb.Workbench(network, feeds(network), outputs={"y": "values"})
    with pytest.raises(wb.WorkbenchError, match="Set a least SQNR"):
        bench.tune(max_drop=0.01)


def test_a_drop_is_no_budget_for_a_model_at_chance(clock, network):
    labels = np.random.default_rng(0).integers(SIZE, size=200)
    bench = wb.Workbench(network, feeds(network), feeds(network, 200, seed=2), labels=labels)
    with pytest.raises(wb.WorkbenchError, match="at chance"):
        bench.tune(max_drop=0.1)


def test_where_integers_are_slower_it_quantizes_the_weights_alone(clock, bench, network):
    clock["overhead"] = 1000
    result = bench.tune(min_sqnr=15)
    assert set(result.formats.format) == {"w8"}
    assert result.size < 0.3 * result.float_size
    assert sqnr(network, result.model, feeds(network)) > 15
    assert "quantizes the weights alone" in result.conclusion


def test_where_some_weights_are_too_coarse_it_keeps_those_float(clock, bench, network):
    clock["overhead"] = 1000
    result = bench.tune(min_sqnr=42)
    assert result.formats.format[2] == "float"
    assert "w8" in set(result.formats.format)
    assert sqnr(network, result.model, feeds(network)) > 42


def test_a_layer_whose_input_is_too_coarse_keeps_its_small_weight(clock):
    """`c` reads small values on a large offset, which no range serves."""
    proto = model(
        f"""(float[1, {SIZE}] x) => (float[1, {SIZE}] y) {{
            a = MatMul(x, w1)   b = MatMul(a, w2)   sum = Add(b, offset)
            c = MatMul(sum, w3)   y = Sub(c, shift) }}""",
        w1=(SIZE, SIZE),
        w2=(SIZE, SIZE),
        w3=np.eye(SIZE),
        offset=200.0,
        shift=200.0,
    )
    result = wb.Workbench(proto, feeds(proto, 128), feeds(proto, 40, seed=2)).tune(min_sqnr=25)
    assert list(result.formats.format[::2]) == ["w8a8", "w8"]


def test_it_returns_float_and_says_so_if_nothing_keeps_the_budget(clock, bench, network):
    result = bench.tune(min_sqnr=90)
    assert sqnr(network, result.model, feeds(network)) > 100
    assert "returns the prepared float model" in result.warnings[-1]


def test_for_size_it_gives_four_bits_to_the_layers_that_bear_them(clock, bench, network):
    result = bench.tune(min_sqnr=18, objective="size")
    formats = dict(zip(result.formats.node, result.formats.format, strict=True))
    assert "w4" in formats.values()
    assert formats["c"] != "w4"
    assert result.size < bench.tune(min_sqnr=18).size
    assert sqnr(network, result.model, feeds(network, seed=3)) > 18
    assert result.search.request.startswith("the smallest model")


def test_the_front_is_left_among_the_benchs_trials(clock, bench):
    front = bench.tune(min_sqnr=18, objective="size").search.trials.query("sqnr_pareto")
    assert len(front) > 1
    assert set(front.recipe) <= set(bench.trials().recipe)


def test_an_interrupt_returns_the_best_so_far(clock, bench):
    def interrupt(label, done, total):
        if label.startswith("Trial 2"):
            raise KeyboardInterrupt

    with watching(interrupt):
        result = bench.tune(min_sqnr=5)
    assert result.recipe == bench.recipe
    assert "stopped early" in result.conclusion


def test_with_no_time_it_returns_float(bench):
    result = bench.tune(min_sqnr=5, time_limit=1e-9)
    assert result.scales.empty
    assert "stopped early" in result.conclusion


def test_it_starts_from_scratch_on_another_tools_file(clock, bench, network):
    damaged = bench.run(wb.Recipe().disable("channel_scales")).model
    other = wb.Workbench(damaged, feeds(network, 128), feeds(network, seed=2), reference=network)
    assert sqnr(network, other.tune(min_sqnr=28).model, feeds(network, seed=3)) > 28


def test_on_the_real_clock_it_keeps_the_budget_and_is_never_slower(bench):
    result = bench.tune(min_sqnr=28)
    assert result.accuracy.worst_sqnr >= 28
    assert not result.kernels.integer.any() or not result.latency.slower


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give tune a budget"),
        ({"max_drop": -1}, "0 or more"),
        ({"min_sqnr": "30"}, "Expected a number"),
        ({"min_sqnr": 30, "objective": "small"}, "Unknown objective"),
        ({"min_sqnr": 30, "time_limit": 0}, "more than 0 seconds"),
    ],
)
def test_a_bad_budget_is_refused(bench, arguments, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        bench.tune(**arguments)


def test_sensitivity_puts_the_sensitive_layer_first(bench):
    table = bench.sensitivity()
    assert sorted(table.node) == ["a", "b", "c", "y"]
    assert table.node[0] == "c"
    assert table.sqnr_low[0] > 5 > table.sqnr_gain[1]
    assert (table.ms_low <= table.ms_cost).all()
    assert (table.ms_cost <= table.ms_high).all()
