"""Every format survives its file: imported again, as external data, and in the tables."""

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.models import feeds, model, run, sqnr
from workbench import plots
from workbench.io import write

NETWORK = model(
    """(float[N,40,3,3] x) => (float[N,24] y) {
        c = Conv (x, k)  p = GlobalAveragePool (c)  f = Flatten (p)
        a = Gemm <transB = 1> (f, w, b)  r = Relu (a)  m = MatMul (r, v)  y = MatMul (m, u) }""",
    k=(48, 40, 1, 1),
    w=(64, 48),
    b=(64,),
    v=(64, 40),
    u=(40, 24),
)
DATA = feeds(NETWORK, 8)
CHOICES = [("w8a8-token", 0), ("w8a16", 0), ("w8", 0), ("w8", 16), ("w4", 0)]


def quantized(name, block=0, target="onnxruntime"):
    return wb.quantize(
        NETWORK, DATA, wb.Recipe(target).enable("formats", default=name, block=block)
    )


@pytest.mark.parametrize("data", [None, DATA], ids=["no data", "data"])
@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(("name", "block"), CHOICES)
def test_importing_gives_the_same_formats_and_values(name, block, target, data):
    result = quantized(name, block, target)
    again = wb.quantize(result.model, data, wb.Recipe(target))
    assert again.formats.equals(result.formats)
    assert again.size < 1.05 * result.size
    assert sqnr(result.model, again.model, DATA, optimize=False) > 80


@pytest.mark.parametrize(("name", "block"), CHOICES)
def test_importing_with_nothing_kept_gives_the_plain_graph(name, block):
    recipe = wb.Recipe().enable("import_qdq", keep="none")
    result = wb.quantize(quantized(name, block).model, DATA, recipe)
    assert set(result.formats.format) == {"w8a8"}
    assert "ReduceMax" not in set(result.kernels.kernel)


@pytest.mark.parametrize(("name", "block"), CHOICES)
def test_past_the_limit_the_codes_are_external(name, block, tmp_path, monkeypatch):
    result = quantized(name, block)
    monkeypatch.setattr(write, "EXTERNAL_DATA_BYTES", 0)
    result.save(path := tmp_path / "model.onnx")
    inside = onnx.load(path, load_external_data=False).graph.initializer
    assert max(len(tensor.raw_data) for tensor in inside) <= 1024
    assert np.array_equal(run(onnx.load(path), DATA), run(result.model, DATA))
    assert wb.quantize(path).formats.equals(result.formats)


def test_blocks_are_rows_of_scales_with_steps_worked_out_by_hand():
    weight = np.zeros((48, 2))
    weight[[0, 40, 1, 47], [0, 0, 1, 1]] = 7.5, -17, -8.5, 30
    proto = model("(float[1,48] x) => (float[1,2] y) { y = MatMul (x, w) }", w=weight)
    result = wb.quantize(proto, None, wb.Recipe().enable("formats", default="w4"))
    scales = result.scales
    assert list(zip(scales.channel, scales.block, strict=True)) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert list(scales.step) == pytest.approx([1, 2, 1, 4])
    assert list(result.channels("w").levels) == [16, 16]


def test_tokens_are_rows_of_scales_with_the_steps_that_the_samples_get():
    proto = model("(float[2,4] x) => (float[2,4] y) { y = MatMul (x, w) }", w=(4, 4))
    data = [{"x": np.float32([[0, 1, -255, 3], [2.55, 1, 0, 0]])}]
    recipe = wb.Recipe().enable("formats", default="w8a8-token").disable("smooth")
    steps = wb.quantize(proto, data, recipe).scales.query("kind == 'token'").step
    assert sorted(steps) == pytest.approx([0.02, 2])


@pytest.mark.parametrize(("name", "own"), [("w8a8-token", (38, 55)), ("w4", (200, np.inf))])
def test_layers_follow_the_error_where_there_is_no_pair(name, own):
    result = quantized(name)
    row = result.layers.set_index("tensor").loc["m"]
    assert own[0] < row.local_sqnr <= own[1]
    assert row.cumulative_sqnr == pytest.approx(result.accuracy.worst_sqnr, abs=5)
    assert 18 < row.weight_sqnr < 50
    assert all(draw(result).axes for draw in (plots.layers, plots.scales))


def test_no_token_is_drawn_as_clipped():
    (axes,) = plots.histogram(quantized("w8a8-token"), "m").axes
    assert "nothing is clipped" in axes.get_title("right")
