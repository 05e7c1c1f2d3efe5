"""Small workbenches for the tests of the view and the report."""

import threading
import time

import numpy as np

import workbench as wb
from tests.models import all_nodes, feeds, model
from workbench.progress import Cancelled, report

MARKUP = """<img src=x onerror="console.error('ran')"> '$x$' </script> &amp;"""


def residual():
    return model(
        """(float[1, 3, 16, 16] x) => (float[1, 10] y) {
            stem = Conv<pads=[1, 1, 1, 1]>(x, w0)
            norm = BatchNormalization(stem, gain, shift, shift, gain)
            relu = Relu(norm)
            inner = Conv<pads=[1, 1, 1, 1]>(relu, w1)
            add = Add(inner, relu)
            pool = GlobalAveragePool(add)
            flat = Flatten(pool)
            y = Gemm<transB=1>(flat, w2)
        }""",
        w0=(16, 3, 3, 3),
        w1=(16, 16, 3, 3),
        w2=(10, 16),
        gain=np.linspace(0.5, 2, 16),
        shift=(16,),
    )


def dense():
    return model(
        """(float[1, 4, 128] x) => (float[1, 4, 128] y) {
            up = MatMul(x, w)
            bent = Relu(up)
            y = MatMul(bent, v)
        }""",
        w=(128, 256),
        v=(256, 128),
    )


def lopsided():
    """Four layers. One column of the second's weight is huge, and the third ignores it."""
    random = np.random.default_rng(0)
    w0, w1, w2, w3 = np.linalg.qr(random.normal(size=(4, 32, 32))).Q
    w1[:, 0] *= 20
    w2[0] = 0
    return model(
        """(float[8, 32] x) => (float[8, 32] y) {
            first = MatMul(x, w0)
            second = MatMul(first, w1)
            third = MatMul(second, w2)
            y = MatMul(third, w3)
        }""",
        w0=w0,
        w1=w1,
        w2=w2,
        w3=w3,
    )


def uncured():
    """Return a recipe that leaves the error of `lopsided` where it is."""
    return wb.Recipe().disable("equalize", "smooth", "protect_sensitive")


def looping():
    """A Loop whose body holds an If, each of whose branches multiplies a captured tensor."""
    return model(
        """(float[1, 16] x) => (float[1, 16] y) {
            start = MatMul(x, w)
            y = Loop(turns, yes, start) <body = turn (int64 i, bool go, float[1, 16] carried)
                => (bool again, float[1, 16] chosen) {
                again = Identity(go)
                first = Less(i, one)
                chosen = If(first) <
                    then_branch = a () => (float[1, 16] left) { left = MatMul(carried, v) },
                    else_branch = b () => (float[1, 16] right) { right = MatMul(start, v) }
                >
            }>
        }""",
        w=(16, 16),
        v=(16, 16),
        turns=np.int64(2),
        one=np.int64(1),
        yes=np.True_,
    )


def reshaping(blocks=1):
    """Blocks of five nodes, two of which only work out a shape."""
    body = "".join(
        f"""shape{n} = Shape(x{n})
            size{n} = Abs(shape{n})
            product{n} = MatMul(x{n}, w)
            bent{n} = Tanh(product{n})
            x{n + 1} = Reshape(bent{n}, size{n})
        """
        for n in range(blocks)
    )
    return model(f"(float[N, 16] x0) => (float[N, 16] x{blocks}) {{ {body} }}", w=(16, 16))


def stalling_bench():
    """Return a bench, and an event that has its metric go on until it is told to stop."""
    stall = threading.Event()

    def mean(outputs, labels):
        try:
            while stall.is_set():
                report("Stalling", 0, 0)
                time.sleep(0.02)
        except Cancelled:
            stall.clear()
            raise
        return np.mean([each["y"] for each in outputs])

    return bench_of(residual(), metric=mean), stall


def with_markup(proto):
    """Put HTML, quotes and `$` in the name of the graph, and of every node and tensor."""
    graph = proto.graph
    for named in (graph, *graph.input, *graph.output, *graph.initializer, *all_nodes(graph)):
        named.name += MARKUP
    for node in all_nodes(graph):
        node.input[:] = [name + MARKUP for name in node.input]
        node.output[:] = [name + MARKUP for name in node.output]
    return proto


def bench_of(proto, **options):
    return wb.Workbench(proto, feeds(proto), feeds(proto, seed=2), **options)
