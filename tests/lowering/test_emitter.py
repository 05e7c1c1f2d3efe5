import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import workbench as wb
from tests.models import feeds, kernels, model, ops, run, sqnr, step_of
from tests.passes.place.placing import placed, without

PLAIN = without("equalize", "smooth", "activation_ranges", "saturation_guard", "bias_correction")


def stored(proto, tensor):
    """Return the codes, steps and zero points behind a DequantizeLinear's output."""
    constants = {t.name: numpy_helper.to_array(t) for t in proto.graph.initializer}
    node = next(node for node in proto.graph.node if tensor in node.output)
    assert node.op_type == "DequantizeLinear"
    return [constants.get(name) for name in node.input]


def named(proto, name):
    return next(node for node in proto.graph.node if node.name == name)


def gemm(w, b):
    proto = model("(float[1,2] x) => (float[1,2] y) { y = Gemm <transB = 1> (x, w, b) }", w=w, b=b)
    return proto, [{"x": np.float32([[-1, 4.1]])}, {"x": np.float32([[1, 0]])}]


def test_a_layer_worked_out_by_hand():
    proto, data = gemm([[1.27, -0.5], [0.1, -2.54]], [0.1, -0.2])
    lowered = wb.quantize(proto, data, PLAIN).model
    x, w, b = (stored(lowered, tensor) for tensor in named(lowered, "y").input)
    assert (x[1], x[2], x[2].dtype) == (pytest.approx(0.02), 50, np.uint8)
    assert (w[0].tolist(), w[0].dtype) == ([[127, -50], [5, -127]], np.int8)
    assert (b[0].tolist(), b[0].dtype) == ([500, -500], np.int32)
    assert (w[1], b[1]) == (pytest.approx([0.01, 0.02]), pytest.approx([0.0002, 0.0004]))
    assert not w[2].any()


def test_a_weights_step_widens_so_that_a_large_bias_fits():
    proto, data = gemm([[1e-9, 1e-9], [1, 0.5]], [5.0, 0.0])
    result = wb.quantize(proto, data, PLAIN)
    assert run(result.model, data)[::2] == pytest.approx([5, 5], rel=1e-5)
    assert kernels(result) == {"y": "QGemm"}


def test_no_float_weight_stays_in_the_file():
    lowered = placed("h = Conv (x, w, b); y = Conv (h, v)").model
    large = [t for t in lowered.graph.initializer if np.prod(t.dims) > 8]
    assert [t.data_type for t in large] == [onnx.TensorProto.INT8] * 2


def test_a_shared_weight_is_stored_once():
    guarded = PLAIN.enable("saturation_guard", headroom=255)  # alike for both readers, on any CPU
    lowered = placed("h = Conv (x, w); y = Conv (h, w)", guarded).model
    assert sum(np.prod(t.dims) == 64 for t in lowered.graph.initializer) == 1


def test_a_relu_becomes_the_range_of_the_pair_after_it():
    result = placed("h = Conv (x, w); r = Relu (h); y = Conv (r, v)")
    assert result.scales.query("tensor == 'r'")[["zero_point", "low"]].values.tolist() == [[0, 0]]
    assert set(kernels(result).values()) == {"QLinearConv"}


def test_a_float_reader_does_not_get_its_neighbours_pair():
    lowered = placed("h = Conv (x, w); e = Erf (x); y = Max (h, e)").model
    assert list(named(lowered, "e").input) == ["x"]
    assert named(lowered, "h").input[0] != "x"


def test_readers_of_one_tensor_share_its_pair():
    lowered = placed("a = Conv (x, w); c = Conv (x, v); y = Max (a, c)").model
    assert sum("x" in node.input for node in lowered.graph.node) == 1


def test_inputs_outputs_and_node_names_are_kept():
    proto = model(
        """(float[n,8,6,6] x) => (float[n,8,6,6] y, float[n,8,6,6] h) {
            h = Conv (x, w)  y = Conv (h, v) }""",
        w=(8, 8, 1, 1),
        v=(8, 8, 1, 1),
    )
    lowered = wb.quantize(proto, data := feeds(proto, 8)).model
    onnx.checker.check_model(lowered, full_check=True)
    assert (lowered.graph.input, lowered.graph.output) == (proto.graph.input, proto.graph.output)
    assert [node.name for node in lowered.graph.node if node.op_type == "Conv"] == ["h", "y"]
    assert sqnr(proto, lowered, data) > 25


def test_the_names_that_lowering_adds_give_way_to_the_models_own():
    proto = model("(float[1,8] x) => (float[1,8] y) { h = Erf (x)  y = Gemm (x, m, h) }", m=(8, 8))
    proto.graph.node[0].name = "x/DQ"
    proto.graph.node[0].output[0] = proto.graph.node[1].input[2] = "x/Q"
    lowered = wb.quantize(proto, data := feeds(proto, 8)).model
    onnx.checker.check_model(lowered, full_check=True)
    assert named(lowered, "x/DQ").op_type == "Erf"
    assert sqnr(proto, lowered, data) > 25


def test_the_plan_before_any_placement_is_the_float_model():
    proto, data = gemm((2, 2), (2,))
    step = wb.quantize(proto, data).steps["compute_qdq"]
    assert ops(step.before) == ["Gemm"]
    np.testing.assert_array_equal(run(step.before, data), run(proto, data))
    assert "QuantizeLinear" in ops(step.after)


def test_the_table_of_scales_is_the_files():
    result = placed("h = Conv (x, w, b); y = Conv (h, v)")
    steps = [stored(result.model, tensor)[1] for tensor in named(result.model, "h").input]
    for tensor, step in zip("xwb", steps, strict=True):
        np.testing.assert_array_equal(step_of(result, tensor), step.ravel())
