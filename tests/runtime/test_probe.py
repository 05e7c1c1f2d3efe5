import itertools

import numpy as np
import pytest

from tests.models import loaded, model, run
from workbench.runtime.probe import Probe

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def probed(proto, tensors, **feed):
    values = Probe(loaded(proto), tensors)({name: np.asarray(v) for name, v in feed.items()})
    return {tensor: [array.tolist() for array in arrays] for tensor, arrays in values.items()}


def test_inputs_and_inner_tensors_of_the_main_graph():
    proto = model("(float[2,3] x) => (float[2,3] y) { h = Neg (x) y = Relu (h) }")
    assert probed(proto, ["x", "h"], x=X) == {"x": [X.tolist()], "h": [(-X).tolist()]}


@pytest.mark.parametrize(("flag", "expected"), [(True, {"a": [15]}), (False, {"b": [[[], []]]})])
def test_only_the_branch_taken_gives_values_be_they_scalar_or_empty(flag, expected):
    text = """(float[2,3] x, bool flag) => (float[] y) {
        y = If (flag) <
            then_branch = t () => (float[] a) { a = ReduceSum <keepdims = 0> (x) },
            else_branch = e () => (float[] b) { b = Slice (x, zero, zero, one) }> }"""
    assert probed(model(text, zero=[0], one=[1]), ["a", "b"], x=X, flag=flag) == expected


@pytest.mark.parametrize("trips", [0, 3])
def test_every_trip_of_a_loop_whose_shapes_change(trips):
    text = """(float[1] x, int64 trips) => (float[N] y) {
        y = Loop (trips, "", x) <body = b (int64 i, bool go, float[N] state)
            => (bool go, float[M] next) {
            next = Concat <axis = 0> (state, x) }> }"""
    values = probed(model(text), ["state"], x=np.float32([5]), trips=trips)
    assert values.get("state", []) == [[5], [5, 5], [5, 5, 5]][:trips]


@pytest.mark.parametrize(
    ("axis", "backward", "out_axis"), list(itertools.product((0, -1), (0, 1), (0, 1, -1)))
)
def test_a_scan_gives_the_same_result_while_it_is_watched(axis, backward, out_axis):
    text = f"""(float[2,3] x, float h0) => (float[?,?] y) {{
        last, y = Scan (h0, x) <num_scan_inputs = 1, scan_input_axes = [{axis}],
            scan_input_directions = [{backward}], scan_output_axes = [{out_axis}],
            scan_output_directions = [{1 - backward}],
            body = b (float h, float[N] row) => (float next, float[N] out) {{
                out = Add (h, row)
                next = ReduceMax <keepdims = 0> (out) }}> }}"""
    proto, feed = model(text), {"x": X, "h0": np.array(1, np.float32)}
    values = probed(proto, ["row", "y"], **feed)
    assert values["row"] == np.moveaxis(X, axis, 0)[:: -1 if backward else 1].tolist()
    assert np.ravel(values["y"]).tolist() == run(proto, [feed]).tolist()


def test_a_scan_in_a_scan():
    text = """(float[2,3] x) => (float[2,3] y) {
        y = Scan (x) <num_scan_inputs = 1, body = outer (float[3] row) => (float[3] rows) {
            rows = Scan (row) <num_scan_inputs = 1, body = inner (float item) => (float out) {
                out = Neg (item) }> }> }"""
    assert probed(model(text), ["out"], x=X) == {"out": [0, -1, -2, -3, -4, -5]}
