"""A result has its original's opset and IR version, raised only as far as its pairs need."""

import copy
import os
import subprocess

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

import workbench as wb
from tests.models import feeds, kernels, model, ops, run, sqnr
from workbench.io import downgrade

FLOAT = wb.Recipe().disable("compute_qdq", "pool_qdq")


def versions(proto):
    onnx.checker.check_model(proto, full_check=True)
    return next(each.version for each in proto.opset_import if not each.domain), proto.ir_version


def conv(opset, ir):
    text = "(float[1,8,4,4] x) => (float[1,8,4,4] y) { c = Conv (x, w, b)  y = Relu (c) }"
    proto = model(text, opset, w=(8, 8, 1, 1), b=(8,))
    proto.ir_version = ir
    return proto


@pytest.mark.parametrize(
    ("given", "recipe", "expected"),
    [
        ((13, 7), wb.Recipe(), (13, 7)),
        ((17, 8), wb.Recipe("tensorrt"), (17, 8)),
        ((19, 9), wb.Recipe("openvino"), (19, 9)),
        ((22, 10), wb.Recipe(), (22, 10)),
        ((11, 6), wb.Recipe(), (13, 7)),
        ((11, 6), wb.Recipe().disable("channel_scales"), (11, 6)),
        ((12, 8), FLOAT, (12, 8)),
        ((9, 4), FLOAT, (11, 6)),
        ((13, 7), wb.Recipe().enable("activation_ranges", bits=16), (21, 10)),
    ],
)
def test_it_is_raised_only_as_far_as_the_pairs_need(given, recipe, expected):
    proto = conv(*given)
    result = wb.quantize(proto, feeds(proto), recipe)
    assert versions(result.model) == expected
    assert versions(result.steps["subgraph_qdq"].before) == (max(given[0], 11), max(given[1], 6))
    assert sqnr(proto, result.model, feeds(proto), optimize=False) > 30


CHANGED = [
    (11, "y = ReduceSum <axes = [1], keepdims = 0> (x)"),
    (11, "u = Unsqueeze <axes = [0]> (x)  y = Squeeze <axes = [1]> (u)"),
    (11, "y, z = Split <axis = 1, split = [1, 3]> (x)"),
    (11, "y = Softmax (x)"),
    (11, "y = LogSoftmax <axis = 3> (x)"),
    (11, "y, mask = Dropout <ratio = 0.25> (x)"),
    (11, 'y = Resize <mode = "linear"> (x, nothing, twice)'),
    (12, "y = BatchNormalization (x, g, g, g, g)"),
    (13, "y, z = Split <axis = 1> (x)"),
    (13, "y = RoiAlign (x, box, first)"),
    (17, "y = ReduceMean <axes = [2, 3]> (x)"),
    (17, "y = ReduceMax (x)"),
    (17, "y = DFT (x)"),
    (17, "y = DFT <axis = 2, inverse = 1> (x)"),
    (16, 'y = GridSample <mode = "bicubic"> (x, x)'),
    (16, "y = GridSample (x, x)"),
]


@pytest.mark.parametrize(("opset", "body"), CHANGED)
def test_an_operator_whose_schema_has_changed_means_what_it_did(opset, body):
    constants = {"nothing": np.empty(0), "twice": [1.0, 1, 2, 2], "g": np.arange(1.0, 5)}
    constants |= {"box": [[0.0, 0, 1, 4]], "first": [0]}
    used = {name: values for name, values in constants.items() if f" {name}" in body}
    proto = model(f"(float[1,4,6,2] x) => (y) {{ {body} }}", opset, **used)
    proto = onnx.shape_inference.infer_shapes(proto)
    written = wb.quantize(proto, data := feeds(proto, 2), FLOAT).model
    assert versions(written) == (opset, 8)
    np.testing.assert_allclose(run(written, data), run(proto, data), rtol=1e-5, atol=1e-6)


