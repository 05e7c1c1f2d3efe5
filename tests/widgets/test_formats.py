import pytest

import workbench as wb
from tests.models import feeds
from tests.widgets.networks import dense
from workbench.widgets import View

WHOLE = {"step": "", "against": None}


@pytest.fixture
def bench():
    return wb.Workbench(dense(), feeds(dense()))


def test_the_inspector_changes_a_format_and_takes_the_change_back(page, bench):
    page.do("keep_float", node="up", keep=True)
    page.do("set_format", node="up", name="w4")
    assert page.ask("node", name="up")["format"]["name"] == "w4"
    labels = {n["name"]: n["after"].get("weight") for n in page.ask("graph", **WHOLE)["nodes"]}
    assert (labels["up"], labels["y"]) == ("w4/32", "w8a8/ch")
    page.do("set_format", node="up", name="")
    assert bench.recipe == wb.Recipe()


def test_it_offers_only_what_the_node_can_have(open_page):
    page = open_page(View(wb.Workbench(dense())))
    described = page.ask("node", name="up")
    assert described["format"]["choices"] == ["w8a8-token", "w8", "w4", "float"]
    assert (
        described["quantizers"][0] | {"perToken": True, "step": None} == described["quantizers"][0]
    )
    assert page.ask("node", name="bent")["format"] is None
    assert page.ask("scales", **WHOLE)["unseenTokens"] == 2


def test_scales_have_blocks_and_tokens(page, bench):
    page.do("set_option", name="formats", option="nodes", value={"up": "w4", "y": "w8a8-token"})
    assert [row["tensor"] for row in page.ask("scales", **WHOLE)["tokens"]] == ["bent"]
    blocks = page.ask("fine_steps", tensor="w", **WHOLE)["blocks"]
    assert (len(blocks["steps"]), len(blocks["steps"][0]), blocks["every"]) == (128, 4, [2, 1])
    scales = bench.run().scales
    assert blocks["steps"][1][3] == scales.query("tensor == 'w' and block == 3").step[2:4].max()
    tokens = page.ask("fine_steps", tensor="bent", **WHOLE)["tokens"]
    assert tokens == sorted(scales.query("kind == 'token'").step)
