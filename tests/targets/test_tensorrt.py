import struct

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import workbench as wb
from tests.models import feeds, model, ops, run, sqnr, step_of
from tests.targets.networks import residual, sources, uneven

RECIPE = wb.Recipe("tensorrt").disable("smooth")


def quantized(proto, recipe=RECIPE):
    return wb.quantize(proto, feeds(proto), recipe)


def exported(result, folder):
    result.save_calibration_cache(folder / "steps.cache", folder / "float.onnx")
    header, *lines = (folder / "steps.cache").read_text(encoding="utf-8").splitlines()
    assert header == "TRT-8601-EntropyCalibration2"
    entries = (line.split(": ") for line in lines)
    steps = {name: struct.unpack(">f", bytes.fromhex(digits))[0] for name, digits in entries}
    return steps, onnx.load(folder / "float.onnx")


def test_every_pair_is_int8_around_zero_and_only_weights_have_channels():
    proto = quantized(residual()).model
    constants = {each.name: numpy_helper.to_array(each) for each in proto.graph.initializer}
    pairs = [node for node in proto.graph.node if node.op_type == "DequantizeLinear"]
    assert len(pairs) > 4
    for codes, step, zero_point in (node.input for node in pairs):
        assert constants[zero_point].dtype == np.int8
        assert not constants[zero_point].any()
        assert constants[step].shape == (constants[codes].shape[:1] if codes in constants else ())
        if codes in constants:
            rows = constants[codes].reshape(len(constants[step]), -1)
            assert (np.abs(rows).max(axis=1) == 127).all()


def test_a_layer_has_pairs_on_its_inputs_a_float_bias_and_none_on_its_output():
    proto = quantized(residual()).model
    assert sources(proto, "second") == ["DequantizeLinear", "DequantizeLinear", "constant"]
    assert sources(proto, "inner") == ["Conv"]
    assert proto.graph.node[-1].op_type == "Gemm"


@pytest.mark.parametrize("skip", ["Identity(stem)", "Conv(stem, projection)"])
def test_a_residual_add_has_a_pair_on_its_skip_alone(skip):
    proto = quantized(residual(skip)).model
    assert sources(proto, "sum") == ["Conv", "DequantizeLinear"]
    assert sources(proto, "block") == ["Add"]


def test_without_residual_qdq_the_skip_is_float():
    proto = quantized(residual(), RECIPE.disable("residual_qdq")).model
    assert sources(proto, "sum") == ["Conv", "Relu"]


def test_an_average_pool_has_pairs_on_both_sides():
    proto = quantized(residual()).model
    assert sources(proto, "pooled") == sources(proto, "flat") == ["DequantizeLinear"]


def test_accuracy_is_that_of_the_file_as_written_and_says_that_it_is_simulated():
    proto = residual()
    result, data = quantized(proto), feeds(proto)
    by_the_standard = ReferenceEvaluator(onnx.version_converter.convert_version(result.model, 19))
    actual = np.concatenate([by_the_standard.run(None, feed)[0].ravel() for feed in data])
    expected = run(proto, data)
    decibels = 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
    assert result.accuracy.sqnr["y"] == pytest.approx(decibels, abs=0.1)
    assert decibels > 30
    assert "simulated" in str(result.accuracy)


def test_nothing_is_said_of_time_or_kernels():
    result = quantized(residual())
    assert result.latency is None
    assert result.kernels.empty
    assert result.runtime_model is None


def test_a_threshold_of_one_is_written_as_tensorrt_writes_it(tmp_path):
    proto = model("(float[1, 2] x) => (float[1, 2] y) { y = MatMul(x, w) }", w=np.eye(2))
    recipe = RECIPE.enable("activation_ranges", method="minmax")
    exported(wb.quantize(proto, np.float32([[1, -0.5]]), recipe), tmp_path)
    assert b"\nx: 3c010204\n" in (tmp_path / "steps.cache").read_bytes()


