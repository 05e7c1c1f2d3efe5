"""A weight is stored once, whatever reads it, and a result is no larger for how it was stored."""

from importlib.util import find_spec

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.models import declined, feeds, kernels, model, sqnr, step_of

OPENVINO = pytest.param(
    "openvino", marks=pytest.mark.skipif(not find_spec("openvino"), reason="needs its extra")
)
RANDOM = np.random.default_rng(0)
UNEVEN = np.geomspace(0.05, 20, 128)


def weights(proto):
    """Return the type of each stored array that is as large as the smallest weight here."""
    large = (each for each in proto.graph.initializer if np.prod(each.dims) >= 64 * 64)
    return sorted(str(onnx.helper.tensor_dtype_to_np_dtype(each.data_type)) for each in large)


def repeated(block, signature="float[16,128]", times=4, **constants):
    body = " ".join(block.format(i=i, x=f"h{i - 1}" if i else "x") for i in range(times))
    return model(f"({signature} x) => ({signature} h{times - 1}) {{ {body} }}", **constants)


def quantized(proto, recipe=None, data=None, least=25):
    data, recipe = data or feeds(proto), recipe or wb.Recipe()
    result = wb.quantize(proto, data, recipe)
    onnx.checker.check_model(result.model, full_check=True)
    assert sqnr(proto, result.model, data, recipe.target == "onnxruntime") > least
    return result


DENSE = repeated(
    "n{i} = LayerNormalization ({x}, g) m{i} = MatMul (n{i}, w) h{i} = Tanh (m{i})",
    g=UNEVEN,
    w=RANDOM.standard_normal((128, 128)) / UNEVEN[:, None] / 16,
)
CONV = {"signature": "float[1,32,6,6]", "w": (32, 32, 3, 3), "b": (32,)}
SHARING = {
    "smoothed": DENSE,
    "with a bias": repeated(
        "m{i} = MatMul ({x}, w) a{i} = Add (m{i}, b) h{i} = Tanh (a{i})", w=(128, 128), b=(128,)
    ),
    "with alpha": repeated("m{i} = Gemm <alpha = 0.5> ({x}, w) h{i} = Tanh (m{i})", w=(128, 128)),
    "by other names": repeated(
        "v{i} = Identity (w) m{i} = MatMul ({x}, v{i}) h{i} = Tanh (m{i})", w=(128, 128)
    ),
    "transposed": repeated(
        "v{i} = Transpose (w) m{i} = MatMul ({x}, v{i}) h{i} = Tanh (m{i})", w=(128, 128)
    ),
    "on its own result": repeated(
        "c{i} = Conv <pads = [1,1,1,1]> ({x}, w, b) h{i} = Relu (c{i})", **CONV
    ),
    "with one norm": repeated(
        """c{i} = Conv <pads = [1,1,1,1]> ({x}, w) n{i} = BatchNormalization (c{i}, g, b, b, g)
        h{i} = Relu (n{i})""",
        g=np.geomspace(0.5, 2, 32),
        **CONV,
    ),
    "with a norm each": repeated(
        """c{i} = Conv <pads = [1,1,1,1]> ({x}, w)
        n{i} = BatchNormalization (c{i}, g{i}, b, b, g{i}) h{i} = Relu (n{i})""",
        **{f"g{i}": RANDOM.uniform(0.5, 2, 32) for i in range(4)},
        **CONV,
    ),
}


@pytest.mark.parametrize("rounding", [False, True], ids=["nearest", "adaptive"])
@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "tensorrt"])
@pytest.mark.parametrize("name", SHARING)
def test_layers_that_share_a_weight_share_its_codes(name, target, rounding):
    recipe = wb.Recipe(target).enable("adaptive_rounding") if rounding else wb.Recipe(target)
    result = quantized(SHARING[name], recipe)
    assert weights(result.model) == ["int8"]
    if target == "onnxruntime":
        assert result.kernels.query("op in ['Conv', 'Gemm', 'MatMul']").integer.sum() == 4


def test_a_shared_weight_still_takes_outliers_off_all_its_inputs():
    with_it, without = (
        sqnr(DENSE, wb.quantize(DENSE, feeds(DENSE), recipe).model, feeds(DENSE, seed=2))
        for recipe in (wb.Recipe(), wb.Recipe().disable("smooth"))
    )
    assert with_it > without + 15


