import numpy as np
import onnx
import pytest

import workbench as wb
from tests.models import declined, feeds, kernels, model, ops, run, sqnr

DENSE = model(
    """(float[N,8,128] x) => (float[N,8,128] y) {
        a = MatMul (x, w)  biased = Add (a, b)  r = Relu (biased)  y = MatMul (r, v) }""",
    w=(128, 128),
    v=(128, 128),
    b=(128,),
)
CONVS = model(
    """(float[1,32,6,6] x) => (float[1,32,1,1] y) {
        a = Conv (x, w, b)  r = Relu (a)  c = Conv (r, v)  s = Add (c, r)  h = HardSwish (s)
        d = Conv (h, u)  y = GlobalAveragePool (d) }""",
    **dict.fromkeys("wvu", (32, 32, 1, 1)),
    b=(32,),
)


def having(default="auto", target="onnxruntime", **options):
    return wb.Recipe(target).enable("formats", default=default, **options)


def formats(result):
    return dict(zip(result.formats.node, result.formats.format, strict=True))


def with_outlier():
    """A few channels are far larger than the others, and their weights are as much smaller."""
    gain = np.where(np.arange(128) % 32, 1, 1000).astype(np.float32)
    weight = np.random.default_rng(0).normal(size=(128, 64)) / gain[:, None]
    proto = model("(float[N,8,128] x) => (float[N,8,64] y) { y = MatMul (x, w) }", w=weight)
    return proto, [{"x": feed["x"] * gain} for feed in feeds(proto, 8)]


@pytest.mark.parametrize(
    ("name", "block", "kernel", "opset", "bits", "db"),
    [
        ("w8a8", 0, "MatMulIntegerToFloat", 17, 8, 30),
        ("w8a8-token", 0, "MatMulIntegerToFloat", 17, 8, 34),
        ("w8a16", 0, "MatMul", 21, 8, 38),
        ("w8", 0, "MatMul", 17, 8, 38),
        ("w8", 32, "MatMulNBits", 21, 9, 37),
        ("w4", 0, "MatMulNBits", 21, 5, 17),
        ("w4", 64, "MatMulNBits", 21, 4.5, 16),
        ("float", 0, "MatMul", 17, 32, 100),
    ],
)
def test_each_has_its_kernel_opset_size_and_accuracy(name, block, kernel, opset, bits, db):
    result = wb.quantize(DENSE, data := feeds(DENSE, 8), having(name, block=block))
    onnx.checker.check_model(result.model, full_check=True)
    assert formats(result) == {"a": name, "y": name}
    assert kernels(result)["y"] == kernel
    assert result.model.opset_import[0].version == opset
    assert result.size == sum(len(each.raw_data) for each in result.model.graph.initializer)
    assert 0 < result.size - 2 * 128 * 128 * bits / 8 < 3000
    assert sqnr(DENSE, result.model, data) > db


def test_a_name_beats_a_pattern_and_the_last_pattern_an_earlier_one():
    patterns = {"*": "float", "[ac]": "w8a16"}
    result = wb.quantize(CONVS, feeds(CONVS), having("w8", nodes={"a": "w4"}, patterns=patterns))
    assert formats(result) == {"a": "w4", "c": "w8a16", "d": "float"}


def test_keep_float_has_the_last_word():
    recipe = having("w4").enable("keep_float", nodes=["a"])
    assert formats(wb.quantize(DENSE, None, recipe)) == {"a": "float", "y": "w4"}


@pytest.mark.parametrize("name", ["w8", "w4", "w8a8-token"])
def test_weights_alone_leave_no_pair_and_no_dq_to_run(name):
    result = wb.quantize(CONVS, feeds(CONVS), having(name))
    assert not {"QuantizeLinear", "DequantizeLinear"} & set(ops(result.model))
    assert not {"Cast", "Gather"} & set(result.kernels.kernel)


def test_a_layer_that_cannot_have_its_format_gets_w8_and_says_why():
    narrow = model("(float[1,3,4,4] x) => (float[1,8,4,4] y) { y = Conv (x, w) }", w=(8, 3, 1, 1))
    for name, reason in (("w4", "fill no block"), ("w8a8-token", "has tokens")):
        result = wb.quantize(narrow, None, having(name))
        assert formats(result) == {"y": "w8"}
        assert reason in result.steps["formats"].changes.reason[0]


