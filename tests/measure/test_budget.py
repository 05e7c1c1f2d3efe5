"""The error budget, against noise that is planted, and against what lifting a quantizer removes."""

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.diagnose import planting
from tests.models import feeds, model, sqnr
from workbench.measure.outputs.sound import LogSpectrum

PLAIN = wb.Recipe().disable("protect_sensitive", "smooth", "equalize")
#: One channel of `a` is huge and unused, so its step drowns the others.
WIDE = np.r_[100.0, np.ones(63)]
W1, W2 = planting.weights(1, 64, 64) * WIDE, planting.weights(2, 64, 64) * (WIDE == 1)[:, None]
HEAD = "(float[16, 64] x) => (float[16, 64] y)"


def budget_of(proto, recipe=PLAIN, **options):
    return wb.quantize(proto, feeds(proto, 16), recipe, **options).error_budget


def chain(tail):
    body = f"{{ first = MatMul(x, w1)  a = Relu(first)  second = MatMul(a, w2)  {tail} }}"
    proto = model(f"{HEAD} {body}", w1=W1, w2=W2, w3=(64, 64))
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return proto


def test_it_has_every_quantizer_with_the_largest_first():
    table = budget_of(chain("y = MatMul(second, w3)"))
    assert list(table.columns[:5]) == ["node", "tensor", "kind", "share", "clipping"]
    assert set(table.tensor[table.kind == "weight"]) == {"w1", "w2", "w3"}
    assert set(table.tensor[table.kind == "activation"]) == {"x", "a", "second"}
    assert tuple(table.iloc[0][:2]) == ("second", "a")
    assert table.share[0] > 0.95
    assert table.share.sum() == pytest.approx(1)
    assert table.share.is_monotonic_decreasing
    assert ((table.share_low <= table.share) & (table.share <= table.share_high)).all()


def test_a_share_is_what_lifting_its_quantizers_removes():
    proto = planting.convnet(np.geomspace(1, 5, planting.WIDTH))
    bench = wb.Workbench(proto, data := feeds(proto, 16), recipe=PLAIN)
    table = bench.run().error_budget
    top = table[table.kind == "activation"].head(2)
    lifted = bench.run(PLAIN.enable("activation_ranges", wide=list(top.tensor)))
    before, after = (sqnr(proto, each.model, data, False) for each in (bench.run(), lifted))
    assert 1 - 10 ** ((before - after) / 10) == pytest.approx(top.share.sum(), abs=0.06)


@pytest.mark.parametrize(
    "tail",
    [
        "gain = ReduceMean<axes = [0], keepdims = 0>(w3)"
        "  n = com.microsoft.SkipLayerNormalization(second, x, gain)  y = MatMul(n, w3)",
        "n = LpNormalization(second)  y = MatMul(n, w3)",
        "d = Cast<to = 11>(second)  t = Tanh(d)  n = Cast<to = 1>(t)  y = MatMul(n, w3)",
        "cuts = Constant<value = int64[2] {5, 11}>()  parts = SplitToSequence(second, cuts)"
        "  n = ConcatFromSequence<axis = 0>(parts)  y = MatMul(n, w3)",
    ],
    ids=["of another domain", "with no rule", "in doubles", "on a sequence"],
)
def test_it_prices_what_lies_before_an_unknown_operator(tail):
    table = budget_of(chain(tail))
    assert table.tensor[0] == "a"
    assert table.share[0] > 0.85
    assert (table.share > 0).all()


def test_running_on_from_an_error_gives_what_its_gradient_does(monkeypatch):
    proto = planting.convnet(np.geomspace(1, 5, planting.WIDTH))
    by_gradient = budget_of(proto).set_index("tensor").share
    monkeypatch.setattr("workbench.runtime.gradients._RULES", {})
    by_running = budget_of(proto).set_index("tensor").share
    np.testing.assert_allclose(by_running[by_gradient.index], by_gradient, atol=0.03)


