"""What is loaded and prepared computes what the user's own file does."""

from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, loaded, model, run, sqnr
from workbench.io import upgrade, write
from workbench.passes.prepare.remove_identity import RemoveIdentity

LAYER = model("(float[1,8] x) => (float[1,8] y) { h = MatMul (x, w)  y = Neg (h) }", w=(8, 8))


def test_an_opset_8_scan_keeps_its_batch_axis():
    proto = model(
        """(float[2,4] start, float[2,3,4] x) => (float[2,4] last, float[2,3,4] y) {
            last, y = Scan <num_scan_inputs=1, body = step (float[4] sum, float[4] row)
                => (float[4] next, float[4] out) {
                    next = Add (sum, row)  out = MatMul (next, w) }> ("", start, x) }""",
        opset=8,
        w=(4, 4),
    )
    result, data = wb.quantize(proto, feeds(proto)), feeds(proto, seed=2)
    assert result.model.graph.input == proto.graph.input
    assert sqnr(proto, result.model, data) > 30


@pytest.mark.parametrize("scales", [(0.6, 0.6), (0.6, 1.7), (1.7, 1.7)])
@pytest.mark.parametrize("computed", [False, True])
def test_an_opset_10_resize_takes_the_same_pixels(scales, computed):
    proto = model(
        f"""(float[1,1,9,9] x) => (float[1,1,h,w] y) {{
            m = ReduceMax <keepdims=0> (x)  z = Mul (m, zero)  computed = Add (z, stored)
            y = Resize (x, {"computed" if computed else "stored"}) }}""",
        opset=10,
        zero=0.0,
        stored=[1, 1, *scales],
    )
    data = feeds(proto, 2)
    np.testing.assert_array_equal(run(write.to_proto(loaded(proto)), data), run(proto, data))


def test_a_change_in_loading_cannot_pass(monkeypatch):
    converted = upgrade.converted

    def faulty(proto):
        (proto := converted(proto)).graph.node[-1].op_type = "Abs"
        return proto

    monkeypatch.setattr(upgrade, "converted", faulty)
    with pytest.raises(
        wb.WorkbenchError, match="Raising its opset changes what the model computes"
    ):
        wb.quantize(LAYER, feeds(LAYER))


def test_a_change_in_preparing_cannot_pass_and_its_pass_is_named(monkeypatch):
    def faulty(self, rewrite):
        (last,) = rewrite.nodes("Neg")
        rewrite.replace([last], [replace(last, op="Abs")])

    monkeypatch.setattr(RemoveIdentity, "apply", faulty)
    with pytest.raises(wb.WorkbenchError, match="The pass remove_identity changes"):
        wb.quantize(LAYER, feeds(LAYER))
