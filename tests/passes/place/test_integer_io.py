import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import workbench as wb
from tests.models import decibels, declined, feeds, model, ops, run
from tests.targets.networks import UNEVEN, residual, uneven
from workbench import targets

CODED = wb.Recipe().enable("integer_io")


def end_types(proto):
    ends = (*proto.graph.input, *proto.graph.output)
    return [onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type).name for v in ends]


def by_hand(proto, data):
    """Run a file as a user would, with the steps of its metadata."""
    codes = json.loads({e.key: e.value for e in proto.metadata_props}["quant_workbench.codes"])
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, limits = (
        ort.InferenceSession(proto.SerializeToString(), options),
        np.iinfo(end_types(proto)[0]),
    )
    x, outputs = codes["x"], []
    for feed in data:
        given = np.rint(feed["x"] / x["step"] + x["zero_point"]).clip(limits.min, limits.max)
        said = session.run(None, {"x": given.astype(limits.dtype)})
        for output, values in zip(proto.graph.output, said, strict=True):
            grid = codes[output.name]
            outputs.append((values.ravel().astype(float) - grid["zero_point"]) * grid["step"])
    return np.concatenate(outputs)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("target", targets.targets())
def test_a_file_takes_and_gives_codes_with_the_steps_of_its_metadata(target, bits):
    if target == "openvino":
        pytest.importorskip("openvino")
    data = feeds(residual())
    result = wb.quantize(residual(), data, wb.Recipe(target).enable("integer_io", bits=bits))
    onnx.checker.check_model(result.model, full_check=True)
    assert end_types(result.model) == [f"{'' if target == 'tensorrt' else 'u'}int{bits}"] * 2
    sqnr = decibels(run(residual(), data), by_hand(result.model, data))
    assert sqnr > 35
    assert result.accuracy.worst_sqnr == pytest.approx(sqnr, abs=3)


def test_no_conversion_is_left_to_run_or_to_be_timed():
    result = wb.quantize(residual(), feeds(residual()), CODED)
    assert not {"QuantizeLinear", "DequantizeLinear"} & set(ops(result.runtime_model))
    assert not result.kernels.kernel.str.contains("uantizeLinear").any()
    assert result.latency.quantized_ms > 0
    assert "x" in set(result.layers.tensor)


def test_an_end_is_never_rescaled_by_channel():
    proto = uneven()
    proto.graph.output.append(onnx.helper.make_tensor_value_info("hidden", 1, [1, 8, 6, 6]))
    data = [{"x": np.float32(each["x"] * UNEVEN[:, None, None])} for each in feeds(proto)]
    result = wb.quantize(proto, data, CODED.disable("protect_sensitive"))
    assert "Mul" not in ops(result.model)
    assert "an input or an output" in declined(result, "equalize")["first"]
    assert decibels(run(proto, data), by_hand(result.model, data)) > 10


def test_either_end_may_stay_float_and_so_may_the_layer_beside_it():
    bench = wb.Workbench(residual(), feeds(residual()))
    recipe = CODED.enable("keep_float", nodes=["first", "y"])
    for option, expected in (("inputs", ["float32", "uint8"]), ("outputs", ["uint8", "float32"])):
        result = bench.run(recipe.enable("integer_io", **{option: False}))
        assert end_types(result.model) == expected
        assert result.accuracy.worst_sqnr > 35


def test_masks_and_whole_numbers_keep_their_types():
    proto = model(
        """(float[1, 8] x, float[1, 8] mask) => (float[1, 8] y, int64[1, 1] best, int64[2] size) {
            a = MatMul(x, w) m = Add(a, mask) y = Softmax(m)
            best = ArgMax<axis = 1>(y) size = Shape(x) }""",
        w=(8, 8),
    )
    data = [each | {"mask": np.float32([[0] * 6 + [-1e9] * 2])} for each in feeds(proto)]
    result = wb.quantize(proto, data, CODED)
    assert end_types(result.model) == ["uint8", "float32", "uint8", "int64", "int64"]
    assert "integer_io leaves 'mask' float, since it holds a mask" in result.notes[0]
    assert result.accuracy.sqnr["y"] > 25


def test_it_needs_data():
    with pytest.raises(wb.WorkbenchError, match="integer_io needs calibration samples"):
        wb.quantize(residual(), None, CODED)


def test_such_a_file_is_compared_and_opened_again_with_float_data():
    data = feeds(residual())
    result = wb.quantize(residual(), data, CODED)
    compared = wb.compare(residual(), result.model, data)
    assert compared.accuracy.worst_sqnr == pytest.approx(result.accuracy.worst_sqnr)
    assert len(compared.layers) > 3
    assert "high" not in set(compared.diagnose().severity)
    again = wb.quantize(result.model, data, CODED, reference=residual())
    np.testing.assert_array_equal(by_hand(again.model, data), by_hand(result.model, data))


def test_a_file_that_is_written_again_still_says_its_steps():
    file = wb.quantize(residual(), data := feeds(residual()), CODED).model
    np.testing.assert_array_equal(by_hand(wb.quantize(file).model, data), by_hand(file, data))


def test_float16_ends_stay_and_it_says_so():
    proto = model(
        "(float16[1, 8] x) => (float16[1, 8] y) { y = MatMul(x, w) }", w=np.eye(8, dtype=np.float16)
    )
    assert "leaves 'x' float" in wb.quantize(proto, feeds(proto), CODED).notes[0]
