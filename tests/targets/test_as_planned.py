"""A runtime's optimizer leaves each layer the kernel and the accuracy of its format."""

import pytest

import workbench as wb
from tests.models import decibels, feeds, model, run, run_on
from workbench.widgets.wording import coverage_headline

#: What comes between a product `{p}` of `{x}` and the next one's input `{y}`.
LINKS = {
    "relu": "{y} = Relu ({p})",
    "bias": "{y} = Add ({p}, b)",
    "skip": "{y} = Add ({p}, {x})",
    "skip and relu": "{p}s = Add ({x}, {p})  {y} = Relu ({p}s)",
    "bias and skip": "{p}b = Add ({p}, b)  {y} = Add ({p}b, {x})",
    "bias and view": "{p}b = Add ({p}, b)  {p}s = Shape ({p}b)  {y} = Reshape ({p}b, {p}s)",
    "view": "{p}s = Shape ({p})  {y} = Reshape ({p}, {p}s)",
}
FORMATS = ["w8a8", "w8a8-token", "w8a16", "w8", "w4", "float"]
#: The format of the outer layers, and of the one between them.
MIXTURES = [("w8a8", name) for name in FORMATS] + [("w8a16", name) for name in FORMATS]
MIXTURES += [("w4", "w4")]


def chain(link, shape, op="MatMul", weight=(32, 32)):
    body = " ".join(
        f"{p} = {op} ({x}, w{p})  {LINKS[link].format(x=x, p=p, y=y)}"
        for x, p, y in (("x", "first", "h"), ("h", "middle", "k"), ("k", "last", "y"))
    )
    weights = dict.fromkeys(("wfirst", "wmiddle", "wlast"), weight)
    return model(f"(float[{shape}] x) => (float[{shape}] y) {{ {body} }}", **weights, b=(32,))


def mixed(target, outer, middle):
    if target == "openvino":
        pytest.importorskip("openvino")
    return wb.Recipe(target).enable("formats", default=outer, nodes={"middle": middle})


def loss_in_the_runtime(proto, result, data):
    """Return how many dB the result has less in its runtime than as it is written."""
    wanted, written = run(proto, data), run(result.model, data, optimize=False)
    return decibels(wanted, written) - decibels(wanted, run_on(result.snapshot, data))


@pytest.mark.parametrize("shape", ["N,32", "1,8,32", "N,8,32"])
@pytest.mark.parametrize("link", LINKS)
def test_onnx_runtime_runs_each_product_in_its_format(link, shape):
    proto = chain(link, shape)
    bench = wb.Workbench(proto, data := feeds(proto, 16))
    for outer, middle in MIXTURES:
        result = bench.run(mixed("onnxruntime", outer, middle))
        formats = list(result.formats.format)
        products = result.kernels[result.kernels.kernel.str.contains("Gemm|MatMul")]
        in_integers = [name in ("w8a8", "w8a8-token", "w4") for name in formats]
        assert list(products.integer) == in_integers, formats
        assert list(products.kernel == "MatMulNBits") == [name == "w4" for name in formats]
        assert coverage_headline(result).value == f"{sum(in_integers)} of 3"
        assert loss_in_the_runtime(proto, result, data) < 1, formats


@pytest.mark.parametrize("link", ["bias and skip", "skip and relu"])
@pytest.mark.parametrize("middle", ["w8a8", "w8", "w4"])
def test_openvino_computes_products_as_written_and_names_each(link, middle):
    proto = chain(link, "1,8,32")
    result = wb.quantize(proto, data := feeds(proto, 16), mixed("openvino", "w8a8", middle))
    products = result.kernels.query("kernel == 'FullyConnected'")
    assert list(products.node) == ["first", "middle", "last"]
    assert list(products.integer) == [True, middle == "w8a8", True]
    assert loss_in_the_runtime(proto, result, data) < 1


def test_openvino_keeps_sixteen_bits_in_a_tensor_whose_shape_is_read():
    proto = chain("view", "1,32,8", "Conv", (32, 32, 1))
    result = wb.quantize(proto, data := feeds(proto, 16), mixed("openvino", "w8a8", "w8a16"))
    convs = result.kernels.query("kernel == 'Convolution'")
    assert list(convs.integer) == [True, False, True]
    assert loss_in_the_runtime(proto, result, data) < 1
