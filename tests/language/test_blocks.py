"""A decoder's weights in blocks of 8 and 4 bits."""

import copy

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from threadpoolctl import threadpool_limits

import workbench as wb
from tests import decoders
from tests.models import model
from workbench.algorithms import rounding
from workbench.algorithms.clipping import best_steps
from workbench.calibration import moments
from workbench.formats.int4 import Int4
from workbench.graph.layer import Layer

IDS, OTHERS = decoders.sequences(32), decoders.sequences(16, seed=1)
W4, W8 = (wb.Recipe().enable("formats", default=name) for name in ("w4", "w8"))


def formats(result):
    return dict(zip(result.formats.node, result.formats.format, strict=True))


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("name", ["w4", "w8"])
def test_every_layer_gets_the_block_kernel_and_a_tied_table_is_stored_once(name, merged):
    recipe = wb.Recipe().enable("formats", patterns={"*": name, "*placed": "w8"})
    result = wb.quantize(decoders.decoder(merged=merged), None, recipe, evaluation=IDS)
    assert list(result.kernels.kernel).count("MatMulNBits") == 11 * (1 + merged)
    tables = [each for each in result.model.graph.initializer if decoders.VOCABULARY in each.dims]
    everywhere = [a for a in result.graph.constants.values() if decoders.VOCABULARY in a.shape]
    assert sorted(a.size for a in everywhere) == [96 * 64 // 32, 96 * 64]
    assert len(tables) == 2
    assert result.accuracy.divergence < {"w4": 0.2, "w8": 0.002}[name]

    imported = wb.quantize(result.model)
    assert list(imported.formats.format) == list(result.formats.format)
    assert imported.size < 1.01 * result.size
    read, again = map(decoders.reader, (result.model, imported.model))
    assert np.array_equal(read(IDS[0]), again(IDS[0]))


def test_with_data_w4_is_rounded_better_and_takes_tables_but_a_tied_one():
    bench = wb.Workbench(decoders.decoder(tied=False), IDS, OTHERS)
    nearest, result = bench.run(W4.disable("protect_sensitive")), bench.run(W4)
    assert result.accuracy.divergence < 0.85 * nearest.accuracy.divergence
    assert set(formats(nearest).values()) == {"w4"}
    gathered = (node.inputs[0] for node in nearest.graph.nodes if node.name == "rows/codes")
    assert nearest.graph.producer(next(gathered)).attribute("to") == 3  # int8, and not float
    tied = formats(wb.quantize(decoders.decoder(), IDS, W4.disable("protect_sensitive")))
    assert (tied["rows"], tied["logits"], tied["up0"]) == ("w8", "w8", "w4")


def with_a_few_sensitive_layers():
    """Only the last MLP adds much to the rows that were looked up."""
    usual, faint = (
        decoders.weights_for(4, True),
        ("v0w", "v1w", "v2w", "v3w", "down0w", "down1w", "down2w"),
    )
    weights = {name: usual[name] / 10 for name in faint}
    return decoders.decoder(4, **weights, head=8 * usual["head"][::-1])


def test_the_layers_that_need_8_bits_get_them_unless_they_are_named():
    bench = wb.Workbench(with_a_few_sensitive_layers(), IDS, OTHERS)
    ends = dict.fromkeys(("rows", "placed", "logits"), "float")
    inner = W4.enable("formats", nodes=ends)
    result, named = bench.run(W4), bench.run(inner.enable("formats", nodes=ends | {"up3": "w4"}))
    widened = {node for node, name in formats(result).items() if name == "w8"}
    assert widened == {"rows", "logits", "up3"}
    assert formats(named)["up3"] == "w4"
    assert bench.run(inner).accuracy.divergence < 0.8 * named.accuracy.divergence
    strict = bench.run(W4.enable("protect_sensitive", min_sqnr=36))
    assert strict.accuracy.divergence < 0.05 * 10 ** (-1.4)


def test_w8_is_rounded_adaptively_only_if_it_needs_to_be():
    """Every row has a large part in common, which the exact weight cancels."""
    random = np.random.default_rng(0)
    common = random.choice([-1.0, 1.0], 64)
    weight = random.standard_normal((64, 96)) / 4
    weight -= np.outer(common, common @ weight) / 64
    proto, results = decoders.decoder(tied=False, head=weight), []
    for size in (0, 20):
        shifted = copy.deepcopy(proto)
        next(node for node in shifted.graph.node if node.name == "final").input.append("common")
        shifted.graph.initializer.append(from_array(np.float32(size * common), "common"))
        bench = wb.Workbench(shifted, IDS, OTHERS)
        results += [bench.run(W8), bench.run(W8.disable("protect_sensitive"))]
    assert results[0].fingerprint == results[1].fingerprint
    assert results[2].accuracy.divergence < 0.7 * results[3].accuracy.divergence
    assert set(results[2].formats.format) == {"w8"}


def test_the_error_budget_is_of_the_divergence():
    bench = wb.Workbench(with_a_few_sensitive_layers(), IDS)
    plain = W4.disable("protect_sensitive", "smooth")
    whole, lifted = bench.run(plain), bench.run(plain.enable("keep_float", nodes=["down3"]))
    (share,) = whole.error_budget.query("node == 'down3'").share
    assert share == pytest.approx(
        1 - lifted.accuracy.divergence / whole.accuracy.divergence, abs=0.1
    )


def test_a_toggle_rounds_only_what_it_changed(monkeypatch):
    rounded, real = [], rounding.Adaptive._round

    def counting(self, numbers, layer, inputs):
        rounded.append(layer.node.name)
        return real(self, numbers, layer, inputs)

    monkeypatch.setattr(rounding.Adaptive, "_round", counting)
    bench, recipe = wb.Workbench(decoders.decoder(), IDS), W4.disable("smooth")
    assert bench.run(recipe).size
    assert len(rounded) >= 10
    rounded.clear()
    for other in (
        recipe.enable("keep_float", nodes=["up0"]),
        recipe.disable("bias_correction", "channel_scales"),
        recipe.disable("remove_identity"),
    ):
        assert bench.run(other).size
    assert bench.run(other).plan.graph is not bench.run(recipe).plan.graph
    assert rounded == []


def test_the_best_step_clips_a_weight_that_meets_a_weak_input():
    weight = np.array([1.5, *np.resize([0.8, -0.96, 0.32, 0.48], 15)], np.float32)[:, None]
    plain, power = np.float32([[0.2]]), np.array([1e-6, *[1] * 15])
    best = best_steps(weight, plain, power, Int4(axis=0, block=16))
    assert best.item() == pytest.approx(0.16, abs=0.003)
    assert best_steps(weight, plain, power[::-1] + 99 * (power < 1), Int4(axis=0, block=16)) >= 0.2


@pytest.mark.parametrize("merged", [False, True])
def test_moments_are_the_same_a_few_layers_at_a_time(merged, monkeypatch):
    bench = wb.Workbench(decoders.decoder(3, merged=merged), IDS[:4])
    graph, runs, probe = bench.project.pipeline.graph, [], moments.Probe
    layers = [each for n in graph.nodes if (each := Layer.of(graph, n)) and "c_" not in n.name]
    whole, parts = (
        moments.Moments(graph, bench.calibration, ["CPUExecutionProvider"], True) for _ in "ab"
    )
    whole.require(layers)
    monkeypatch.setattr(moments, "_LEAST_BYTES", 0)
    monkeypatch.setattr(
        moments, "Probe", lambda g, *rest: runs.append(len(g.nodes)) or probe(g, *rest)
    )
    parts.require(layers)
    for layer in layers:
        assert parts[layer] == pytest.approx(whole[layer], abs=1e-5)
    assert len(runs) == 10
    assert merged or runs == sorted(set(runs), reverse=True)


def test_a_huge_first_token_counts_as_any_other():
    table = np.random.default_rng(0).standard_normal((96, 64))
    table[0] *= 1000
    proto = model(
        """(int64[b,n] input_ids) => (float[b,n,96] logits) {
            rows = Gather (table, input_ids)  logits = MatMul (rows, w) }""",
        table=table,
        w=(64, 96),
    )
    result = wb.quantize(proto, np.c_[0 * IDS[:, :1], IDS], W8)
    graph = result.plan.graph
    power = result.snapshot.statistics.moments.power(Layer.of(graph, graph.by_name["logits"]))
    assert power.mean() == pytest.approx(1, abs=0.15)


def test_the_file_does_not_depend_on_the_threads_of_numpy():
    proto = model("(float[n,768] x) => (float[n,256] y) { y = MatMul (x, w) }", w=(768, 256))
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 600, 64)) @ random.standard_normal((64, 768))
    files = set()
    for threads in (1, 2):
        with threadpool_limits(threads):
            files.add(wb.quantize(proto, x, W8.enable("adaptive_rounding")).fingerprint)
    assert len(files) == 1


def test_the_input_of_a_block_kernel_is_smoothed():
    gain = np.ones(64)
    gain[::16] = 60
    weights = {
        k: v / gain[:, None]
        for k, v in decoders.weights_for(2, False).items()
        if k[:2] in ("up", "he") or k[0] in "qkv"
    }
    bench = wb.Workbench(decoders.decoder(tied=False, gain=gain, **weights), IDS, OTHERS)
    rough, smooth = (bench.run(r).accuracy.divergence for r in (W8.disable("smooth"), W8))
    assert smooth < rough / 10
