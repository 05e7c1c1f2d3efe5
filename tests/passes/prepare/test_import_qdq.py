import copy

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as peer

import workbench as wb
from tests.models import declined, feeds, kernels, model, ops, sqnr, step_of

NETWORK = model(
    """(float[1,8,6,6] x) => (float[1,8] y) {
        c0 = Conv <pads = [1,1,1,1]> (x, w0, b)
        r0 = Relu (c0)
        m = MaxPool <kernel_shape = [2,2]> (r0)
        c1 = Conv (m, w1, b)
        s = Add (c1, m)
        r1 = Clip (s, zero, six)
        p = Pad (r1, pads)
        c2 = Conv (p, w2)
        gate = Sigmoid (c2)
        gated = Mul (gate, c2)
        both = Concat <axis = 1> (gated, r1)
        n = BatchNormalization (both, wide, wide, wide, variance)
        r2 = Relu (n)
        mean = GlobalAveragePool (r2)
        flat = Flatten (mean)
        h = Gemm <transB = 1> (flat, w3, b)
        y = MatMul (h, w4) }""",
    w0=(8, 8, 3, 3),
    w1=(8, 8, 1, 1),
    w2=(8, 8, 3, 3),
    w3=(8, 16),
    w4=(8, 8),
    b=(8,),
    wide=(16,),
    variance=np.full(16, 0.1),
    zero=0.0,
    six=6.0,
    pads=[0, 0, 1, 1, 0, 0, 1, 1],
)
DATA = feeds(NETWORK)
PEERS = {
    "int8": {},
    "uint8, per channel": {"activation_type": peer.QuantType.QUInt8, "per_channel": True},
    "a pair for each reader": {"extra_options": {"DedicatedQDQPair": True}},
    "float weights": {"extra_options": {"AddQDQPairToWeight": True}},
    "16 bits": {
        "activation_type": peer.QuantType.QUInt16,
        "extra_options": {"UseQDQContribOps": True},
    },
    "QOperator": {
        "quant_format": peer.QuantFormat.QOperator,
        "activation_type": peer.QuantType.QUInt8,
        "per_channel": True,
    },
}
#: Two grids, and a weight's.
GRIDS = {"s": 0.02, "z": np.uint8(128), "t": 0.05, "u": np.uint8(100), "ws": 0.01, "wz": np.int8(0)}


@pytest.fixture(scope="module", params=PEERS)
def foreign(request, tmp_path_factory):
    """The network, as ONNX Runtime's quantizer writes it."""

    class Reader(peer.CalibrationDataReader):
        remaining = iter(DATA)

        def get_next(self):
            return next(self.remaining, None)

    folder = tmp_path_factory.mktemp("peer")
    onnx.save(NETWORK, folder / "float.onnx")
    options = {"reduce_range": True, **PEERS[request.param]}
    peer.quantize_static(folder / "float.onnx", folder / "int8.onnx", Reader(), **options)
    return onnx.load(folder / "int8.onnx")


def keeping(keep):
    return wb.Recipe().enable("import_qdq", keep=keep)


def pair(tensor, grid="s, z", output=""):
    output = output or f"{tensor}_d"
    return f"""{output}_q = QuantizeLinear <axis = 0> ({tensor}, {grid})
        {output} = DequantizeLinear <axis = 0> ({output}_q, {grid})\n"""


def written_back(proto, data=None):
    """Import a model without data, and check that it still gives the same outputs."""
    result = wb.quantize(proto, None)
    onnx.checker.check_model(result.model, full_check=True)
    assert sqnr(proto, result.model, data or feeds(proto), optimize=False) > 40
    return result


def test_a_peers_file_is_lifted_whole_and_keeps_its_scales(foreign):
    result = written_back(foreign)
    assert not any("uantize" in node.op or "::" in node.op for node in result.plan.graph.nodes)
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in foreign.graph.initializer}
    for name in ("x", "w0", "w3", "c1", "h"):
        assert np.isin(stored[f"{name}_scale"], result.scales.step).all()


@pytest.mark.parametrize("reference", [None, NETWORK], ids=["alone", "with its reference"])
@pytest.mark.parametrize("keep", ["all", "placement", "none"])
def test_a_peers_file_takes_our_passes(foreign, keep, reference):
    result = wb.quantize(foreign, DATA, keeping(keep), reference=reference)
    onnx.checker.check_model(result.model, full_check=True)
    assert sqnr(NETWORK, result.model, DATA) > min(sqnr(NETWORK, foreign, DATA) - 3, 30)


def test_the_activations_that_a_peer_dropped_come_back(foreign):
    restored = wb.quantize(foreign, None, keeping("none")).model
    assert "QuantizeLinear" not in ops(restored)
    assert sqnr(foreign, restored, DATA) > 25


def test_placement_takes_weights_from_the_reference(foreign):
    result = wb.quantize(foreign, DATA, keeping("placement"), reference=NETWORK)
    weight = onnx.numpy_helper.to_array(NETWORK.graph.initializer[0])
    assert any(np.array_equal(weight, c) for c in result.plan.graph.constants.values())