def test_its_steps_are_safe_for_the_reader_that_needs_the_widest():
    """A pair of large weights can overflow under the first input, but not under the second."""
    text = """(float[16,64] x) => (float[16,64] y, float[16,64] z) {
        quiet = Mul (x, mask)  z = MatMul (quiet, w)  y = MatMul (x, w) }"""
    w = np.full((64, 64), 0.01)
    w[:2] = 1
    proto = model(text, w=w, mask=np.r_[0, 0, np.ones(62)])
    recipe = wb.Recipe().disable("smooth", "fold_batchnorm", "protect_sensitive")
    result = wb.quantize(proto, feeds(proto), recipe)
    assert list(declined(result, "saturation_guard")) == ["z"]
    assert weights(result.model) == ["int8"]
    alone = wb.quantize(proto, feeds(proto), recipe.enable("keep_float", nodes=["z"]))
    np.testing.assert_array_equal(step_of(result, "w"), step_of(alone, "w"))
    assert result.graph.constants["w/codes"].max() < 80


def test_a_norm_is_folded_into_a_shared_weight_only_if_all_readers_have_it():
    assert not declined(quantized(SHARING["with one norm"]), "fold_batchnorm")
    reasons = declined(quantized(SHARING["with a norm each"]), "fold_batchnorm")
    assert len(reasons) == 4
    assert "shares a weight" in reasons["n0"]


@pytest.mark.parametrize("target", ["onnxruntime", OPENVINO, "tensorrt"])
def test_a_reader_that_is_kept_float_keeps_the_floats_and_the_others_round_those(target):
    recipe = wb.Recipe(target).enable("keep_float", nodes=["m1"]).enable("adaptive_rounding")
    result = quantized(DENSE, recipe)
    assert weights(result.model) == ["float32"]
    assert "could not take the same codes" in declined(result, "adaptive_rounding")["m0"]
    if target != "tensorrt":
        integer = result.kernels.query("op == 'MatMul'").groupby("node").integer.any()
        assert integer.to_dict() == {"m0": True, "m1": False, "m2": True, "m3": True}


TIED = model(
    """(int64[16] x) => (float[16,512] scaled) {
        e = Gather (table, x)  h = Tanh (e)  t = Transpose (table)
        y = MatMul (h, t)  scaled = Mul (y, gain) }""",
    table=(512, 64),
    gain=0.125,
)


@pytest.mark.parametrize("node", ["e", "y"])
def test_a_table_is_not_stored_again_for_a_float_transpose(node):
    data = [{"x": RANDOM.integers(0, 512, 16)} for _ in range(16)]
    result = quantized(TIED, wb.Recipe().enable("keep_float", nodes=[node]), data)
    assert weights(result.model) == ["float32"]
    assert (kernels(result)["y"] == "QGemm") == (node == "e")


def test_two_lookups_and_a_layer_read_one_table():
    text = """(int64[16] x, int64[16] before) => (float[16,512] y) {
        a = Gather (table, x)  b = Gather (table, before)  s = Sub (a, b)
        y = Gemm <transB = 1> (s, table) }"""
    data = [{name: RANDOM.integers(0, 512, 16) for name in ("x", "before")} for _ in range(16)]
    assert weights(quantized(model(text, table=(512, 64)), data=data).model) == ["int8"]


BRANCH = """{0} () => (float[16,128] {0}) {{
    {0}e = Gather (table, ids)  {0}s = {1} (x, {0}e)  {0}n = LayerNormalization ({0}s, g)
    {0} = MatMul ({0}n, w) }}"""
MERGED = model(
    f"""(float[16,128] x, int64[16] ids, bool cached) => (float[16,128] y) {{
        y = If (cached) <then_branch = {BRANCH.format("a", "Add")},
                         else_branch = {BRANCH.format("b", "Sub")}> }}""",
    table=(64, 128),
    g=UNEVEN,
    w=RANDOM.standard_normal((128, 128)) / UNEVEN[:, None] / 16,
)


def taking(*flags):
    return [
        {"x": x, "ids": RANDOM.integers(0, 64, 16), "cached": np.array(flag)}
        for x in RANDOM.standard_normal((16, 16, 128), np.float32)
        for flag in flags
    ]


@pytest.mark.parametrize("flags", [(True,), (True, False)], ids=["one taken", "both taken"])
def test_branches_share_their_weights(flags):
    result = quantized(MERGED, data=taking(*flags), least=30)
    assert weights(result.model) == ["int8", "int8"]
    assert sqnr(MERGED, result.model, taking(False)) > 30
    for keep in ("all", "placement", "none"):
        recipe = wb.Recipe().enable("import_qdq", keep=keep)
        again = wb.quantize(result.model, taking(*flags), recipe).model
        assert weights(again) == ["int8", "int8"]
        assert sqnr(MERGED, again, taking(True, False)) > 28


