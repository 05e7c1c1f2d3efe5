"""Small models in QNN's own back end, which is an emulator here."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import workbench as wb
from tests.models import declined, feeds, model, ops
from tests.targets.networks import branching, residual, uneven
from workbench.progress import Cancelled, watching
from workbench.targets import qnn
from workbench.targets.qnn import backend

needs_qnn = pytest.mark.skipif(not find_spec("onnxruntime_qnn"), reason="needs the qnn extra")

QNN = wb.Recipe("qnn")
PLAIN = QNN.disable("protect_sensitive")
WIDE = PLAIN.enable("formats", default="w8a16")


def between_convs(body, channels=8, out="1, 8, H, W", **constants):
    """`body` makes `h` of `a`."""
    return model(
        f"(float[1, 8, 8, 8] x) => (float[{out}] y) {{ a = Conv(x, w, b) {body} y = Conv(h, v) }}",
        w=(channels, 8, 1, 1),
        b=(channels,),
        v=constants.pop("v", (8, channels, 1, 1)),
        **constants,
    )


def encoder(masking="hole = Sub(one, kept) bias = Mul(hole, lowest)"):
    return model(
        f"""(int64[1, N] ids, int64[1, N] mask) => (float[1, N, 32] y) {{
            rows = Gather(table, ids)
            n = LayerNormalization(rows, gain, b)
            qm = MatMul(n, wq)  q = Add(qm, b)
            k = Transpose<perm = [0, 2, 1]>(n)
            scores = MatMul(q, k)
            kept = Cast<to = 1>(mask)
            {masking}
            masked = Add(scores, bias)
            shares = Softmax(masked)
            context = MatMul(shares, n)
            g = Gelu(context)
            p = MatMul(g, wo)
            y = Add(p, n)
        }}""",
        opset=20,
        table=np.random.default_rng(0).normal(size=(64, 32)) * np.geomspace(0.1, 1, 64)[:, None],
        gain=np.linspace(0.2, 0.6, 32),
        wq=(32, 32),
        wo=(32, 32),
        b=(32,),
        one=1.0,
        zero=0.0,
        order=np.arange(8),
        lowest=np.finfo(np.float32).min,
    )


def sentences():
    random = np.random.default_rng(0)
    masks = (np.arange(8) < random.integers(3, 9) for _ in range(32))
    return [{"ids": random.integers(0, 64, (1, 8)), "mask": np.int64([m])} for m in masks]


def in_float(result):
    return set(result.kernels.query("not integer and node != ''").node)


def assert_whole_and_right(result, least=25):
    assert result.confirmation.measured, result.confirmation.failure
    assert result.confirmation.measured.worst_sqnr > least
    assert (result.pieces, in_float(result)) == (1, set())


BODIES = {
    "hard-swish": between_convs("h = HardSwish(a)"),
    "equalized hard-swish": uneven("HardSwish"),
    "silu": between_convs("s = Sigmoid(a) h = Mul(a, s)"),
    "excitation": between_convs("m = GlobalAveragePool(a) g = HardSigmoid(m) h = Mul(a, g)"),
    "residual": residual(),
    "relu beside a signed input of a concat": between_convs(
        "r = Relu(a) c = Conv(x, w) h = Concat<axis = 1>(r, c)", v=(8, 16, 1, 1)
    ),
    "pool that rounds up": between_convs(
        "h = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(a)"
    ),
    "space to depth": between_convs(
        "s = SpaceToDepth<blocksize = 2>(a) h = Relu(s)", v=(8, 32, 1, 1)
    ),
    "many gains": between_convs(
        "t = Tanh(a) h = Conv<group = 288>(t, gains)", 288, gains=np.ones((288, 1, 1, 1))
    ),
    "padding beyond the range": between_convs(
        "h = Pad(a, pads, low)", pads=[0, 0, 1, 1] * 2, low=-9.0
    ),
    "batchnorm that no layer takes": between_convs(
        "t = Tanh(a) n = BatchNormalization(t, gain, b, b, gain) h = Relu(n)",
        gain=np.linspace(1, 2, 8),
    ),
    "norm": between_convs("h = InstanceNormalization(a, gain, b)", gain=np.linspace(1, 2, 8)),
    "kernels without 16 bits": between_convs(
        "e = Softplus(a) l = Log(e) h = PRelu(l, s)", s=(8, 1, 1)
    ),
}


@needs_qnn
@pytest.mark.parametrize("recipe", [PLAIN, WIDE], ids=["w8a8", "w8a16"])
@pytest.mark.parametrize("name", BODIES)
def test_it_runs_in_one_piece_and_in_integers(name, recipe):
    assert_whole_and_right(wb.quantize(BODIES[name], feeds(BODIES[name]), recipe))


@needs_qnn
@pytest.mark.parametrize(
    "masking",
    [
        "hole = Sub(one, kept) bias = Mul(hole, lowest)",
        "on = Cast<to = 9>(mask) g2 = Gather<axis = 1>(on, order) bias = Where(g2, zero, lowest)",
    ],
    ids=["product", "choice"],
)
def test_so_does_a_transformer_with_a_table_and_a_mask(masking):
    result = wb.quantize(encoder(masking), sentences(), QNN)
    assert_whole_and_right(result)
    assert {"Gelu", "LayerNormalization"} <= set(ops(result.model))
    assert "'ids' fixed to (1, 8)" in result.notes[0]


@needs_qnn
@pytest.mark.parametrize("wide", [["second"], ["sum", "y"], ["first", "pooled"]], ids=str)
def test_nodes_of_two_widths_are_converted_between(wide):
    recipe = PLAIN.enable("formats", nodes=dict.fromkeys(wide, "w8a16")).enable("integer_io")
    result = wb.quantize(residual(), feeds(residual()), recipe)
    assert_whole_and_right(result, 35)
    assert "Convert" in set(result.kernels.kernel)


@needs_qnn
def test_an_output_that_is_codes_can_be_read_in_another_width():
    proto = between_convs("h = GlobalAveragePool(a)")
    proto.graph.output.append(onnx.helper.make_tensor_value_info("a", 1, [1, 8, 8, 8]))
    recipe = PLAIN.enable("formats", nodes={"a": "w8a16"}).enable("integer_io")
    assert_whole_and_right(wb.quantize(proto, feeds(proto), recipe))


@needs_qnn
def test_a_relu6_is_left_to_its_range_whatever_the_last_bit_of_its_step():
    proto = between_convs("h = Clip(a, zero, six)", zero=0.0, six=6.0)
    result = wb.quantize(proto, [{"x": 4 * each["x"]} for each in feeds(proto)], PLAIN)
    assert "Clip" not in ops(result.model)
    assert_whole_and_right(result)


@needs_qnn
def test_a_map_of_classes_keeps_its_axis():
    proto = model(
        """(float[1, 8, 8, 8] x) => (float[1, 8, 8, 8] y, int64[1, 1, 8, 8] best) {
            y = Conv(x, w) best = ArgMax<axis = 1>(y) }""",
        w=(8, 8, 1, 1),
    )
    assert_whole_and_right(wb.quantize(proto, feeds(proto), PLAIN))


@needs_qnn
def test_a_sigmoid_in_16_bits_has_the_step_that_the_back_end_gives_it():
    proto = model(
        "(float[1, 16] x) => (float[1, 16] y) { a = Gemm(x, w, b) y = Sigmoid(a) }",
        w=(16, 16),
        b=np.full(16, -5.0),
    )
    result = wb.quantize(proto, feeds(proto), WIDE.enable("integer_io", bits=16))
    assert result.scales.query("tensor == 'y'").step.tolist() == [2**-16]
    assert_whole_and_right(result)


@needs_qnn
@pytest.mark.parametrize("body", ["h = HardSwish(a)", "g = HardSigmoid(a) h = Mul(g, x)"])
def test_the_gates_of_the_default_target_are_right_there_too(body):
    proto = between_convs(body)
    other = wb.compare(proto, wb.quantize(proto, feeds(proto)).model, feeds(proto), target="qnn")
    assert_whole_and_right(other)
    assert "made for the target onnxruntime, and is measured on qnn" in other.notes[0]


def misread_gate():
    """A file whose gate reads codes with another step than they were made with."""
    original = between_convs("h = HardSigmoid<alpha = 0.16666667>(a)")
    file = wb.quantize(original, feeds(original), PLAIN).model
    gate = next(node for node in file.graph.node if node.op_type == "HardSigmoid")
    before, after = (
        next(node for node in file.graph.node if gate_end in ends(node))
        for gate_end, ends in (
            (gate.input[0], lambda n: n.output),
            (gate.output[0], lambda n: n.input),
        )
    )
    reader = next(node for node in file.graph.node if after.output[0] in node.input)
    reader.input[0] = before.input[0]
    for node in (before, gate, after):
        file.graph.node.remove(node)
    return original, file


@needs_qnn
def test_right_on_the_laptop_and_wrong_on_the_device_has_an_answer():
    (original, file), data = misread_gate(), feeds(misread_gate()[0])
    assert wb.compare(original, file, data).accuracy.worst_sqnr > 25
    there = wb.compare(original, file, data, target="qnn")
    assert there.accuracy.worst_sqnr > 25
    assert there.verdict.status == "damaged"
    assert "worse in QNN HTP's own back end" in there.verdict.reasons[0]
    first = there.diagnose().iloc[0]
    assert (first.cause, first.nodes) == ("runtime_mismatch", ["h/DQ"])
    assert "which an NPU ignores" in first.evidence

    bench = wb.Workbench(file, data, reference=original, recipe=QNN)
    finding = bench.diagnose().iloc[0]
    assert finding.cause == "runtime_mismatch"
    assert finding.gain > 20
    assert_whole_and_right(bench.run(finding.fix))


@needs_qnn
def test_a_finding_names_the_node_at_which_the_back_end_parts(monkeypatch):
    proto = BODIES["pool that rounds up"]
    monkeypatch.setattr(qnn.quirks, "_pads_for_ceiling", lambda *_: None)
    file = wb.quantize(proto, feeds(proto), PLAIN).model
    findings = wb.compare(proto, file, feeds(proto), target="qnn").device_findings()
    assert findings.nodes[0] == ["h"]


@needs_qnn
def test_a_node_that_cuts_the_model_is_named_with_qnns_reason():
    proto = between_convs("h = Erf(a)")
    result = wb.quantize(proto, feeds(proto), QNN)
    assert result.pieces == 2
    own = result.kernels.query("node != ''").set_index("node")
    assert own.piece.to_dict() == {"a": 1, "h": 0, "y": 2}
    assert own.reason["h"].endswith("Operators of type `Erf` are not supported by QNN EP")
    first = result.diagnose().iloc[0]
    assert (first.cause, first.nodes, first.severity) == ("cpu_fallback", ["h"], "high")
    assert "in 2 pieces" in first.evidence


@needs_qnn
def test_a_node_without_pairs_runs_in_float_or_cuts_a_chip_that_has_none():
    bench = wb.Workbench(residual(), feeds(residual()))
    result = bench.run(QNN.disable("residual_qdq"))
    assert in_float(result) == {"sum"}
    assert (result.pieces, result.pieces_without_float) == (1, 2)
    finding = result.diagnose().set_index("cause").loc["float_on_npu"]
    assert "residual_qdq is off" in finding.evidence
    assert finding.fix == QNN
    assert bench.run(QNN).pieces_without_float == 1


@needs_qnn
@pytest.mark.parametrize("node", ["second", "pooled"])
def test_a_node_that_is_kept_float_is_so_on_the_npu(node):
    result = wb.quantize(residual(), feeds(residual()), PLAIN.enable("keep_float", nodes=[node]))
    assert node in in_float(result)
    assert result.pieces == 1


@needs_qnn
def test_branches_and_recurrent_layers_stay_on_the_cpu():
    recurrent = model(
        """(float[6, 1, 8] x) => (float[6, 1, 1, 8] y) {
            a = MatMul(x, v) y = GRU<hidden_size = 8>(a, w, w) }""",
        v=(8, 8),
        w=(1, 24, 8),
    )
    for proto, node, reason in (
        (recurrent, "y", "GRU"),
        (branching(), "then_branch/a", "subgraph"),
    ):
        result = wb.quantize(proto, feeds(proto), PLAIN)
        left = result.kernels.query("piece == 0")
        assert left[left.node.str.endswith(node)].reason.str.contains(reason).tolist() == [True]
        assert not result.confirmation.parts


@needs_qnn
def test_accuracy_is_simulated_then_confirmed_and_nothing_is_timed():
    result = wb.quantize(residual(), feeds(residual()), QNN)
    assert (result.accuracy.simulated, result.accuracy.samples) == (True, 32)
    assert (result.confirmation.measured.simulated, result.confirmation.measured.samples) == (
        False,
        8,
    )
    assert result.confirm(12).measured.samples == 12
    assert "In QNN HTP's own back end: SQNR" in result.verdict.reasons[-1]
    assert result.latency is None
    assert result.kernels.ms.isna().all()


@needs_qnn
def test_the_command_prints_clean_json(tmp_path):
    onnx.save(residual(), tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", x=np.concatenate([each["x"] for each in feeds(residual())]))
    words = (
        "quantize model.onnx --calibration data.npz --target qnn --json --min-sqnr 20 -o out.onnx"
    )
    command = [sys.executable, "-c", "from workbench.cli import main; main()", *words.split()]
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert (summary["pieces"], summary["latency"], summary["confirmation"]["samples"]) == (
        1,
        None,
        8,
    )
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "data.npz", "out.onnx"}


def test_a_crash_of_the_back_end_is_a_verdict(monkeypatch, tmp_path):
    (script := tmp_path / "worker.py").write_text("import os; os._exit(139)")
    monkeypatch.setattr(backend, "WORKER", script)
    monkeypatch.setattr(qnn.Qnn, "emulated", True)
    result = wb.quantize(residual(), feeds(residual()), PLAIN)
    result.report(tmp_path / "report.html")
    assert (result.pieces, result.diagnose().cause[0]) == (None, "runtime_mismatch")
    verdict = result.verdict
    assert verdict.status == "damaged"
    assert verdict.reasons[0] == "QNN's back end cannot open the model: it crashed."


def test_a_slow_back_end_is_ended_when_the_work_is_stopped(monkeypatch, tmp_path):
    (script := tmp_path / "worker.py").write_text("import time; time.sleep(600)")
    monkeypatch.setattr(backend, "WORKER", script)
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )
    file = wb.quantize(residual(), feeds(residual()), PLAIN).file

    def stop(*_):
        raise Cancelled

    with pytest.raises(Cancelled), watching(stop):
        backend.Process(file)
    assert started[0].poll() is not None


def test_without_the_extra_the_file_is_the_same_and_only_simulated(monkeypatch):
    usual = wb.quantize(residual(), feeds(residual()), QNN).fingerprint
    monkeypatch.setattr(qnn, "find_spec", lambda name: None)
    result = wb.quantize(residual(), feeds(residual()), QNN)
    assert result.fingerprint == usual
    assert (result.confirmation, result.pieces, result.kernels.empty) == (None, None, True)
    assert "quant-workbench[qnn]" in result.warnings[0]


def widths(result):
    """Return the type of each tensor's codes, as its Qs make them."""
    types = {each.name: each.data_type for each in result.model.graph.initializer}
    return [types[n.input[2]] for n in result.model.graph.node if n.op_type == "QuantizeLinear"]


