import numpy as np
import pytest

from tests.models import feeds, loaded, model
from workbench.runtime.probe import Probe
from workbench.runtime.stages import cut

LARGE = 2**30

GRAPHS = {
    "a skip over two stages": """(float[n,4] x) => (float[n,4] y, float[n,4] a) {
        a = MatMul (x, w)  b = Relu (a)  c = MatMul (b, w)  d = Add (c, a)  y = Add (d, x) }""",
    "a shape and a mask from earlier": """(float[n,4] x) => (float[n,4] y) {
        s = Shape (x)  a = MatMul (x, w)  m = Greater (a, x)  f = Flatten <axis=0> (a)
        b = Reshape (f, s)  y = Where (m, b, x) }""",
    "a sequence": """(float[n,4] x) => (float[m,4] y) {
        a = MatMul (x, w)  s = SequenceConstruct (a, x)  b = Neg (a)  t = SequenceInsert (s, b)
        c = ConcatFromSequence <axis=0> (t)  y = Relu (c) }""",
    "branches that capture": """(float[n,4] x) => (float[n,4] y) {
        a = MatMul (x, w)  b = Neg (a)  t = ReduceSum <keepdims=0> (x)
        zero = Constant <value=float {0}> ()  up = Greater (t, zero)
        c = If (up) <then_branch = yes () => (float[n,4] p) { p = MatMul (a, w) },
                     else_branch = no () => (float[n,4] q) { q = Add (b, x) }>
        y = Add (c, b) }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_stages_give_the_values_of_the_whole_graph(name):
    proto = model(GRAPHS[name], w=(4, 4))
    graph = loaded(proto)
    tensors = sorted(graph.activations)
    sizes = dict.fromkeys(tensors, LARGE)
    assert len(cut(graph, sizes)) > 1
    whole, staged = Probe(graph, tensors), Probe(graph, tensors, sizes=sizes)
    for feed in feeds(proto):
        np.testing.assert_equal(staged(feed), whole(feed))


def test_small_values_share_a_stage():
    graph = loaded(model(GRAPHS["a skip over two stages"], w=(4, 4)))
    stages = cut(graph, {"a": 16, "b": 16, "c": LARGE, "d": 16, "y": 16})
    assert [(stage.inputs, stage.outputs) for stage in stages] == [
        (("x",), ("a", "b")),
        (("a", "b", "x"), ("y",)),
    ]
