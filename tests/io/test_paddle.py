"""Tiny Paddle models, built here, must give in ONNX Runtime what they give in Paddle."""

import importlib.util
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import workbench as wb
from workbench.errors import WorkbenchError
from workbench.io.paddle import convert, is_paddle

RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.normal(size=(4, 3, 6, 6)).astype(np.float32)
FILTER = (RANDOM.normal(size=(4, 3, 3, 3)) * np.reshape([1, 0.1, 0, 3], (4, 1, 1, 1))).astype("f")
MATRIX = RANDOM.normal(size=(6, 5)).astype(np.float32)
FILTER_THRESHOLDS = np.abs(FILTER).max(axis=(1, 2, 3))
FILTER_CODES = np.rint(127 * FILTER / np.maximum(FILTER_THRESHOLDS, 1e-9).reshape(4, 1, 1, 1))


class Network:
    """A Paddle program, written one operator at a time."""

    def __init__(self, paddle):
        self.static = paddle.static
        self.program = self.static.Program()
        self.block = self.program.global_block()
        self.executor = self.static.Executor(paddle.CPUPlace())
        with self.static.program_guard(self.program):
            self.x = self.static.data("x", [-1, 3, 6, 6])

    def variable(self, **options):
        return self.block.create_var(name=f"v{len(self.block.vars)}", **options)

    def parameter(self, values, dtype=np.float32):
        values = np.atleast_1d(np.asarray(values, dtype))
        variable = self.variable(shape=values.shape, dtype=values.dtype, persistable=True)
        self.static.global_scope().var(variable.name).get_tensor().set(values, self.executor.place)
        return variable

    def op(self, kind, inputs, output="Out", into=None, **attributes):
        outputs = {output: into or self.variable(dtype="float32")}
        if kind.startswith(("fake_quantize", "fake_channel_wise_quantize")):
            outputs["OutScale"] = self.variable(dtype="float32")
        self.block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)
        return outputs[output]

    def conv(self, x, weight):
        geometry = {"strides": [1, 1], "paddings": [1, 1], "dilations": [1, 1], "groups": 1}
        return self.op("conv2d", {"Input": x, "Filter": weight}, "Output", **geometry)

    def matmul(self, x, weight):
        return self.op("matmul_v2", {"X": x, "Y": weight}, trans_x=False, trans_y=False)

    def fake(self, x, threshold, kind="fake_quantize_dequantize_moving_average_abs_max", **options):
        return self.op(
            kind, {"X": x, "InScale": self.parameter(threshold)}, is_test=True, **options
        )

    def fake_weight(self, values, axis):
        kind = "fake_channel_wise_quantize_dequantize_abs_max"
        return self.op(kind, {"X": self.parameter(values)}, quant_axis=axis)

    def linear(self, kinds, x, threshold, axis=-1, **options):
        zero = self.parameter(np.zeros_like(threshold))
        grid = {"Scale": self.parameter(threshold), "ZeroPoint": zero}
        for kind in kinds:
            x = self.op(kind, {"X": x, **grid}, "Y", quant_axis=axis, is_test=True, **options)
        return x

    def save(self, folder, *outputs):
        """Write the model into `folder`, and return what Paddle makes of the pictures."""
        self.static.save_inference_model(
            str(folder / "inference"), [self.x], list(outputs), self.executor, program=self.program
        )
        return self.executor.run(self.program, {"x": PICTURES}, list(outputs))


@pytest.fixture
def net():
    pytest.importorskip("paddle2onnx")
    import paddle

    paddle.enable_static()
    with paddle.static.scope_guard(paddle.static.Scope()):
        yield Network(paddle)


def assert_agrees(model, expected):
    import onnxruntime

    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for actual, wanted in zip(session.run(None, {"x": PICTURES}), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)


def operands(model, op_type):
    """The inputs of each such node: arrays for constants, None for the rest."""
    constants = {c.name: numpy_helper.to_array(c) for c in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type == op_type]
    return [[constants.get(name) for name in node.input] for node in nodes]


def weight_steps(model):
    return [step for codes, step, _ in operands(model, "DequantizeLinear") if codes is not None]


def test_a_paddle_model_is_known_by_its_program_file(tmp_path):
    (tmp_path / "model.onnx").touch()
    assert not is_paddle(tmp_path)
    assert not is_paddle(tmp_path / "model.onnx")
    assert not is_paddle(tmp_path / "absent.pdmodel")
    for name in ("__model__", "inference.pdmodel"):
        (tmp_path / name).touch()
        assert is_paddle(tmp_path)
        assert is_paddle(tmp_path / name)
    with pytest.raises(WorkbenchError, match=r"several Paddle models \(inference"):
        convert(tmp_path)


def test_without_the_extra_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    (tmp_path / "inference.pdmodel").touch()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(WorkbenchError, match=r"quant-workbench\[paddle\]"):
        convert(tmp_path)