@pytest.mark.parametrize("recipe", [having(nodes={"c": "w8"}), having(nodes={"c": "w4"})])
def test_a_layer_between_integer_ones_still_computes_in_float(recipe):
    chain = "a = Conv (x, w)  c = Conv (a, v)  y = Conv (c, w)"
    weights = dict.fromkeys("wv", (32, 32, 1, 1))
    proto = model(f"(float[1,32,6,6] x) => (float[1,32,6,6] y) {{ {chain} }}", **weights)
    ran = kernels(wb.quantize(proto, feeds(proto), recipe))
    assert [ran[name] for name in "acy"] == ["QLinearConv", "Conv", "QLinearConv"]


@pytest.mark.parametrize(
    ("name", "block", "kernel"),
    [
        ("w4", 0, "MatMulNBits"),
        ("w8", 16, "MatMulNBits"),
        ("w8a8-token", 0, "MatMulIntegerToFloat"),
        ("w8", 0, "MatMul"),
    ],
)
@pytest.mark.parametrize("rows", ["N", "4"])
def test_a_product_between_pairs_has_the_kernel_of_its_format(name, block, kernel, rows):
    chain = "a = Conv (x, w)  m = MatMul (a, v)  r = Relu (m)  y = Conv (r, w)"
    shape = f"float[{rows},8,32]"
    proto = model(f"({shape} x) => ({shape} y) {{ {chain} }}", w=(8, 8, 1), v=(32, 32))
    result = wb.quantize(proto, data := feeds(proto), having(block=block, nodes={"m": name}))
    assert [kernels(result)[node] for node in "amy"] == ["QLinearConv", kernel, "QLinearConv"]
    assert sqnr(proto, result.model, data) > 18


@pytest.mark.parametrize(
    ("name", "kernel"), [("w4", "MatMulNBits"), ("w8a8-token", "Integer|QGemm")]
)
@pytest.mark.parametrize("shape", ["4,128", "N,128", "2,4,128"])
def test_a_bias_and_a_relu_do_not_spoil_that(name, kernel, shape):
    body = "m = MatMul (x, w)  s = Add (m, b)  r = Relu (s)  y = Neg (r)"
    proto = model(f"(float[{shape}] x) => (float[{shape}] y) {{ {body} }}", w=(128, 128), b=(128,))
    assert wb.quantize(proto, None, having(name)).kernels.kernel.str.contains(kernel).any()


def test_the_runtime_does_not_quantize_a_float_gemm_between_pairs():
    proto = model(
        """(float[N,32,1,1] x) => (float[N,32] y) {
            a = Conv (x, c)  f = Flatten (a)  p = GlobalAveragePool (a)  flat = Flatten (p)
            g = Gemm (flat, w, b)  y = Gemm (g, v, b) }""",
        c=(32, 32, 1, 1),
        w=(32, 32),
        v=(32, 32),
        b=(32,),
    )
    result = wb.quantize(
        proto, feeds(proto), having(nodes={"g": "float"}).disable("equalize", "smooth")
    )
    assert kernels(result)["g"] == "Gemm"


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("way", ["format", "bits"])
def test_sixteen_bit_activations_are_not_rounded_to_eight(target, way):
    """The small channels vanish in 8 bits, and the large one has no weight."""
    if target == "openvino":
        pytest.importorskip("openvino")
    weight = np.random.default_rng(0).normal(size=(128, 64)) * (np.arange(128) % 32 > 0)[:, None]
    proto = model("(float[N,8,128] x) => (float[N,8,64] y) { y = MatMul (x, w) }", w=weight)
    gain = np.where(np.arange(128) % 32, 1, 100).astype(np.float32)
    data = [{"x": feed["x"] * gain} for feed in feeds(proto)]
    recipe = having("w8a16", target)
    if way == "bits":
        recipe = wb.Recipe(target).enable("activation_ranges", bits=16)
    assert wb.quantize(proto, data, recipe.disable("smooth")).accuracy.worst_sqnr > 38


def test_one_reader_of_a_tensor_can_have_sixteen_bits():
    proto = model(
        "(float[N,16] x) => (float[N,16] q, float[N,16] k) { q = MatMul (x, w) k = MatMul (x, v) }",
        w=(16, 16),
        v=(16, 16),
    )
    result = wb.quantize(proto, feeds(proto), having(nodes={"q": "w8a16"}))
    assert formats(result) == {"q": "w8a16", "k": "w8a8"}