def test_a_branch_with_no_integer_kernel_reads_codes_from_outside():
    wide = wb.Recipe().enable("activation_ranges", bits=16)
    assert weights(quantized(MERGED, wide, taking(True, False), 35).model) == ["int8", "int8"]


def test_a_branch_never_taken_pays_nothing_for_reading_codes():
    result = wb.quantize(MERGED, taking(True), evaluation=taking(False))
    serving = result.kernels.query("serves == 'y/else_branch/b'")
    assert dict(zip(serving.kernel, serving.reason, strict=True)) == {
        "Mul": "it rescales channels",
        "MatMul": "only its weight is quantized",
    }


def half(*shape):
    return (RANDOM.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float16)


def test_what_stays_float_stays_in_float16_behind_its_cast():
    text = """(float[64,128] x) => (float[64,128] y) {
        w = Cast <to = 1> (stored)  p = Cast <to = 1> (places)
        m = MatMul (x, w)  y = Sub (m, p) }"""
    proto = model(text, stored=half(128, 128), places=half(64, 128))
    result = quantized(proto)
    assert weights(result.model) == ["float16", "int8"]
    assert result.float_size == 2 * (128 + 64) * 128
    assert "Cast" not in set(result.kernels.kernel)
    plain = quantized(proto, wb.Recipe().disable("compute_qdq"), least=100)
    assert plain.size == plain.float_size


def test_a_float16_weight_goes_back_to_float16_after_folding_and_equalizing():
    text = """(float16[1,64,6,6] x) => (float16[1,64,6,6] y) {
        c = Conv (x, w0)  n = BatchNormalization (c, g, b, b, one)  r = Relu (n)
        y = Conv (r, w1) }"""
    proto = model(
        text,
        w0=half(64, 64, 1, 1),
        w1=half(64, 64, 1, 1),
        g=np.geomspace(0.05, 4, 64).astype(np.float16),
        b=np.zeros(64, np.float16),
        one=np.ones(64, np.float16),
    )
    data = [{"x": feed["x"].astype(np.float16)} for feed in feeds(proto)]
    result = quantized(proto, wb.Recipe().enable("keep_float", nodes=["c"]), data)
    assert "equalized" in set(result.steps["equalize"].changes.action)
    assert weights(result.model) == ["float16", "int8"]


@pytest.mark.parametrize(
    "stored",
    [half(64, 64, 1, 1), RANDOM.integers(-99, 99, (64, 64, 1, 1), np.int8)],
    ids=["float16", "int8"],
)
def test_a_fold_changes_neither_the_type_of_a_stored_weight_nor_what_it_computes(stored):
    text = """(float[1,64,2,2] x) => (float[1,64,2,2] y) {
        w = Cast <to = 1> (stored)  c = Conv (x, w)  y = Mul (c, gain) }"""
    proto = model(text, stored=stored, gain=np.geomspace(1e-7, 1e7, 64).reshape(-1, 1, 1))
    result = quantized(proto, wb.Recipe().disable("compute_qdq"), least=110)
    assert len(result.steps["fold_batchnorm"].changes) == 1
    assert weights(result.model) == [stored.dtype.name]


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_grouped_weight_is_rescaled_in_the_file_as_it_is_in_the_plan(op):
    text = f"""(float[1,64,3,3] x) => (float[1,C,H,W] y) {{ w = Cast <to = 1> (stored)
        a = Mul (x, inner)  c = {op} <group = 2> (a, w)  y = Mul (c, outer) }}"""
    gains = {name: RANDOM.uniform(1, 2, (64, 1, 1)) for name in ("inner", "outer")}
    proto = model(text, stored=half(64, 32, 3, 3), **gains)
    assert weights(quantized(proto, wb.Recipe().disable("compute_qdq"), least=110).model) == [
        "float16"
    ]


def test_a_shared_addend_is_not_stored_again_for_each_correction():
    block = "m{i} = MatMul ({x}, w) a{i} = Add (m{i}, b) h{i} = Tanh (a{i})"
    result = quantized(repeated(block, "float[64,64]", w=(64, 64), b=(64, 64)))
    assert set(result.steps["bias_correction"].changes.action) == {"corrected"}
    assert weights(result.model) == ["float32", "int8"]


def test_slices_that_overlap_take_no_more_than_the_whole():
    block = "v{i} = Slice (w, from{i}, to{i}) m{i} = MatMul ({x}, v{i}) h{i} = Tanh (m{i})"
    ends = {f"{end}{i}": [i + rows] for i in range(8) for end, rows in (("from", 0), ("to", 128))}
    assert weights(quantized(repeated(block, times=8, w=(136, 128), **ends)).model) == ["float32"]