def test_a_reference_whose_weights_were_rescaled_is_not_used():
    text = f"""(float[4,16] x) => (float[4,16] y) {{
        {pair("x")} {pair("w", "ws, wz")} y = MatMul (x_d, w_d) }}"""
    w = np.random.default_rng(0).uniform(-1, 1, (16, 16))
    reference = model("(float[4,16] x) => (float[4,16] y) { y = MatMul (x, w) }", w=w * 1.2)
    result = wb.quantize(
        model(text, w=w, **GRIDS), feeds(reference), keeping("placement"), reference=reference
    )
    assert "no weight of the reference" in declined(result, "import_qdq")["y"]


def test_placement_needs_data(foreign):
    with pytest.raises(wb.WorkbenchError, match="needs calibration samples"):
        wb.quantize(foreign, None, keeping("placement"))


def test_dynamic_quantization_is_kept_and_reported(tmp_path):
    onnx.save(NETWORK, tmp_path / "float.onnx")
    peer.quantize_dynamic(
        tmp_path / "float.onnx", tmp_path / "int8.onnx", op_types_to_quantize=["MatMul"]
    )
    dynamic = onnx.load(tmp_path / "int8.onnx")
    assert "Dynamically quantized" in written_back(dynamic).warnings[0]
    on_top = wb.quantize(dynamic, DATA)
    assert ops(on_top.model).count("MatMulInteger") == ops(dynamic).count("MatMulInteger") > 0
    assert kernels(on_top)["c0"] == "QLinearConv"
    again = wb.quantize(dynamic, DATA, keeping("none"), reference=NETWORK)
    assert "MatMulInteger" not in ops(again.model)


OWN = model(
    """(int64[1,8] ids) => (float[1,8,16] y, int64[3] size) {
        rows = Gather (table, ids)
        c = Conv (rows, w)
        h = HardSwish (c)
        d = Conv (h, w)
        gate = HardSigmoid (d)
        m = Mul (gate, h)
        size = Shape (m)
        y = Conv (m, w) }""",
    table=(64, 16),
    w=(8, 8, 1),
)
IDS = [{"ids": ids} for ids in np.random.default_rng(0).integers(0, 64, (16, 1, 8))]


def test_our_own_file_comes_back_the_same():
    ours = wb.quantize(OWN, IDS)
    again = written_back(ours.model, IDS)
    assert sqnr(ours.model, again.model, IDS) > 100
    assert np.isin(ours.scales.step, again.scales.step).all()
    assert not declined(again, "import_qdq")


@pytest.mark.parametrize("keep", ["placement", "none"])
def test_our_own_file_can_be_quantized_again(keep):
    again = wb.quantize(wb.quantize(OWN, IDS).model, IDS, keeping(keep), reference=OWN)
    assert sqnr(OWN, again.model, IDS) > 30


@pytest.mark.parametrize("between", ["Identity (x_d)", "Mul (x_d, one)"])
def test_adjacent_pairs_both_stay(between):
    text = f"""(float[4,16] x) => (float[4,16] y) {{
        {pair("x")} h = {between} \n {pair("h", "t, u")} y = MatMul (h_d, w) }}"""
    result = written_back(model(text, w=(16, 16), one=1.0, **GRIDS))
    assert step_of(result, "x") == pytest.approx([0.02, 0.05])
    assert "Mul" not in ops(result.model)


@pytest.mark.parametrize("one", ["one", "ones", "one_d"])
@pytest.mark.parametrize("second", ["s, z", "t, u"], ids=["equal", "unequal"])
def test_the_runtime_merges_no_pairs_that_the_original_kept_apart(one, second):
    text = f"""(float[4,16] x) => (float[4,16] y) {{
        {pair("x")} {pair("one")} h = Mul (x_d, {one}) \n {pair("h", second)} y = Tanh (h_d) }}"""
    original = model(text, one=1.0, ones=np.ones(16), **GRIDS)
    result = written_back(original)
    assert sqnr(original, result.model, feeds(original)) > 60
    assert ("Mul" in ops(result.model)) == (one != "one" and second == "t, u")


BRANCHES = model(
    f"""(float[4,16] x, bool flag) => (float[4,16] y) {{
        x_q = QuantizeLinear (x, s, z)
        {pair("w", "ws, wz")}
        y = If (flag) <
            then_branch = a () => (float[4,16] out) {{
                x_d = DequantizeLinear (x_q, s, z)
                h = MatMul (x_d, w_d)
                {pair("h", output="out")} }},
            else_branch = b () => (float[4,16] out) {{
                h = Tanh (x)
                {pair("h")}
                out = MatMul (h_d, w_d) }}> }}""",
    w=(16, 16),
    **GRIDS,
)


def taking(*flags):
    return [{"x": feed["x"], "flag": np.array(flag)} for feed in feeds(BRANCHES) for flag in flags]


def test_pairs_that_share_a_scale_across_scopes():
    result = written_back(BRANCHES, taking(True, False))
    assert list(result.scales.query("kind == 'activation'").step) == pytest.approx([0.02] * 3)


