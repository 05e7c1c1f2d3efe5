"""Gates whose every DQ has the numbers of its Q, with no more kernels than without that."""

import pytest

import workbench as wb
from tests.models import feeds, loaded, model, sqnr
from workbench.importing.pairs import pair_ending_at

SOURCES = {"a layer": "a = Conv(x, w, b)", "a sum": "c = Conv(x, w) d = Conv(x, v) a = Add(c, d)"}
GATES = {"hard-swish": "h = HardSwish(a)", "hard-sigmoid": "h = HardSigmoid(a)"}
#: The integer Adds and Muls that a gate takes.
KERNELS = {
    ("a layer", "hard-swish"): 2,
    ("a layer", "hard-sigmoid"): 0,
    ("a sum", "hard-swish"): 3,
    ("a sum", "hard-sigmoid"): 2,
}


def network(source, gate):
    body = f"{SOURCES[source]} {GATES[gate]} y = Conv(h, v)"
    return model(
        f"(float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y) {{ {body} }}",
        w=(8, 8, 1, 1),
        v=(8, 8, 1, 1),
        b=(8,),
    )


@pytest.mark.parametrize(("source", "gate"), KERNELS)
def test_each_pair_has_one_grid(source, gate):
    proto = network(source, gate)
    result = wb.quantize(proto, feeds(proto), wb.Recipe().disable("equalize"))
    graph = loaded(result.model)
    pairs = [pair for node in graph.nodes if (pair := pair_ending_at(graph, node))]
    assert all(pair.written == pair.read for pair in pairs)
    assert sqnr(proto, result.model, feeds(proto, seed=2)) > 28
    own = result.kernels.query("serves == 'h' and integer")
    assert len(own) == KERNELS[source, gate]
    assert result.layers.set_index("tensor").cumulative_sqnr["a"] > 30


@pytest.mark.parametrize("gate", GATES)
def test_without_its_pairs_the_file_still_clips(gate):
    proto = network("a layer", gate)
    data = [{"x": 5 * each["x"]} for each in feeds(proto)]
    file = wb.quantize(proto, data, wb.Recipe().disable("equalize")).model
    bare = wb.quantize(file, data, wb.Recipe().enable("import_qdq", keep="none")).steps[
        "import_qdq"
    ]
    assert sqnr(proto, bare.after, data) > 35