def test_the_block_kernel_is_said_to_round_its_input():
    row = wb.quantize(DENSE, None, having("w4")).kernels.set_index("node").loc["y"]
    assert row.integer
    assert "rounds its input to 8 bits" in row.reason


def test_tokens_of_any_size_are_as_exact_and_depend_on_no_other():
    quantized = wb.quantize(DENSE, None, having("w8a8-token")).model
    x = feeds(DENSE, 1)[0]["x"]
    sizes = np.array([0, 1, 1e3, 1, 1e6, 1, 1, 1e12], np.float32)[:, None]
    got, wanted = (run(m, [{"x": x * sizes}]).reshape(8, -1) for m in (quantized, DENSE))
    assert np.all(np.linalg.norm(got - wanted, axis=1) < np.linalg.norm(wanted, axis=1) / 30)
    assert np.array_equal(got[1], run(quantized, [{"x": x}]).reshape(8, -1)[1])
    assert run(quantized, [{"x": x[:0]}]).size == 0


def test_tokens_are_guarded_for_any_input():
    result = wb.quantize(DENSE, None, having("w8a8-token"))
    stored = map(onnx.numpy_helper.to_array, result.model.graph.initializer)
    codes = [each.astype(int) for each in stored if each.dtype == np.int8 and each.ndim == 2]
    assert [255 * np.abs(each[0::2] + each[1::2]).max() < 2**15 for each in codes] == [True, True]


@pytest.mark.parametrize(("name", "gain"), [("w8a8-token", 15), ("w8", 15), ("w4", 8)])
def test_smoothing_helps(name, gain):
    proto, data = with_outlier()
    on, off = (
        sqnr(proto, wb.quantize(proto, data, recipe).model, data)
        for recipe in (having(name), having(name).disable("smooth"))
    )
    assert on > off + gain


def test_healthy_weights_get_no_mul():
    result = wb.quantize(DENSE, feeds(DENSE), having("w8"))
    assert "Mul" not in set(result.kernels.kernel)
    assert all("alone are rounded" in why for why in declined(result, "smooth").values())


@pytest.mark.parametrize("name", ["w8", "w4"])
@pytest.mark.parametrize("repair", ["adaptive_rounding", "bias_correction"])
def test_repairs_help_weights_alone(name, repair):
    """The inputs are correlated and far from zero, and the blocks differ in size."""
    random = np.random.default_rng(0)
    weight = random.normal(size=(128, 32)) * np.repeat([1, 4, 0.5, 2], 32)[:, None]
    proto = model("(float[N,128] x) => (float[N,32] y) { y = Gemm (x, w, b) }", w=weight, b=(32,))
    x = (random.normal(size=(4096, 8)) @ random.normal(size=(8, 128)) + 8).astype(np.float32)
    data, plain = [{"x": rows} for rows in x.reshape(8, -1, 128)], having(name)
    plain = plain.disable("smooth", "equalize", "bias_correction", "protect_sensitive")
    on, off = (
        sqnr(proto, wb.quantize(proto, data, recipe).model, data, optimize=False)
        for recipe in (plain.enable(repair), plain)
    )
    assert on > off + 5


def test_a_change_of_format_reads_no_data(monkeypatch):
    start = having(nodes={"c": "float"}).enable("adaptive_rounding")
    bench = wb.Workbench(CONVS, feeds(CONVS), recipe=start)
    bench.run()
    monkeypatch.setattr("workbench.runtime.session.Session.__call__", None)
    for name in ("w8a8", "w8a16", "w8", "w4"):
        assert formats(bench.run(start.enable("formats", nodes={"c": name})))["c"] == name


@pytest.mark.parametrize(
    ("recipe", "data", "message"),
    [
        (having("w4", "tensorrt"), True, "TensorRT.* has no format w4"),
        (having(target="tensorrt", nodes={"a": "w8a16"}), True, "has no format w8a16"),
        (having(target="tensorrt"), False, "needs calibration samples"),
        (having("w8a16"), False, "w8a16 needs calibration samples"),
        (having(nodes={"z": "w8"}), False, "Unknown node, for formats"),
    ],
)
def test_what_cannot_be_had_is_refused(recipe, data, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.quantize(DENSE, feeds(DENSE, 2) if data else None, recipe)


def test_names_that_choose_nothing_are_reported():
    notes = wb.quantize(DENSE, None, having(nodes={"r": "w8"}, patterns={"z*": "w4"})).notes
    assert "no node with weights matches 'z*'" in notes[1]
    assert "'r' has no weights" in notes[2]