def test_16_bits_go_where_the_error_is_and_to_at_most_half_of_the_activations():
    chain = " ".join(f"t{n + 1} = Conv(t{n}, w)" for n in range(8))
    proto = model(
        f"""(float[1, 8, 8, 8] x) => (float[1, 8, 8, 8] y) {{
            t0 = Identity(x) {chain} raised = Add(t8, far) y = Sub(raised, far) }}""",
        w=np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0].reshape(8, 8, 1, 1),
        far=np.linspace(-300, 300, 8)[:, None].repeat(8, 1),
    )
    bench = wb.Workbench(proto, feeds(proto), feeds(proto, seed=2))
    result = bench.run(QNN)
    assert bench.run(PLAIN).accuracy.worst_sqnr < 10 < 25 < result.accuracy.worst_sqnr
    assert {"raised", "y"} <= set(result.steps["protect_sensitive"].changes.node)
    assert 0 < widths(result).count(TensorProto.UINT16) <= len(widths(result)) / 2
    assert set(result.formats.format) <= {"w8a8", "w8a16"}


def test_a_bias_after_a_matmul_is_part_of_its_kernel():
    bench = wb.Workbench(encoder(), sentences())
    paired = set(bench.run(PLAIN).scales.tensor)
    assert "q" in paired
    assert "qm" not in paired
    plan = bench.run(PLAIN.enable("keep_float", nodes=["q"])).plan
    assert not {"q", "qm"} & plan.forms.keys()


