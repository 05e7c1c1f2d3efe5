import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.models import model
from tests.widgets.networks import bench_of, looping, lopsided, uncured
from workbench.widgets import View
from workbench.widgets.topics.budget import summary


def budget(*shares, kind="activation", clipping=0.0):
    return pd.DataFrame({"share": shares, "kind": kind, "clipping": clipping})


@pytest.mark.parametrize(
    ("shares", "start"),
    [
        ([0.6, 0.2, 0.1, *[0.004] * 25], "3 of 28 quantizers hold 90% of the error."),
        ([0.7, 0.1, 0.1, 0.1], "1 of 4 quantizers holds 70% of the error."),
        ([0.42, 0.045, 0.045, *[0.01] * 49], "3 of 52 quantizers hold 51% of the error."),
        ([0.125] * 8, "The error is spread out: it takes 4 of 8 quantizers to reach half"),
        ([0.25, *[0.03] * 25], "The error is spread out: it takes 10 of 26 quantizers"),
        ([0.0, 0.0], "No quantizer changes the outputs."),
        ([], "Nothing is quantized."),
    ],
)
def test_the_summary_tells_a_few_culprits_from_error_that_is_spread_out(shares, start):
    assert summary(budget(*shares)).startswith(start)


def test_the_summary_weighs_clipping_by_the_share_that_it_is_part_of():
    table = budget(0.8, 0.2, kind=["activation", "weight"], clipping=[0.5, 0])
    assert summary(table).endswith("Weights cause 20% of the total, and clipping 40%.")


def test_a_samples_budget_says_when_its_error_comes_from_another_branch():
    proto = model(
        """(float[1, 2] x) => (float[1, 2] y) {
            h = MatMul(x, w)  top = ReduceMax<keepdims = 0>(h)  sure = Greater(top, limit)
            y = If(sure) <
                then_branch = early () => (float[1, 2] a) { a = Identity(h) },
                else_branch = late () => (float[1, 2] b) { b = Neg(h) }> }""",
        w=np.eye(2),
        limit=np.float32(100.2),
    )
    calibration, samples = np.float32([[[0, 255]]]), np.float32([[[0, 50.3]], [[0, 100.3]]])
    bench = wb.Workbench(proto, list(calibration), list(samples))
    result = bench.run(bench.recipe.disable("protect_sensitive", "smooth"))
    usual, tipped = (summary(result.sample_budget(number)) for number in (0, 1))
    assert "explain only" not in usual
    assert tipped.startswith("These shares explain only 0.0% of the measured error.")


def test_the_budget_names_the_culprit_and_follows_the_recipe(open_page):
    page = open_page(View(bench_of(lopsided(), recipe=uncured())))
    answer = page.ask("error_budget")
    assert answer["rows"][0]["tensor"] == "second"
    assert answer["summary"].startswith("1 of ")
    assert sum(node["share"] for node in answer["nodes"]) == pytest.approx(1)
    page.do("set_bits", tensor="second", bits=16)
    assert page.ask("error_budget")["rows"][0]["tensor"] != "second"


def test_the_owner_of_a_subgraph_has_the_shares_of_all_that_is_in_it(open_page):
    answer = open_page(View(bench_of(looping()))).ask("error_budget")
    shares = {node["node"].split("/")[-1]: node["share"] for node in answer["nodes"]}
    assert shares["chosen"] == pytest.approx(shares["left"] + shares["right"])
    assert 0 < shares["y"] == pytest.approx(1 - shares["start"])


def test_without_data_the_budget_says_what_it_needs(open_page):
    (answer,) = open_page(View(wb.Workbench(lopsided()))).stages("error_budget")
    assert "needs data" in answer["error"]


def test_what_a_pass_measured_leads_its_changes_and_is_not_counted_as_one(open_page):
    recipe = wb.Recipe().enable("protect_sensitive", min_sqnr=60)
    bench = bench_of(lopsided(), recipe=recipe)
    page, step = open_page(View(bench)), bench.run().steps["protect_sensitive"]
    first = page.ask("changes", step=step.name, against=None)["rows"][0]
    assert (first["node"], first["action"]) == ("", "measured")
    assert sum(page.ask("tallies")[step.name].values()) == len(step.changes) - 1
    assert "the whole model" in step._repr_html_()
