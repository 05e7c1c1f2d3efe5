"""Each rule, and each kind of control flow, against what the runtime computes."""

import numpy as np
import pytest

from tests.models import feeds, loaded, model, run
from workbench.runtime.gradients import Backward, gradient
from workbench.runtime.operators import Operators
from workbench.runtime.trace import Trace

MAP, ROWS = "[2, 4, 7, 6]", "[3, 5, 8]"
# fmt: off
CALLS = [
    (MAP, "Conv<pads = [1, 0, 2, 1], strides = [2, 3]>(x, w)", {"w": (5, 4, 3, 3)}),
    (MAP, "Conv<group = 4, dilations = [2, 1]>(x, w)", {"w": (4, 1, 3, 3)}),
    (MAP, 'Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)', {"w": (5, 4, 3, 3)}),
    (MAP, 'Conv<auto_pad = "SAME_LOWER">(x, w)', {"w": (5, 4, 2, 2)}),
    (MAP, "ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 0]>(x, w)",
     {"w": (4, 3, 3, 3)}),
    (MAP, "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)", {}),
    (MAP, "AveragePool<kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1]>(x)", {}),
    (MAP, "GlobalAveragePool(x)", {}),
    (MAP, "GlobalMaxPool(x)", {}),
    (MAP, 'Resize(x, "", s)', {"s": np.float32([1, 1, 2, 1.5])}),
    (MAP, 'Resize<mode = "linear">(x, "", s)', {"s": np.float32([1, 1, 2, 1.5])}),
    (MAP, 'Resize<mode = "cubic">(x, "", "", s)', {"s": np.array([2, 4, 5, 9])}),
    (MAP, "DepthToSpace<blocksize = 2>(x)", {}),
    (MAP, "InstanceNormalization(x, a, b)", {"a": (4,), "b": (4,)}),
    (MAP, "BatchNormalization(x, a, a, a, v)", {"a": (4,), "v": np.float32([1, 2, 3, 4])}),
    (MAP, "Pad(x, p, c)", {"p": np.array([0, 0, 1, 2, 0, 0, 0, 1]), "c": np.float32(3)}),
    (ROWS, "MatMul(x, w)", {"w": (8, 4)}),
    (ROWS, "MatMul(x, w)", {"w": (8,)}),
    (ROWS, "MatMul(w, x)", {"w": (2, 1, 9, 5)}),
    ("[8]", "MatMul(x, w)", {"w": (3, 8, 4)}),
    ("[8, 3]", "Gemm<transA = 1, transB = 1, alpha = 0.5>(x, w)", {"w": (4, 8)}),
    ("[4, 8]", "Gemm<transB = 1>(w, x)", {"w": (3, 8)}),
    (ROWS, 'Einsum<equation = "bij,kj->bki">(x, w)', {"w": (4, 8)}),
    (ROWS, "LayerNormalization(x, a, a)", {"a": (8,)}),
    (ROWS, "Softmax<axis = 1>(x)", {}),
    (ROWS, "LogSoftmax(x)", {}),
    (ROWS, "ReduceMean<axes = [-2], keepdims = 0>(x)", {}),
    (ROWS, "ReduceL2<axes = [0, 2]>(x)", {}),
    (ROWS, "ReduceSum<keepdims = 0>(x)", {}),
    (ROWS, "CumSum<exclusive = 1>(x, axis)", {"axis": np.array(1)}),
    (ROWS, "Transpose<perm = [1, 2, 0]>(x)", {}),
    (ROWS, "Concat<axis = 1>(w, x, w)", {"w": (3, 2, 8)}),
    (ROWS, "Gather<axis = 1>(x, at)", {"at": np.array([4, 0, 4])}),
    ("[5, 1]", "Mul(x, w)", {"w": (3, 5, 8)}),
    ("[5, 1]", "Sub(w, x)", {"w": (3, 5, 8)}),
    (ROWS, "Div(x, w)", {"w": np.float32(3)}),
    (ROWS, "Pow(x, two)", {"two": np.float32(2)}),
    *((ROWS, f"{op}(x)", {}) for op in ("Relu", "LeakyRelu", "HardSwish", "Tanh", "Erf", "Abs")),
]
# fmt: on


def traced(proto, feed):
    graph = loaded(proto)
    return Trace(graph, Operators(graph), feed)


@pytest.mark.parametrize(("shape", "call", "constants"), CALLS)
def test_a_gradient_predicts_what_a_small_change_does(shape, call, constants):
    proto = model(f"(float{shape} x) => (float y) {{ y = {call} }}", **constants)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    (feed, change), random = feeds(proto, 2), np.random.default_rng(0)
    trace = traced(proto, feed)
    last = next(each for each in trace.calls if "x" in each.node.inputs)
    probe = random.standard_normal(last.outputs[0].array.shape, np.float32)

    found = gradient(Backward(last, last.node.inputs.index("x"), [probe], trace.operators))

    more, less = (run(proto, [{"x": feed["x"] + h * change["x"]}]) for h in (2e-4, -2e-4))
    moved = (more - less) / 4e-4
    assert found.shape == feed["x"].shape
    tolerance = 0.01 * float(np.linalg.norm(moved))
    assert np.sum(found * change["x"]) == pytest.approx(float(probe.ravel() @ moved), abs=tolerance)


FLOWS = [
    """m = ReduceMean<keepdims = 0>(x)  zero = Constant<value = float {0}>()  up = Greater(m, zero)
    y = If(up) <then_branch = t () => (float[4, 8] a) { a = MatMul(x, w) },
                else_branch = e () => (float[4, 8] b) { b = Neg(x) }>""",
    """n = Constant<value = int64 {3}>()
    last, y = Loop(n, "", x) <body = b (int64 i, bool c, float[4, 8] h)
        => (bool d, float[4, 8] next, float[4, 8] row) {
        d = Identity(c)  next = MatMul(h, w)  row = Tanh(next) }>""",
    """first = ReduceMean<axes = [0], keepdims = 0>(x)
    last, y = Scan(first, x) <num_scan_inputs = 1, scan_input_directions = [1],
        scan_output_axes = [1], body = b (float[8] h, float[8] r) => (float[8] next, float[8] o) {
        p = MatMul(h, w)  next = Add(p, r)  o = Tanh(next) }>""",
    """parts = SplitToSequence(x)
    mapped = SequenceMap(parts) <body = b (float[1, 8] r) => (float[1, 8] o) { o = MatMul(r, w) }>
    y = ConcatFromSequence<axis = 0>(mapped)""",
]


@pytest.mark.parametrize("body", FLOWS, ids=["If", "Loop", "Scan", "SequenceMap"])
def test_a_trace_gives_the_runtimes_outputs(body):
    proto = model(f"(float[4, 8] x) => (float y) {{ {body} }}", w=(8, 8))
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    for feed in feeds(proto, 4):
        found = traced(proto, feed).outputs["y"].array
        np.testing.assert_allclose(found.ravel(), run(proto, [feed]), atol=1e-5)
