"""Healthy models in which a cause can be planted, and other tools' files of them."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array
from onnxruntime import quantization

import workbench as wb
from tests.models import feeds, model
from workbench.measure.latency import Timings

WIDTH = 32
DEFAULT = wb.Recipe()


def weights(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape) / np.sqrt(np.prod(shape[1:]) / 2)


def convnet(channels=1.0):
    """Three Convs and a skip. `channels` scales the first's channels, and the second undoes it."""
    channels = np.broadcast_to(channels, WIDTH)[:, None, None, None]
    return model(
        f"""(float[1, 8, 24, 24] x) => (float[1, {WIDTH}, 24, 24] y) {{
            first = Conv<pads = [1, 1, 1, 1]>(x, w1)
            a = Relu(first)
            second = Conv<pads = [1, 1, 1, 1]>(a, w2)
            b = Relu(second)
            third = Conv<pads = [1, 1, 1, 1]>(b, w3)
            sum = Add(third, b)
            c = Relu(sum)
            y = Conv(c, w4)
        }}""",
        w1=weights(1, WIDTH, 8, 3, 3) * channels,
        w2=weights(2, WIDTH, WIDTH, 3, 3) / channels.swapaxes(0, 1),
        w3=weights(3, WIDTH, WIDTH, 3, 3),
        w4=weights(4, WIDTH, WIDTH, 1, 1),
    )


def with_dead_channel():
    """A channel with huge weights that never fires, so that only the weight is uneven."""
    first = np.arange(WIDTH) == 0
    return model(
        """(float[1, 8, 24, 24] x) => (float[1, 32, 24, 24] y) {
            first = Conv<pads = [1, 1, 1, 1]>(x, w1, bias)
            a = Relu(first)
            y = Conv(a, w2)
        }""",
        w1=weights(1, WIDTH, 8, 3, 3) * np.where(first, 60, 1)[:, None, None, None],
        bias=np.where(first, -1e4, 0),
        w2=weights(2, WIDTH, WIDTH, 1, 1),
    )


def perceptron(channels=1.0, each=np.asarray):
    """Two MatMuls. `channels` scales the hidden ones, and `each` changes both weights."""
    channels = np.broadcast_to(channels, 64)
    return model(
        """(float[1, 16, 64] x) => (float[1, 16, 64] y) {
            first = MatMul(x, w1)
            a = Relu(first)
            y = MatMul(a, w2)
        }""",
        w1=each(weights(1, 64, 64)) * channels,
        w2=each(weights(2, 64, 64)) / channels[:, None],
    )


def classifier():
    """Pools, a Gemm and a Softmax, whose tensors have one value for each channel."""
    return model(
        """(float[1, 3, 16, 16] x) => (float[1, 10] y) {
            first = Conv<pads = [1, 1, 1, 1]>(x, w1)
            a = Relu(first)
            pool = GlobalAveragePool(a)
            flat = Flatten(pool)
            logits = Gemm<transB = 1>(flat, w2)
            y = Softmax(logits)
        }""",
        w1=weights(1, WIDTH, 3, 3, 3),
        w2=weights(2, 10, WIDTH),
    )


def sandwich(middle):
    """Two Convs, with an operator between them that is given as text."""
    return model(
        f"""(float[1, 8, 24, 24] x) => (float[1, 32, 24, 24] y) {{
            first = Conv(x, w1)
            middle = {middle}(first)
            y = Conv(middle, w2)
        }}""",
        w1=weights(1, WIDTH, 8, 1, 1),
        w2=weights(2, WIDTH, WIDTH, 1, 1),
    )


def joined(ratio):
    """A Concat of two branches, one `ratio` times the other, which the next Conv undoes."""
    undo = np.repeat([1, 1 / ratio], 16)[:, None, None]
    return model(
        """(float[1, 8, 24, 24] x) => (float[1, 32, 24, 24] y) {
            left = Conv<pads = [1, 1, 1, 1]>(x, w1)
            right = Conv<pads = [1, 1, 1, 1]>(x, w2)
            both = Concat<axis = 1>(left, right)
            y = Conv<pads = [1, 1, 1, 1]>(both, w3)
        }""",
        w1=weights(1, 16, 8, 3, 3),
        w2=weights(2, 16, 8, 3, 3) * ratio,
        w3=weights(3, 32, 32, 3, 3) * undo,
    )


