import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, model
from tests.passes.place.placing import having, placed

BODY = """first = Conv (x, w); r = Relu (first); middle = Conv (r, v); gate = Sigmoid (middle);
    last = Conv (gate, w); y = GlobalAveragePool (last)"""


def integer(**options):
    ran = placed(BODY, having("keep_float", **options)).kernels
    return set(ran.query("kernel.str.startswith('QLinear')").node)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "first middle gate last y"),
        ({"nodes": ["first"]}, "middle gate last y"),
        ({"nodes": ["r"]}, "middle gate last y"),
        ({"patterns": ["*st"]}, "middle y"),
        ({"op_types": ["Sigmoid"]}, "first middle last y"),
        ({"nodes": ["middle"]}, "first last y"),
    ],
)
def test_chosen_nodes_and_those_that_they_strand_run_in_float(options, expected):
    assert integer(**options) == set(expected.split())


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'middle'"):
        integer(nodes=["midle"])


def test_a_pattern_that_matches_nothing_is_reported():
    assert "head/*" in placed(BODY, having("keep_float", patterns=["head/*"])).warnings[0]


@pytest.mark.parametrize("options", [{"nodes": ["norm"]}, {"patterns": ["no*"]}])
def test_a_node_that_was_folded_away_stands_for_the_one_that_took_it_in(options):
    proto = model(
        """(float[1,8,6,6] x) => (float[1,8,6,6] y) {
            first = Conv (x, w)  norm = BatchNormalization (first, ones, ones, ones, ones)
            y = Conv (norm, w) }""",
        w=(8, 8, 1, 1),
        ones=np.ones(8),
    )
    result = wb.quantize(proto, feeds(proto), wb.Recipe().enable("keep_float", **options))
    assert result.kernels.set_index("node").integer[["first", "y"]].tolist() == [False, True]
