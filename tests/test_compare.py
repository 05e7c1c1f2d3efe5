"""Other tools' files, measured as they are."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import workbench as wb
from tests.models import feeds, model, run, sqnr

SIZE = 32
WEIGHTS = {
    name: np.random.default_rng(n).standard_normal((SIZE, SIZE)) / 6 for n, name in enumerate("uvw")
}
SPIKED = WEIGHTS["v"].copy()
SPIKED[0, 0] = 60


def network(names="abcd", **weights):
    a, b, c, d = names
    return model(
        f"""(float[1,{SIZE}] x) => (float[1,{SIZE}] y) {{
            {a} = MatMul (x, u)  {b} = Tanh ({a})  {c} = MatMul ({b}, v)  {d} = Tanh ({c})
            y = MatMul ({d}, w) }}""",
        **WEIGHTS | weights,
    )


DATA = feeds(network())


@pytest.fixture
def dynamic(tmp_path):
    """One step for all of `c`'s weight, which its spike makes far too coarse."""
    onnx.save(network(v=SPIKED), tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "dynamic.onnx", reduce_range=True)
    return tmp_path / "float.onnx", tmp_path / "dynamic.onnx"


def test_a_dynamic_file_is_measured_as_it_is_and_its_worst_layer_named(dynamic):
    comparison = wb.compare(*dynamic, DATA)
    expected = sqnr(*map(onnx.load, dynamic), DATA)
    assert comparison.accuracy.worst_sqnr == pytest.approx(expected, abs=0.01)
    assert comparison.verdict.status == "damaged"
    assert comparison.kernels.integer.sum() >= 3
    finding = comparison.diagnose().iloc[0]
    assert (finding.cause, finding.nodes[0]) == ("parting_layers", "c")
    assert "Its largest weight is" in finding.evidence


def test_a_workbench_finds_the_same_in_a_dynamic_file(dynamic):
    bench = wb.Workbench(dynamic[1], None, DATA, reference=dynamic[0])
    assert not any("Nothing is quantized" in warning for warning in bench.run().warnings)
    assert bench.diagnose().nodes[0][0] == "c"
    assert bench.run().latency.prepared_ms is None  # what is prepared is no float model


def test_two_float_exports_part_where_a_weight_differs_whatever_their_names():
    comparison = wb.compare(network(), network("pqrs", v=WEIGHTS["v"] + np.eye(SIZE) / 10), DATA)
    layers = comparison.layers.set_index("node")
    assert layers.counterpart["c"] == "r"
    assert layers.cumulative_sqnr["b"] > 100 > 30 > layers.local_sqnr["c"]
    assert layers.local_sqnr["y"] > 100
    assert comparison.diagnose().nodes[0] == ["c"]


def test_a_transposed_weight_is_found_though_nothing_after_it_is_alike():
    comparison = wb.compare(network(), network("pqrs", v=WEIGHTS["v"].T), DATA)
    assert comparison.diagnose().nodes[0] == ["c"]


def test_a_file_is_exactly_itself():
    comparison = wb.compare(network(), network(), DATA)
    assert (comparison.accuracy.worst_sqnr, comparison.verdict.status) == (np.inf, "good")
    assert comparison.diagnose().empty
    assert comparison.latency.prepared_ms is None


def test_a_float16_twin_gets_its_own_type():
    text = "({0}[1,32] x) => ({0}[1,32] y) {{ y = MatMul (x, w) }}"
    original = model(text.format("float"), w=WEIGHTS["w"])
    half = model(text.format("float16"), w=WEIGHTS["w"].astype(np.float16))
    comparison = wb.compare(original, half, DATA)
    exact, got = run(original, DATA), run(half, [{"x": np.float16(f["x"])} for f in DATA])
    expected = 10 * np.log10(np.sum(exact**2) / np.sum((got - exact) ** 2))
    assert comparison.accuracy.worst_sqnr == pytest.approx(expected, abs=0.01)
    assert (comparison.float_size, comparison.size) == (4096, 2048)


def test_a_file_with_pairs_gets_the_causes_too():
    original = network(v=SPIKED)
    recipe = wb.Recipe().disable("channel_scales", "equalize", "smooth")
    findings = wb.compare(original, wb.quantize(original, DATA, recipe).model, DATA).diagnose()
    assert findings.cause[0] == "parting_layers"
    assert "per_tensor_weights" in set(findings.cause)


def test_files_with_other_interfaces_are_refused():
    other = model("(float[1,32] x) => (float[1,32] z) { z = Neg (x) }")
    with pytest.raises(wb.WorkbenchError, match="has the outputs y, but the other model has z"):
        wb.compare(network(), other, DATA)
