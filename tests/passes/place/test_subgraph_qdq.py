import numpy as np
import onnx
import pytest

import workbench as wb
from tests.models import declined, feeds, kernels, model, ops, sqnr
from tests.passes.place.placing import having, quantize, without

FORK = model(
    """(float[4,8] x, bool flag) => (float[4,8] y) {
        y = If (flag) <
            then_branch = a () => (float[4,8] out) { out = MatMul (x, w) },
            else_branch = b () => (float[4,8] out) { h = Tanh (x) out = MatMul (h, w) }> }""",
    w=(8, 8),
)


def taking(*flags):
    return [{"x": feed["x"], "flag": np.array(flag)} for feed in feeds(FORK, 8) for flag in flags]


def test_both_branches_run_in_integers_after_saving(tmp_path):
    result = quantize(FORK, taking(True, False))
    result.save(tmp_path / "int8.onnx")
    ran = kernels(result)
    assert ran["y/then_branch/out"] == ran["y/else_branch/out"] == "MatMulIntegerToFloat"
    assert sqnr(FORK, onnx.load(tmp_path / "int8.onnx"), taking(True, False)) > 30


def test_a_branch_never_taken_computes_in_float_from_8_bit_weights_and_is_reported():
    result = quantize(FORK, taking(True))
    assert declined(result, "subgraph_qdq") == {"y": "else_branch was never taken"}
    assert "y/else_branch" in result.warnings[0]
    assert set(result.formats.query("node.str.contains('else')").format) == {"w8"}
    assert sqnr(FORK, result.model, taking(False)) > 40
    assert sqnr(FORK, quantize(FORK, taking(True), without("formats")).model, taking(False)) > 100


@pytest.mark.parametrize("off", ["subgraph_qdq", "compute_qdq"])
def test_it_applies_only_the_passes_that_are_on(off):
    assert "QuantizeLinear" not in ops(quantize(FORK, taking(True, False), without(off)).model)


def test_an_inner_node_can_be_kept_float_by_its_path():
    recipe = having("keep_float", nodes=["y/then_branch/out"])
    ran = kernels(quantize(FORK, taking(True, False), recipe))
    assert (ran["y/then_branch/out"], ran["y/else_branch/out"]) == (
        "MatMul",
        "MatMulIntegerToFloat",
    )


def test_a_range_covers_every_trip():
    text = """(float[1,8] x) => (float[1,8] y) <int64 trips = {4}> {
        y = Loop (trips, "", x) <body = b (int64 i, bool go, float[1,8] state)
            => (bool go, float[1,8] next) { next = MatMul (state, w) }> }"""
    data = [{"x": np.ones((1, 8), np.float32)}]
    recipe = having("activation_ranges", method="minmax")
    scales = quantize(model(text, w=2 * np.eye(8)), data, recipe).scales
    assert scales.query("tensor == 'state'").high.item() == pytest.approx(8)


def test_each_pass_gets_the_credit_for_what_it_does_inside():
    example = wb.example("early_exit")
    steps = wb.quantize(example.path, example.calibration[:16]).steps
    residuals = steps["residual_qdq"].changes.query("action == 'quantized'").node
    assert residuals.str.startswith("exit/else_branch/").tolist() == [True, True]
    assert (
        steps["subgraph_qdq"].changes[["node", "action"]].to_numpy().tolist()
        == [["exit", "opened"]] * 2
    )
    assert steps["subgraph_qdq"].before == steps["subgraph_qdq"].after
