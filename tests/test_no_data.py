"""A model and nothing else, and models that the runtime cannot run by itself."""

import pytest

import workbench as wb
from tests.models import feeds, model, ops, sqnr

NETWORK = model(
    """(float[1,16,4,4] x) => (float[1,8] y) {
        c = Conv (x, k)  f = Flatten (c)  wide = MatMul (f, w)  y = MatMul (wide, v) }""",
    k=(16, 16, 1, 1),
    w=(256, 128),
    v=(128, 8),
)


def custom(domain, call):
    body = f"a = MatMul (x, w)  {call} (a)  y = MatMul (p, v)"
    proto = model(f"(float[N,128] x) => (float[N,128] y) {{ {body} }}", w=(128, 128), v=(128, 128))
    proto.opset_import.add(domain=domain, version=1)
    return proto


def test_wide_products_get_tokens_and_the_rest_8_bit_weights():
    result = wb.quantize(NETWORK)
    assert list(result.formats.format) == ["w8", "w8a8-token", "w8"]
    assert sqnr(NETWORK, result.model, feeds(NETWORK)) > 33
    assert "no calibration samples" in result.notes[0]


def test_nothing_is_measured_but_the_kernels_are_known():
    result = wb.quantize(NETWORK)
    assert (result.verdict.status, result.verdict.speed) == ("unknown", None)
    for figure in ("accuracy", "latency", "layers"):
        with pytest.raises(wb.WorkbenchError, match="needs data"):
            getattr(result, figure)
    assert list(result.kernels.query("integer").node) == ["wide"]
    assert result.kernels.ms.isna().all()


def test_evaluation_data_measures_the_same_file():
    result = wb.Workbench(NETWORK, evaluation=feeds(NETWORK)).run()
    assert result.model == wb.quantize(NETWORK).model
    assert result.verdict.status == "good"


def test_a_model_that_came_quantized_is_only_changed_when_asked():
    theirs = wb.quantize(
        NETWORK, feeds(NETWORK), wb.Recipe().enable("keep_float", nodes=["y"])
    ).model
    assert list(wb.quantize(theirs).formats.format) == ["w8a8", "w8a8", "float"]
    asked = wb.quantize(theirs, None, wb.Recipe().enable("formats", default="w4"))
    assert list(asked.formats.format) == ["w8a8", "w8a8", "w4"]
    assert "cannot change a layer that came quantized" in asked.notes[-1]


def test_a_model_that_cannot_run_is_quantized_and_reported(tmp_path):
    proto = custom("acme", "p = acme.Sample")
    result = wb.quantize(proto)
    assert result.size < 0.27 * result.float_size
    assert "Sample" in ops(result.model)
    result.report(tmp_path / "report.html")
    assert "unknown" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(wb.WorkbenchError, match="Name its library with custom_ops="):
        wb.quantize(proto, feeds(proto))


def test_with_its_library_it_is_calibrated_and_measured():
    library = pytest.importorskip("onnxruntime_extensions").get_library_path()
    proto = custom("ai.onnx.contrib", "n, p = ai.onnx.contrib.NegPos")
    result = wb.quantize(proto, data := feeds(proto), custom_ops=library)
    assert list(result.formats.format) == ["w8a8", "w8a8"]
    assert result.accuracy.worst_sqnr > 30
    compared = wb.compare(proto, result.model, data, custom_ops=[library])
    assert compared.accuracy.worst_sqnr == result.accuracy.worst_sqnr