@pytest.mark.parametrize(
    "flow",
    [
        """yes = Constant<value = float {1e9}>()  m = ReduceMean<keepdims = 0>(x)  c = Less(m, yes)
        y = If(c) <then_branch = t () => (float[16, 64] o) { INNER },
                   else_branch = e () => (float[16, 64] p) { p = Neg(x) }>""",
        """n = Constant<value = int64 {2}>()
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[16, 64] h) => (bool d, float[16, 64] s)
            { d = Identity(c)  INNER  s = Add(h, o) }>""",
    ],
    ids=["If", "Loop"],
)
def test_it_sees_into_control_flow(flow):
    inner = "first = MatMul(x, w1)  a = Relu(first)  o = MatMul(a, w2)"
    table = budget_of(model(f"{HEAD} {{ {flow.replace('INNER', inner)} }}", w1=W1, w2=W2))
    assert table.tensor[0].endswith("a")
    assert table.share[0] > 0.95


def test_clipping_is_told_from_rounding():
    proto = planting.perceptron()
    tight = PLAIN.enable("activation_ranges", percentile=98, tensors=["a"])
    table = budget_of(proto, tight).set_index("tensor")
    assert table.share["a"] > 0.9
    assert table.clipping["a"] > 0.9
    assert table.clipping["x"] == 0


def test_a_coarse_weight_and_a_step_for_each_token_are_priced():
    formats = {"first": "w4", "y": "w8a8-token"}
    table = budget_of(planting.perceptron(), PLAIN.enable("formats", nodes=formats))
    assert tuple(table.iloc[0][:3]) == ("first", "w1", "weight")
    assert set(table.tensor) == {"w1", "w2", "a"}


def test_pairs_that_round_the_same_values_share_their_error():
    proto = planting.sandwich("Transpose<perm = [0, 1, 3, 2]>")
    table = budget_of(proto).set_index("tensor").share
    widened = PLAIN.enable("activation_ranges", wide=["first", "middle"])
    bench = wb.Workbench(proto, data := feeds(proto, 16))
    before, after = (sqnr(proto, bench.run(r).model, data, False) for r in (PLAIN, widened))
    assert table["first"] == pytest.approx(table["middle"])
    assert 2 * table["first"] == pytest.approx(1 - 10 ** ((before - after) / 10), abs=0.06)


def test_another_tools_file_is_priced_against_its_original():
    table = planting.imported(planting.with_dead_channel(), per_channel=False).run().error_budget
    assert (table.node[0], table.kind[0]) == ("first", "weight")
    assert table.share[0] > 0.8


def two_outputs(second="float[16, 64] z", tail="z = Identity(second)"):
    return model(
        f"""(float[16, 64] x) => (float[16, 64] y, {second}) {{
            y = MatMul(x, large)  first = MatMul(x, w1)  a = Relu(first)
            second = MatMul(a, w2)  {tail} }}""",
        large=1000 * planting.weights(3, 64, 64),
        w1=W1,
        w2=W2,
    )


def test_a_small_output_counts_as_much_as_a_large_one_unless_it_is_ignored():
    assert budget_of(two_outputs()).tensor[0] == "a"
    assert budget_of(two_outputs(), outputs={"z": "ignore"}).set_index("tensor").share["a"] == 0


def test_decisions_are_priced_by_their_scores():
    proto = two_outputs("int64[16, 1] z", "z = ArgMax<axis = 1>(second)")
    assert budget_of(proto).tensor[0] == "a"


def test_noise_in_a_pause_counts_for_more_than_under_a_loud_sound():
    random = np.random.default_rng(0)
    wave = random.standard_normal(16384) * np.repeat([1, 0.01], 8192)
    spectrum, noise = LogSpectrum(wave, 1), 1e-4 * random.standard_normal(16384)
    loud, pause = (spectrum.weigh(noise * np.repeat(at, 8192)) for at in ([1, 0], [0, 1]))
    assert np.sum(pause**2) > 1000 * np.sum(loud**2)
    probe = random.standard_normal(spectrum.shape)
    expected = np.sum(probe * spectrum.weigh(noise))
    assert spectrum.transposed(probe) @ noise == pytest.approx(expected, rel=1e-3)


def test_a_float_result_has_an_empty_budget():
    assert budget_of(planting.perceptron(), PLAIN.enable("keep_float", patterns=["*"])).empty
