import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, loaded, model, sqnr
from tests.targets.networks import branching, residual, sources, uneven, weight
from workbench.targets import openvino

RECIPE = wb.Recipe("openvino")
needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="needs the openvino extra")


def quantized(proto, recipe=RECIPE):
    return wb.quantize(proto, feeds(proto), recipe)


def joined():
    return model(
        """(float[1, 8, 8, 8] x) => (float[1, 8, 4, 4] y) {
            left = Conv(x, w0)
            right = Conv(x, w1)
            a = HardSwish(left)
            b = HardSwish(right)
            both = Concat<axis = 1>(a, b)
            y = Conv(both, w2)
        }""",
        w0=weight(seed=0),
        w1=weight(seed=1),
        w2=(8, 16, 3, 3),
    )


def test_activations_take_no_pair_and_a_residual_add_takes_two():
    proto = quantized(residual()).model
    assert sources(proto, "inner") == ["Conv"]
    assert sources(proto, "sum") == ["DequantizeLinear"] * 2
    assert sources(proto, "block") == ["Add"]
    assert sources(quantized(joined()).model, "a") == ["Conv"]


def test_a_concat_of_one_scale_needs_no_pair_after_it():
    proto = joined()
    shared, apart = (quantized(proto, r).model for r in (RECIPE, RECIPE.disable("concat_scales")))
    assert sources(shared, "both") == ["DequantizeLinear"] * 2
    assert sources(shared, "y")[0] == "Concat"
    assert sources(apart, "y")[0] == "DequantizeLinear"
    assert sqnr(proto, shared, feeds(proto), optimize=False) > 30


def test_without_openvino_a_model_is_written_and_measuring_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    openvino.core.cache_clear()
    result, environment = quantized(residual()), dict(os.environ)
    assert sources(result.model, "y")[0] == "DequantizeLinear"
    for measurement in ("accuracy", "latency", "kernels"):
        with pytest.raises(wb.WorkbenchError, match=r"quant-workbench\[openvino\]"):
            getattr(result, measurement)
    assert os.environ == environment


@needs_openvino
def test_it_is_imported_late_sends_nothing_and_leaves_the_environment_alone(tmp_path):
    script = """if True:
        import os, sys
        def refuse(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
                os._exit(3)
        sys.addaudithook(refuse)
        import workbench as wb
        wb.Recipe("openvino")
        assert "openvino" not in sys.modules
        before = dict(os.environ)
        wb.targets.openvino.core()
        assert os.environ == before
    """
    inherited = {k: v for k, v in os.environ.items() if k not in ("CI", "TF_BUILD", "JENKINS_URL")}
    home = dict.fromkeys(("HOME", "LOCALAPPDATA"), str(tmp_path))
    root = Path(wb.__file__).parents[1]
    subprocess.run([sys.executable, "-c", script], env=inherited | home, cwd=root, check=True)
    assert not (tmp_path / "intel").exists()


@needs_openvino
@pytest.mark.parametrize("network", [residual, joined, branching, lambda: uneven("HardSwish")])
def test_openvino_computes_what_the_file_says(network):
    proto = network()
    data = feeds(proto, 256)  # enough for the SQNR of an output with four values to settle
    result = wb.quantize(proto, feeds(proto), RECIPE, evaluation=data)
    as_written = sqnr(proto, result.model, data, optimize=False)
    assert as_written > 30
    assert result.accuracy.sqnr["y"] == pytest.approx(as_written, abs=1)
    assert not result.accuracy.simulated


@needs_openvino
def test_each_layer_is_one_integer_kernel_with_its_activation_and_residual_add():
    table = quantized(residual()).kernels
    work = table[table.reason != "it converts between types or layouts"]
    assert list(work.node) == ["first", "second", "branch", "pooled", "y"]
    assert work.integer.all()
    assert table.ms.sum() > 0


@needs_openvino
def test_hard_swish_and_its_factors_cost_no_kernel():
    result = quantized(uneven("HardSwish"))
    assert "Mul" in {node.op_type for node in result.model.graph.node}
    assert set(result.kernels.serves) == {"first", "y"}
    assert list(result.kernels.query("integer").kernel) == ["Convolution"] * 2


@needs_openvino
def test_a_float_kernel_has_its_reason():
    table = quantized(residual(), RECIPE.enable("keep_float", nodes=["second"])).kernels
    second = table.query("node == 'second' and kernel == 'Convolution'").squeeze()
    assert not second.integer
    assert second.reason.startswith("keep_float")


@needs_openvino
def test_nothing_is_claimed_of_the_kernels_in_a_subgraph():
    table = quantized(branching()).kernels.set_index("kernel")
    assert "does not tell" in table.reason["If"]


@needs_openvino
def test_latency_is_measured():
    latency = quantized(residual()).latency
    assert latency.interval[0] <= latency.speedup <= latency.interval[1]