def test_a_float_model_in_the_oldest_layout_converts_and_is_left_alone(net, tmp_path):
    weight = net.parameter(FILTER)
    expected = net.save(tmp_path, net.conv(net.x, weight))
    folder = tmp_path / "modèle à part"
    folder.mkdir()
    shutil.copy(tmp_path / "inference.pdmodel", folder / "__model__")
    shutil.copy(tmp_path / "inference.pdiparams", folder / weight.name)
    before = {file: file.read_bytes() for file in folder.iterdir()}

    model = convert(folder)

    assert_agrees(model, expected)
    assert not operands(model, "DequantizeLinear")
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_fake_operators_keep_activation_thresholds_and_compute_weight_steps(net, tmp_path):
    features = net.conv(net.fake(net.x, 1.5), net.fake_weight(FILTER, axis=0))
    features = net.fake(net.op("relu", {"X": features}), 20.0)
    expected = net.save(tmp_path, net.matmul(features, net.fake_weight(MATRIX, axis=1)))

    model = convert(tmp_path)

    assert_agrees(model, expected)
    _, steps, zero_points = zip(*operands(model, "QuantizeLinear"), strict=True)
    np.testing.assert_allclose(steps, [1.5 / 127, 20 / 127], rtol=1e-6)
    assert [(zero.dtype, zero) for zero in zero_points] == [(np.uint8, 128)] * 2
    of_filter, of_matrix = weight_steps(model)
    np.testing.assert_allclose(of_filter[[0, 1, 3]], FILTER_THRESHOLDS[[0, 1, 3]] / 127, rtol=1e-6)
    np.testing.assert_allclose(of_matrix, np.abs(MATRIX).max(axis=0) / 127, rtol=1e-6)
    assert of_filter[2] > 0
    assert len(operands(model, "Clip")) == 1  # the Relu's output needs none


def test_two_readers_keep_their_own_thresholds_under_one_tensor_name(net, tmp_path):
    weight = net.op("fake_quantize_dequantize_abs_max", {"X": net.parameter(FILTER)}, bit_length=4)
    quantized = net.fake(net.x, 1.0)
    first = net.conv(quantized, weight)
    second = net.conv(net.fake(net.x, 3.0, into=quantized), weight)
    expected = net.save(tmp_path, net.op("elementwise_sub", {"X": first, "Y": second}, axis=-1))

    model = convert(tmp_path / "inference.pdmodel")

    assert_agrees(model, expected)
    np.testing.assert_allclose(weight_steps(model), [FILTER_THRESHOLDS.max() / 7], rtol=1e-6)


def test_linear_operators_with_weights_as_codes_or_as_floats(net, tmp_path):
    pair = ["quantize_linear", "dequantize_linear"]
    codes = net.parameter(FILTER_CODES, np.int8)
    weight = net.linear(pair[1:], codes, FILTER_THRESHOLDS, axis=0)
    features = net.conv(net.linear(pair, net.x, 1.5), weight)
    observed = net.linear(pair, features, 0.5, only_observer=True)
    matrix = net.linear(pair, net.parameter(MATRIX), np.abs(MATRIX).max(axis=0), axis=1)
    expected = net.save(tmp_path, net.matmul(observed, matrix))

    model = convert(tmp_path)

    assert_agrees(model, expected)
    assert len(operands(model, "QuantizeLinear")) == 1
    assert [step.shape for step in weight_steps(model)] == [(4,), (5,)]


def test_float_weights_behind_quantize_linear_keep_their_stored_thresholds(net, tmp_path):
    pair, thresholds = ["quantize_linear", "dequantize_linear"], np.abs(MATRIX).max(axis=0) / 2
    matrix = net.linear(pair, net.parameter(MATRIX), thresholds, axis=1)
    expected = net.save(tmp_path, net.matmul(net.linear(pair, net.x, 3.0), matrix))

    model = convert(tmp_path)

    assert_agrees(model, expected)
    np.testing.assert_allclose(weight_steps(model), [thresholds / 127], rtol=1e-6)


def test_a_conversion_is_held_against_paddle_itself(net, tmp_path, monkeypatch):
    net.save(tmp_path, net.op("tanh", {"X": net.conv(net.x, net.parameter(FILTER))}))
    faulty = convert(tmp_path)
    next(node for node in faulty.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    monkeypatch.setattr("workbench.io.paddle.convert", lambda path: faulty)
    with pytest.raises(WorkbenchError, match="Converting it from Paddle changes"):
        wb.Workbench(tmp_path, PICTURES)


def test_a_frozen_model_that_rescales_after_each_layer(net, tmp_path):
    quantize = "fake_quantize_moving_average_abs_max"
    sums = net.conv(net.fake(net.x, 1.5, quantize), net.parameter(FILTER_CODES))
    inputs = {"X": sums, "Scales": [net.parameter(FILTER_THRESHOLDS), net.parameter(1.5)]}
    features = net.op("fake_channel_wise_dequantize_max_abs", inputs, quant_bits=[8, 8])
    threshold = float(np.abs(MATRIX).max())
    matrix = net.parameter(np.rint(127 * MATRIX / threshold))
    inputs = {"X": net.matmul(net.fake(features, 20.0, quantize), matrix)}
    inputs["Scale"] = net.parameter(20.0)
    result = net.op("fake_dequantize_max_abs", inputs, max_range=127 * 127 / threshold)
    expected = net.save(tmp_path, result)

    assert_agrees(convert(tmp_path), expected)


def test_an_activation_with_no_stored_threshold_is_refused(net, tmp_path):
    net.save(tmp_path, net.op("fake_quantize_dequantize_abs_max", {"X": net.x}))
    with pytest.raises(WorkbenchError, match="activation x 8 bits and one stored threshold"):
        convert(tmp_path)


def test_an_operator_that_the_converter_lacks_is_named(net, tmp_path):
    net.save(tmp_path, net.op("digamma", {"X": net.x}))
    with pytest.raises(WorkbenchError, match="digamma"):
        convert(tmp_path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("inference.pdiparams", lambda file: file.unlink(), "put inference.pdiparams beside it"),
        ("inference.pdiparams", lambda file: file.write_bytes(file.read_bytes()[:99]), "damaged"),
        ("inference.pdmodel", lambda file: file.write_text("<html>"), "not a Paddle program"),
    ],
)
def test_a_missing_or_damaged_file_is_explained(net, tmp_path, name, damage, message):
    net.save(tmp_path, net.conv(net.x, net.parameter(FILTER)))
    damage(tmp_path / name)
    with pytest.raises(WorkbenchError, match=message):
        convert(tmp_path)