def detector():
    """Boxes in pixels and scores from 0 to 1, in one output."""
    return model(
        """(float[1, 8, 24, 24] x) => (float[1, 12, 24, 24] y) {
            trunk = Conv<pads = [1, 1, 1, 1]>(x, w1)
            a = Relu(trunk)
            boxes = Conv(a, w2)
            logits = Conv(a, w3)
            scores = Sigmoid(logits)
            y = Concat<axis = 1>(boxes, scores)
        }""",
        w1=weights(1, WIDTH, 8, 3, 3),
        w2=weights(2, 4, WIDTH, 1, 1) * 100,
        w3=weights(3, 8, WIDTH, 1, 1),
    )


def regressor():
    """One Conv gives both boxes in pixels and small offsets."""
    return model(
        "(float[1, 8, 24, 24] x) => (float[1, 12, 24, 24] y) { y = Conv(x, w) }",
        w=weights(1, 12, 8, 1, 1) * np.repeat([200, 1, 1], 4)[:, None, None, None],
    )


def attention(outlier=1.0, masked=-10_000.0):
    """One head with a mask. Two channels of its normalized input are `outlier` times the rest."""
    gain = np.where(np.arange(64) % 32, 1.0, outlier)
    return model(
        """(float[1, 16, 64] x) => (float[1, 16, 64] y) {
            h = LayerNormalization(x, gain, shift)
            q = MatMul(h, wq)
            k = MatMul(h, wk)
            v = MatMul(h, wv)
            keys = Transpose<perm = [0, 2, 1]>(k)
            scores = MatMul(q, keys)
            masked = Add(scores, mask)
            shares = Softmax(masked)
            mixed = MatMul(shares, v)
            y = MatMul(mixed, wo)
        }""",
        gain=gain,
        shift=np.zeros(64),
        wq=weights(1, 64, 64) / gain[:, None] / 10,
        wk=weights(2, 64, 64) / gain[:, None],
        wv=weights(3, 64, 64) / gain[:, None],
        wo=weights(4, 64, 64),
        mask=np.triu(np.full((16, 16), masked), 1),
    )


def branching():
    """An If whose first branch is taken only by inputs with a positive mean."""
    return model(
        """(float[1, 8, 24, 24] x) => (float[1, 32, 24, 24] y) {
            trunk = Conv<pads = [1, 1, 1, 1]>(x, w1)
            mean = ReduceMean<keepdims = 0>(x)
            positive = Greater(mean, zero)
            y = If(positive) <
                then_branch = t () => (float[1, 32, 24, 24] rare) { rare = Conv(trunk, w2) },
                else_branch = e () => (float[1, 32, 24, 24] usual) { usual = Conv(trunk, w3) }>
        }""",
        w1=weights(1, WIDTH, 8, 3, 3),
        w2=weights(2, WIDTH, WIDTH, 1, 1),
        w3=weights(3, WIDTH, WIDTH, 1, 1),
        zero=np.float32(0),
    )


def cancelling():
    """`c` adds a large common part that `d` takes away: rounding between them ruins the rest."""
    common = np.ones((64, 64)) / 64
    signs = np.sign(weights(0, 64, 1))
    return model(
        """(float[16, 64] x) => (float[16, 64] y) {
            a = MatMul(x, w1)  t = Tanh(a)  c = MatMul(t, w2)  d = MatMul(c, w3)  u = Tanh(d)
            y = MatMul(u, w4) }""",
        w1=(64, 64),
        w2=weights(2, 64, 64) + 1000 * common * signs,
        w3=(np.eye(64) - common) @ weights(3, 64, 64) / 2,
        w4=(64, 64),
    )