def test_the_second_operand_of_a_product_keeps_8_bits():
    plan = wb.quantize(encoder(), sentences(), WIDE).plan
    scores = plan.graph.by_name["scores"]
    assert [[q.bits for q in plan.quantizers[scores.edge(i)]] for i in (0, 1)] == [[16], [16, 8]]


def test_a_16_bit_layer_with_an_outlier_in_its_output_keeps_one_step():
    def per_channel(offset):
        proto = model(
            "(float[4, 64] x) => (float[4, 64] y) { y = Gemm(x, w, b) }",
            w=np.random.default_rng(0).normal(size=(64, 64)) * np.geomspace(0.02, 0.2, 64),
            b=np.r_[offset, np.zeros(63)],
        )
        return "y" not in declined(wb.quantize(proto, feeds(proto), WIDE), "channel_scales")

    assert per_channel(0)
    assert not per_channel(3000)


def test_a_shift_counts_for_more_over_many_places_only_where_one_step_costs_little():
    def per_channel(side, narrowest):
        signs = np.random.default_rng(0).choice([-1, 1], size=(16, 16, 1, 1))
        proto = model(
            f"""(float[1, 16, {side}, {side}] x) => (float[1, 16, {side}, {side}] y) {{
                c = Conv(x, w) y = Relu(c) }}""",
            w=signs * np.r_[1, np.full(15, narrowest)].reshape(16, 1, 1, 1),
        )
        return "c" not in declined(wb.quantize(proto, feeds(proto), WIDE), "channel_scales")

    assert per_channel(side=1, narrowest=0.55)
    assert not per_channel(side=16, narrowest=0.55)
    assert per_channel(side=16, narrowest=0.45)


def test_an_uneven_output_gets_16_bits_and_no_float():
    proto = model(
        """(float[1, 16] x) => (float[1, 32] y) {
            boxes = Gemm(x, large) a = Gemm(x, w) scores = Sigmoid(a)
            y = Concat<axis = 1>(boxes, scores) }""",
        w=(16, 16),
        large=np.random.default_rng(0).normal(size=(16, 16)) * 50,
    )
    result = wb.quantize(proto, feeds(proto), PLAIN)
    assert result.plan.quantizer("y").bits == 16
    assert all(map(result.plan.is_integer, result.plan.graph.nodes))