def test_placement_keeps_the_scales_of_a_branch_that_is_never_taken():
    result = wb.quantize(BRANCHES, taking(True), keeping("placement"))
    assert "never reached" in declined(result, "import_qdq")["y/else_branch/out"]
    assert sqnr(BRANCHES, result.model, taking(False)) > 100
    assert step_of(result, "x") != pytest.approx(0.02)


def test_placement_frees_a_mask_of_its_pair():
    text = f"""(float[4,4] x) => (float[4,4] y) {{
        masked = Add (x, mask)
        {pair("masked", "huge, top")}
        y = Softmax (masked_d) }}"""
    broken = model(text, mask=-1e9 * np.eye(4), huge=1e9 / 255, top=np.uint8(255))
    assert "QuantizeLinear" not in ops(
        wb.quantize(broken, feeds(broken), keeping("placement")).model
    )


#: As training with fake quantization leaves it: pairs on the inputs of layers, and nowhere else.
TRAINED = model(
    f"""(float[1,8,4,4] x) => (float[1,8,4,4] y) {{
        {pair("x")} {pair("w", "steps, zeros")}
        c0 = Conv (x_d, w_d)
        n = BatchNormalization (c0, gain, b, b, variance)
        r = Relu (n)
        {pair("r", "s, none")}
        c1 = Conv (r_d, w_d, b)
        total = Add (c1, r)
        {pair("total", "t, u")}
        c2 = Conv (total_d, w_d)
        y = Tanh (c2) }}""",
    w=(8, 8, 1, 1),
    b=(8,),
    gain=np.linspace(-1, 1, 8),
    variance=np.ones(8),
    steps=np.linspace(0.015, 0.02, 8),
    zeros=np.zeros(8, np.int8),
    none=np.uint8(0),
    **GRIDS,
)


def test_batch_norm_rescales_the_steps_of_an_imported_weight_and_keeps_its_codes():
    result = written_back(TRAINED)
    assert "BatchNormalization" not in ops(result.model)
    steps = result.scales.query("node == 'c0' and kind == 'weight'").step
    assert list(steps) == pytest.approx(
        np.linspace(0.015, 0.02, 8) * abs(np.linspace(-1, 1, 8)), 1e-4
    )


def test_a_dead_channel_keeps_a_step_that_is_not_zero():
    proto = copy.deepcopy(TRAINED)
    (gain,) = (tensor for tensor in proto.graph.initializer if tensor.name == "gain")
    gain.CopyFrom(onnx.numpy_helper.from_array(np.float32([1e-44, *[1] * 7]), "gain"))
    assert written_back(proto).scales.step.min() > 0


def test_our_passes_add_the_pairs_that_training_left_out():
    bench = wb.Workbench(TRAINED, feeds(TRAINED))
    result = bench.run()
    ran = kernels(result)
    assert [ran[node] for node in ("c0", "c1", "total", "c2")] == [
        "QLinearConv", "QLinearConv", "QLinearAdd", "QLinearConv",
    ]  # fmt: skip
    assert step_of(result, "total") == pytest.approx([0.05])
    assert "pinned" in declined(result, "channel_scales")["c1"]
    assert sqnr(TRAINED, result.model, feeds(TRAINED)) > 22
    assert kernels(bench.run(wb.Recipe().disable("residual_qdq")))["total"] == "Add"


def test_a_float_bias_stays_float_where_no_kernel_needs_it_rounded():
    assert "b" not in set(written_back(TRAINED).scales.tensor)


def test_pytorchs_seven_bit_activations():
    text = f"""(float[4,16] x) => (float[4,16] y) {{
        codes = QuantizeLinear (x, s, middle)
        narrow = Clip (codes, "", top)
        x_d = DequantizeLinear (narrow, s, middle)
        {pair("w", "ws, wz")}
        turned = Transpose (w_d)
        y = MatMul (x_d, turned) }}"""
    proto = model(text, w=(16, 16), middle=np.uint8(64), top=np.uint8(127), **GRIDS)
    result = written_back(proto)
    assert not declined(result, "import_qdq")
    assert set(result.scales.kind) == {"activation", "weight"}
    assert "Clip" not in ops(wb.quantize(proto, feeds(proto), keeping("placement")).model)


def test_weights_in_blocks_are_left_as_they_are():
    text = """(float[4,16] x) => (float[4,16] y) {
        w = DequantizeLinear <axis = 0, block_size = 8> (codes, steps)
        y = MatMul (x, w) }"""
    proto = model(text, 21, codes=np.eye(16, dtype=np.int8), steps=(2, 16))
    assert "w" in declined(written_back(proto), "import_qdq")


def test_integer_inputs_and_outputs_are_not_rounded_again():
    text = """(uint8[4,16] x) => (uint8[4,16] y) { y = QLinearMatMul (x, s, z, w, ws, wz, t, u) }"""
    random = np.random.default_rng(0)
    proto = model(text, w=random.integers(-60, 60, (16, 16), np.int8), **GRIDS)
    data = [{"x": random.integers(50, 200, (4, 16), np.uint8)} for _ in range(4)]
    result = wb.quantize(proto, data)
    assert sqnr(proto, result.model, data) > 60
    assert kernels(result)["y"] == "QLinearMatMul"