ENCODER = model(
    """(float[1,N,32] x) => (float[1,N,32] y) {
        mean = ReduceMean <axes = [-1]> (x)  centred = Sub (x, mean)  square = Pow (centred, two)
        variance = ReduceMean <axes = [-1]> (square)  safe = Add (variance, tiny)
        spread = Sqrt (safe)  unit = Div (centred, spread)  scaled = Mul (unit, g)
        normed = Add (scaled, b)
        h = MatMul (normed, w)
        over = Div (h, root)  erf = Erf (over)  gate = Add (erf, one)  gated = Mul (h, gate)
        gelu = Mul (gated, half)
        y = MatMul (gelu, v) }""",
    13,
    two=2.0,
    tiny=1e-5,
    root=2**0.5,
    one=1.0,
    half=0.5,
    g=np.geomspace(0.5, 2, 32),
    b=(32,),
    w=(32, 32),
    v=(32, 32),
)
ACTIVATIONS = {
    "HardSigmoid": "a = Add (h, three)  c = Clip (a, zero, six)  m = Mul (h, c)  r = Div (m, six)",
    "Gelu": "d = Div (h, root) e = Erf (d) a = Add (e, one) m = Mul (h, a) r = Mul (m, half)",
    "FastGelu": """p = Pow (h, three) k = Mul (p, cubic) s = Add (h, k) u = Mul (s, slope)
        t = Tanh (u) a = Add (t, one) m = Mul (h, a) r = Mul (m, half)""",
}


def between_convs(body):
    numbers = {"three": 3.0, "zero": 0.0, "six": 6.0, "root": 2**0.5, "one": 1.0, "half": 0.5}
    numbers |= {"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5}
    text = f"(float[1,8,4,4] x) => (float[1,8,4,4] y) {{ h = Conv (x, w) {body} y = Conv (r, w) }}"
    return model(
        text,
        13,
        w=(8, 8, 1, 1),
        **{k: v for k, v in numbers.items() if f" {k})" in body or f" {k}," in body},
    )


def test_what_was_fused_is_written_out_and_the_runtime_fuses_it_again():
    result = wb.quantize(ENCODER, feeds(ENCODER))
    assert len(result.steps["fuse_activations"].changes) == 2
    assert versions(result.model) == (13, 8)
    assert {"LayerNormalization", "Gelu"} <= set(result.kernels.kernel) - set(ops(result.model))
    assert sqnr(ENCODER, result.steps["fuse_activations"].after, feeds(ENCODER)) > 100


@pytest.mark.parametrize("kernel", ACTIVATIONS)
def test_so_it_is_after_a_pair(kernel):
    proto = between_convs(ACTIVATIONS[kernel])
    result = wb.quantize(proto, feeds(proto), wb.Recipe().disable("elementwise_qdq"))
    assert versions(result.model) == (13, 8)
    assert kernel in set(result.kernels.kernel)
    assert kernels(result)["h"] == kernels(result)["y"] == "QLinearConv"
    assert sqnr(proto, result.steps["fuse_activations"].after, feeds(proto)) > 100


def test_a_change_in_writing_cannot_pass(monkeypatch):
    monkeypatch.setitem(
        downgrade._CHANGED_MEANING, "Softmax", (13, lambda _, node: node.with_attributes(axis=1))
    )
    proto = model("(float[1,4,6] x) => (float[1,4,6] y) { y = Softmax <axis = 2> (x) }", 11)
    with pytest.raises(wb.WorkbenchError, match="Writing it in its own opset changes"):
        wb.quantize(proto, feeds(proto))


def in_float16(proto):
    return convert_float_to_float16(copy.deepcopy(proto), disable_shape_infer=True)


RUN = """
import sys, numpy, onnxruntime
assert onnxruntime.__version__.startswith("1.17.")
session = onnxruntime.InferenceSession(sys.argv[1])
numpy.save(sys.argv[3], session.run(None, dict(numpy.load(sys.argv[2])))[0])
"""


@pytest.mark.skipif("WORKBENCH_OLD_RUNTIME" not in os.environ, reason="it names no other Python")
@pytest.mark.parametrize(
    "proto",
    [ENCODER, in_float16(ENCODER), *map(between_convs, ACTIVATIONS.values())],
    ids=["encoder", "float16", *ACTIVATIONS],
)
@pytest.mark.parametrize("name", ["auto", "w8a8-token"])
def test_it_runs_on_onnx_runtime_1_17(proto, name, tmp_path):
    data, files = feeds(proto), [tmp_path / name for name in ("model.onnx", "x.npz", "y.npy")]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(proto.graph.input[0].type.tensor_type.elem_type)
    data = [{"x": feed["x"].astype(dtype)} for feed in data]
    wb.quantize(proto, data, wb.Recipe().enable("formats", default=name)).save(files[0])
    np.savez(files[1], **data[0])
    subprocess.run([os.environ["WORKBENCH_OLD_RUNTIME"], "-c", RUN, *files], check=True)
    expected = run(proto, data[:1])
    assert np.linalg.norm(np.load(files[2]).ravel() - expected) < np.linalg.norm(expected) / 20
