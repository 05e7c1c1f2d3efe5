"""Any set of toggles and formats gives a valid model that runs, at every step."""

from functools import cache

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.models import decibels, feeds, model, run, run_on, sqnr
from workbench import targets
from workbench.importing.ends import with_float_ends
from workbench.io.write import to_proto

CONVOLUTIONAL = model(
    """(float[1,8,6,6] x) => (float[1,8] y, float[1,8,6,6] side) {
        padded = Pad (x, pads)
        c0 = Conv (padded, w0)
        n = BatchNormalization (c0, uneven, b, b, uneven)
        a = Add (n, three)
        g = Clip (a, zero, six)
        m = Mul (n, g)
        h = Div (m, six)
        d = Conv <group = 8, pads = [1,1,1,1]> (h, wd, b)
        same = Mul (d, one)
        s = Add (same, h)
        side = Relu (s)
        mean = GlobalAveragePool (side)
        e = Conv (mean, w1, b)
        gate = HardSigmoid (e)
        gated = Mul (side, gate)
        both = Concat <axis = 1> (gated, h)
        small = MaxPool <kernel_shape = [6,6]> (both)
        flat = Flatten (small)
        turned = Transpose (w2)
        y = Gemm <alpha = 0.5> (flat, turned, b) }""",
    w0=(8, 8, 3, 3),
    wd=(8, 1, 3, 3),
    w1=(8, 8, 1, 1),
    w2=(8, 16),
    b=(8,),
    zero=0.0,
    one=1.0,
    three=3.0,
    six=6.0,
    uneven=np.geomspace(0.05, 8, 8),
    pads=[0, 0, 1, 1, 0, 0, 1, 1],
)

BRANCHING = model(
    """(float[1,8,4,4] x) => (float[1,8,4,4] y, float[2,1,8,4,4] rows) {
        h = Conv (x, w, b)
        y, rows = Loop (trips, "", h) <body = body (int64 i, bool go, float[1,8,4,4] state)
            => (bool go, float[1,8,4,4] next, float[1,8,4,4] row) {
            first = Equal (i, zero)
            row = If (first) <
                then_branch = a () => (float[1,8,4,4] out) {
                    c = Conv (state, w)
                    n = BatchNormalization (c, uneven, b, b, uneven)
                    s = Add (n, h)
                    out = Relu (s) },
                else_branch = b () => (float[1,8,4,4] out) { out = Identity (h) }>
            gate = Sigmoid (row)
            silu = Mul (gate, row)
            next = Conv (silu, w) }> }""",
    w=(8, 8, 1, 1),
    b=(8,),
    uneven=np.geomspace(0.05, 8, 8),
    trips=2,
    zero=0,
)

ATTENTION = model(
    """(float[6,16] x) => (float[6,16] y) {
        top = ArgMax <axis = 1, keepdims = 0> (positions)
        rows = Gather (table, top)
        e = Add (x, rows)
        n = LayerNormalization (e, uneven)
        q = MatMul (n, w)
        k = Transpose (n)
        scores = MatMul (q, k)
        masked = Add (scores, mask)
        shares = Softmax (masked)
        context = MatMul (shares, n)
        p = MatMul (context, w)
        biased = Add (p, b)
        y = Add (biased, n) }""",
    positions=(6, 64),
    table=(64, 16),
    w=(16, 16),
    b=(16,),
    uneven=np.geomspace(0.02, 1, 16),
    mask=np.triu(np.full((6, 6), -np.inf), 1),
)

WIDE = model(
    """(float[1,32,2,2] x) => (float[16,40] y) {
        c = Conv (x, w0)
        up = ConvTranspose <strides = [2,2]> (c, w1)
        r = Relu (up)
        rows = Einsum <equation = "bchw,cd->hwbd"> (r, w2)
        sequence = Reshape (rows, steps)
        states = GRU <hidden_size = 32, linear_before_reset = 1> (sequence, w3, w4)
        flat = Reshape (states, matrix)
        g = Gemm <transB = 1> (flat, w5, b)
        top = ArgMax <axis = 1, keepdims = 0> (positions)
        looked = Gather (table, top)
        s = Add (g, looked)
        y = MatMul (s, head) }""",
    w0=(32, 32, 1, 1),
    w1=(32, 32, 2, 2),
    w2=(32, 32),
    w3=(1, 96, 32),
    w4=(1, 96, 32),
    w5=(32, 32),
    b=(32,),
    steps=[16, 1, 32],
    matrix=[16, 32],
    positions=(16, 40),
    table=(TABLE := np.random.default_rng(0).normal(size=(40, 32))),
    head=TABLE.T,
)

MODELS = {
    "wide": WIDE,
    "convolutional": CONVOLUTIONAL,
    "branching": BRANCHING,
    "attention": ATTENTION,
}
NAMES = [each.name for each in wb.Recipe().passes]


@cache
def bench(name, imported):
    proto, data = MODELS[name], feeds(MODELS[name], 8)
    if imported:
        return wb.Workbench(wb.quantize(proto, data).model, data, reference=proto)
    return wb.Workbench(proto, data)


@st.composite
def recipes(draw, target, nodes):
    recipe, formats = wb.Recipe(target), st.sampled_from(targets.find(target).table.formats)
    recipe = recipe.enable(
        "formats",
        default=draw(st.one_of(st.just("auto"), formats)),
        block=draw(st.sampled_from([0, 16])),
        patterns=draw(st.dictionaries(st.sampled_from(nodes), formats, max_size=4)),
    )
    recipe = recipe.enable("import_qdq", keep=draw(st.sampled_from(["all", "placement", "none"])))
    recipe = recipe.enable("activation_ranges", bits=draw(st.sampled_from([8, 8, 16])))
    recipe = recipe.enable("compute_qdq", weightless=draw(st.booleans()))
    recipe = recipe.enable(
        "keep_float", patterns=draw(st.lists(st.sampled_from(nodes), max_size=2))
    )
    for name in NAMES:
        recipe = recipe.enable(name) if draw(st.integers(0, 3)) < 3 else recipe.disable(name)
    return recipe


def closeness(original, step, target):
    """Run a step's model as its target does, beside the original in ONNX Runtime."""
    data, snapshot = feeds(original, 2), step.snapshot_after
    file = with_float_ends(snapshot.file, snapshot.plan.graph)
    if target != "openvino":
        return sqnr(original, to_proto(file), data, optimize=target == "onnxruntime")
    return decibels(run(original, data), run_on(snapshot, data))


#: OpenVINO opens no Loop like that of `branching`, even in float.
CASES = [(m, t) for m in MODELS for t in targets.targets() if (m, t) != ("branching", "openvino")]


@pytest.mark.usefixtures("openvino_in_float32")
@pytest.mark.parametrize("imported", [False, True], ids=["float", "imported"])
@pytest.mark.parametrize(("name", "target"), CASES)
@settings(
    max_examples=10,
    derandomize=True,
    deadline=None,
    database=None,
)
@given(data=st.data())
def test_every_step_is_a_valid_model_near_the_original(name, target, imported, data):
    if target == "openvino":
        pytest.importorskip("openvino")
    original = MODELS[name]
    nodes = [node.name for node in original.graph.node] + ["*/c", "*/s", "*"]
    for step in bench(name, imported).run(data.draw(recipes(target, nodes))).steps.values():
        if step.changes.action.ne("declined").any():
            onnx.checker.check_model(step.after, full_check=True)
            exact = step.stage == "prepare" and not imported
            assert closeness(original, step, target) > (90 if exact else 10), step.name