@needs_openvino
def test_a_model_runs_as_with_its_users_default_settings_from_several_threads():
    proto, data = residual(), feeds(residual(), 200)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(openvino.TARGET.open(loaded(proto)), data))
    actual = np.concatenate([output["y"].ravel() for output in outputs])
    core = openvino.core()
    theirs = core.compile_model(core.read_model(proto.SerializeToString()), "CPU")
    np.testing.assert_allclose(actual, np.ravel([theirs(feed)[0] for feed in data]), atol=1e-5)


@needs_openvino
def test_it_takes_an_if_whose_condition_has_several_axes():
    result = wb.example("early_exit").run(wb.Recipe("openvino"))
    assert result.verdict.status == "good"
    assert result.latency.float_ms > 0


@needs_openvino
def test_unused_inputs_scalars_and_outputs_that_are_inputs_keep_their_names():
    proto = model(
        """(float[2] unused, float[2] x, float gain) => (float[2] same, float[2] y, float[2] x) {
            y = Mul(x, gain)
            same = Identity(y)
        }"""
    )
    feed = {"gain": np.array(3, np.float32), "x": np.float32([1, 2]), "unused": np.float32([0, 0])}
    outputs = openvino.TARGET.open(loaded(proto))(feed)
    assert {k: v.tolist() for k, v in outputs.items()} == {"same": [3, 6], "y": [3, 6], "x": [1, 2]}


@needs_openvino
def test_what_openvino_refuses_is_a_workbench_error():
    unsupported = model("(float[2, 2] x) => (float y) { y = Det(x) }")
    with pytest.raises(wb.WorkbenchError, match=r"(?s)OpenVINO cannot open.*Det"):
        openvino.TARGET.open(loaded(unsupported))
    with pytest.raises(wb.WorkbenchError, match=r"fails on the feed \(x \[3\]\)"):
        openvino.TARGET.open(loaded(residual()))({"x": np.zeros(3, np.float32)})


@needs_openvino
def test_a_hard_swish_that_is_written_out_still_runs_inside_its_conv():
    text = """(float[1,16,8,8] x) => (float[1,16,8,8] y) {
        h = Conv (x, w)  gate = HardSigmoid <alpha = 0.1666667> (h)  r = Mul (h, gate)
        y = Conv (r, v) }"""
    proto = model(text, 13, w=(16, 16, 1, 1), v=(16, 16, 1, 1))
    result = wb.quantize(proto, feeds(proto), RECIPE)
    assert result.model.opset_import[0].version == 13
    assert result.kernels.query("node != ''").kernel.tolist() == ["Convolution"] * 2


WRONG_AS_WRITTEN = {
    "a chain of fixed matrices": ("8,32", "a = MatMul(x, m)  r = Relu(a)  y = MatMul(r, m2)"),
    "a negative gain after a Relu": (
        "N,32",
        "a = MatMul(x, m)  r = Relu(a)  c = MatMul(r, m2)  d = Relu(c)  y = Neg(d)",
    ),
    "an offset and gains of either sign after a Relu": (
        "1,8,32",
        "a = MatMul(x, m)  r = Relu(a)  c = MatMul(r, m2)  d = Relu(c)"
        "  e = Add(d, signs)  y = Mul(signs, e)",
    ),
    "a pool that counts its padding": (
        "1,32,4,4",
        "c = Conv(x, w)  p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>"
        "(c)  y = Conv(p, w)",
    ),
    "moves after a DepthToSpace": (
        "1,32,2,2",
        "c = Conv(x, wide)  d = DepthToSpace<blocksize=2>(c)  t = Transpose<perm=[0,2,3,1]>(d)"
        "  y = MatMul(t, m)",
    ),
}


@needs_openvino
@pytest.mark.parametrize("case", WRONG_AS_WRITTEN)
def test_what_it_would_compute_wrongly_is_written_in_another_way(case):
    shape, body = WRONG_AS_WRITTEN[case]
    y = ",".join("?" * len(shape.split(",")))
    weights = {"m": (32, 32), "m2": (32, 32), "w": (32, 32, 1, 1), "wide": (128, 32, 1, 1)}
    weights |= {"signs": np.resize([1.0, -1.0], 32)}
    proto = model(f"(float[{shape}] x) => (float[{y}] y) {{ {body} }}", **weights)
    assert quantized(proto, RECIPE.disable("elementwise_qdq")).accuracy.worst_sqnr > 28


@needs_openvino
@pytest.mark.parametrize(
    ("name", "integer", "reason"),
    [
        ("w8a8-token", True, "^$"),
        ("w8", False, "^only its weight is quantized$"),
        ("w4", False, "rounds its input to 8 bits"),
    ],
)
def test_kernels_say_what_each_format_runs_as(name, integer, reason):
    body = "a = MatMul(x, m)  y = Add(a, b)"
    proto = model(f"(float[1,T,128] x) => (float[1,T,128] y) {{ {body} }}", m=(128, 128), b=(128,))
    row = (
        quantized(proto, RECIPE.enable("formats", default=name)).kernels.set_index("node").loc["a"]
    )
    assert (row.kernel, row.integer) == ("FullyConnected", integer)
    assert re.search(reason, row.reason)