def test_the_cache_has_the_planned_steps_and_both_sides_of_each_layer(tmp_path):
    result = quantized(residual())
    steps, _ = exported(result, tmp_path)
    assert steps.keys() == {"x", "stem", "inner", "branch", "block", "pooled", "flat", "y"}
    assert steps["block"] == step_of(result, "block")


def test_a_layer_kept_float_has_no_step_for_its_input(tmp_path):
    result = quantized(residual(), RECIPE.enable("keep_float", nodes=["branch"]))
    assert "inner" not in exported(result, tmp_path)[0]


@pytest.mark.parametrize(("activation", "rescaling"), [("Relu", "equalize"), ("Tanh", "smooth")])
def test_the_steps_fit_the_float_model_after_rescaling(tmp_path, activation, rescaling):
    proto = uneven(activation)
    result = quantized(proto, RECIPE.enable(rescaling).enable("activation_ranges", method="minmax"))
    assert (result.steps[rescaling].changes.action != "declined").any()
    steps, written = exported(result, tmp_path)

    assert "DequantizeLinear" not in ops(written)
    assert sqnr(proto, written, feeds(proto)) > 100
    assert written.graph.node[-1].input[0] in steps
    evaluator = ReferenceEvaluator(written)
    for tensor, step in steps.items():
        largest = max(np.abs(evaluator.run([tensor], feed)[0]).max() for feed in feeds(proto))
        assert 127 * step == pytest.approx(largest, rel=1e-3), tensor


def with_name(proto, old, new):
    for node in proto.graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    for value in proto.graph.input:
        value.name = new if value.name == old else value.name
    return proto


@pytest.mark.parametrize(
    ("name", "kept"),
    [("onnx::Conv_1:0", True), ("隠れ 層", True), ("a\nx: 3f800000", False), ("a: b", False)],
)
def test_any_name_of_a_tensor_takes_one_line(tmp_path, name, kept):
    proto = with_name(uneven(), "hidden", name)
    steps, written = exported(quantized(proto), tmp_path)
    hidden = written.graph.node[-1].input[0]
    assert steps.keys() == {"x", hidden, "y"}
    assert (hidden == name) == kept
    assert sqnr(proto, written, feeds(proto)) > 100


@pytest.mark.parametrize(
    ("name", "recipe", "path", "message"),
    [
        ("x", wb.Recipe(), "float.onnx", 'target="tensorrt"'),
        ("x", RECIPE.enable("activation_ranges", bits=16), "float.onnx", "16 bits"),
        ("x", RECIPE.disable("compute_qdq"), "float.onnx", "would be empty"),
        ("x\n", RECIPE, "float.onnx", "cannot hold the name"),
        ("x", RECIPE, "steps.cache", "a file of its own"),
        ("x", RECIPE, "missing/float.onnx", "Cannot write"),
    ],
)
def test_a_refused_export_leaves_the_earlier_cache(tmp_path, name, recipe, path, message):
    (cache := tmp_path / "steps.cache").write_text("earlier")
    result = quantized(with_name(uneven(), "x", name), recipe)
    with pytest.raises(wb.WorkbenchError, match=message):
        result.save_calibration_cache(cache, tmp_path / path)
    assert list(tmp_path.iterdir()) == [cache]
    assert cache.read_text() == "earlier"


def test_layers_and_the_report_do_not_depend_on_how_another_runtime_fuses(tmp_path):
    text = """(float[1,4,16] x) => (float[1,4,16] y) {
        m = MatMul (x, w)  a = Add (m, b)  r = Relu (a)  y = MatMul (r, w) }"""
    proto = model(text, w=(16, 16), b=(16,))
    result = wb.quantize(proto, feeds(proto), wb.Recipe("tensorrt"))
    assert result.layers.tensor.tolist() == ["x", "r"]
    assert result.layers.cumulative_sqnr.between(30, 50).all()
    result.report(tmp_path / "report.html")
    assert "Error along the network" in (tmp_path / "report.html").read_text()