def stretching():
    """One layer chooses the output's length, and another its values."""
    return model(
        """(float[1, 16, 64] x) => (float[1, ?] y) {
            h = MatMul(x, w1)  squares = Mul(h, h)  long = ReduceSum<keepdims = 0>(squares)
            length = Ceil(long)  places = Range(zero, length, one)  phase = Add(places, length)
            wave = Sin(phase)  g = MatMul(x, w2)  gain = ReduceMax<keepdims = 0>(g)
            loud = Mul(wave, gain)  y = Unsqueeze(loud, first)
        }""",
        w1=weights(1, 64, 64),
        w2=weights(2, 64, 64),
        zero=np.float32(0),
        one=np.float32(1),
        first=np.array([0]),
    )


def data(proto):
    """Return calibration feeds, and others for evaluation."""
    return feeds(proto, 32, seed=1001), feeds(proto, 16, seed=1002)


def bench(proto, recipe=DEFAULT, calibrating=list):
    """Return a workbench on a float model. `calibrating` changes its calibration feeds."""
    calibration, evaluation = data(proto)
    return wb.Workbench(proto, calibrating(calibration), evaluation, recipe=recipe)


def imported(proto, *edits, calibrating=list, **options):
    """Return a workbench on another tool's file of a model, after these edits to the file."""
    calibration, evaluation = data(proto)
    file = by_onnxruntime(proto, calibrating(calibration), **options)
    for edit in edits:
        edit(file.graph)
    return wb.Workbench(file, calibrating(calibration), evaluation, reference=proto)


def scaled(factor, shift=0):
    return lambda feeds: [{"x": feed["x"] * np.float32(factor) + shift} for feed in feeds]


def spiked(feeds):
    feeds[3]["x"].flat[100] = 150
    return feeds


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


#: The options with which ONNX Runtime's own tool gives a sound file.
SOUND = {
    "activation_type": quantization.QuantType.QUInt8,
    "per_channel": True,
    "reduce_range": True,
}


def by_onnxruntime(proto, calibration, **options):
    """Quantize a model with ONNX Runtime's own tool."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(proto, source)
        quantization.quantize_static(source, target, _Reader(calibration), **SOUND | options)
        return onnx.load(target)


def second_pair(reader, step, zero_point):
    """Put another pair straight after the one on a node's first input."""

    def edit(graph):
        place, node = next((i, n) for i, n in enumerate(graph.node) if n.name == reader)
        graph.initializer.append(from_array(np.array(step, np.float32), "step"))
        graph.initializer.append(from_array(np.array(zero_point, np.uint8), "zero"))
        given, node.input[0] = node.input[0], "again"
        make = onnx.helper.make_node
        graph.node.insert(place, make("DequantizeLinear", ["codes", "step", "zero"], ["again"]))
        graph.node.insert(place, make("QuantizeLinear", [given, "step", "zero"], ["codes"]))

    return edit


def own_step(tensor, factor):
    """Multiply the step of one tensor's pair, which other pairs may have shared."""

    def edit(graph):
        pair = [n for n in graph.node if n.name.lower().startswith(f"{tensor}_")]
        step = to_array(_initializer(graph, pair[0].input[1]))
        graph.initializer.append(from_array(np.array(step * factor, np.float32), "step"))
        for node in pair:
            node.input[1] = "step"

    return edit


def along_inputs(weight):
    """Give a square weight a step for each input channel, in place of each output channel."""

    def edit(graph):
        node = next(n for n in graph.node if n.input[0] == f"{weight}_quantized")
        codes, steps = (_initializer(graph, name) for name in node.input[:2])
        values = to_array(codes) * to_array(steps)[:, None, None, None]
        new = np.abs(values).max(axis=(0, 2, 3)) / 63
        codes.CopyFrom(from_array(np.rint(values / new[:, None, None]).astype(np.int8), codes.name))
        steps.CopyFrom(from_array(new, steps.name))
        node.attribute[0].i = 1

    return edit


def _initializer(graph, name):
    return next(each for each in graph.initializer if each.name == name)


def timing(float_ms, integer_ms, fixed=0.95):
    """Return a stand-in for `Experiment.race`, since a loaded machine's clock decides nothing.

    An integer model other than the one examined takes the share `fixed` of its time.
    """

    def race(experiment, *models):
        ms = [integer_ms * (1 if m is experiment.plan else fixed) for m in models]
        times = np.where([bool(getattr(m, "quantizers", None)) for m in models], ms, float_ms)
        return Timings(np.tile(times, (9, 1)))

    return race
