import gc
import html
import json
import random
import threading
import weakref
from dataclasses import dataclass

import onnx
import pytest

import workbench as wb
from tests.models import feeds
from tests.widgets.networks import bench_of, residual
from workbench.progress import Cancelled
from workbench.project import Search
from workbench.tuning.judge import Judge
from workbench.widgets import Graph, View
from workbench.widgets.worker import WORKER


def test_a_switch_edits_the_benchs_recipe_and_can_be_undone_and_redone(bench, page):
    page.do("switch", name="residual_qdq", on=False)
    assert bench.recipe == wb.Recipe().disable("residual_qdq")
    assert page.state["change"] == "residual_qdq off"
    page.do("undo")
    assert bench.recipe == wb.Recipe()
    assert (page.state["undo"], page.state["redo"]) == (False, True)
    page.do("redo")
    assert not bench.recipe.is_enabled("residual_qdq")


def test_the_way_back_from_a_switch_is_drawn_before_it_is_asked_for(page):
    first = page.state["setting"]
    page.do("switch", name="residual_qdq", on=False)
    now, ahead = page.stages("graph", step="residual_qdq", against=None)
    assert (now["setting"], ahead["setting"]) == (page.state["setting"], first)
    page.do("undo")
    assert page.ask("graph", step="residual_qdq", against=None) == ahead["data"] != now["data"]


def test_200_quick_switches_end_on_the_last_and_leave_no_thread(bench, page):
    threads, choose, expected = threading.active_count(), random.Random(0), bench.recipe
    WORKER.join()
    keys = [json.dumps([name, {}]) for name in ("accuracy", "tallies")]
    for _ in range(200):
        name = choose.choice(expected.passes).name
        on = not expected.is_enabled(name)
        expected = expected.enable(name) if on else expected.disable(name)
        page.do("switch", name=name, on=on)
        page.tell(type="watch", keys=keys)
    last = {json.loads(answer["key"])[0]: answer for answer in page.received("answer")}
    assert bench.recipe == expected
    assert list(last["tallies"]["data"]) == list(bench.run(expected).steps)
    assert last["accuracy"]["data"]["help"].startswith(str(bench.run(expected).accuracy))
    assert threading.active_count() <= threads


def test_what_is_kept_of_earlier_settings_is_bounded(bench, page):
    results = weakref.WeakSet()
    for number in range(200):
        page.do("set_option", name="concat_scales", option="max_ratio", value=2.0 + number)
        page.ask("size")
        results.add(bench.run())
    gc.collect()
    assert 0 < len(results) <= 50
    assert not page.widget._subscriptions._jobs


@pytest.mark.parametrize(
    ("name", "option", "value", "message"),
    [
        ("activation_ranges", "percentile", 120, "at most 100"),
        ("keep_float", "nodes", ["iner"], "Did you mean 'inner'?"),
    ],
)
def test_a_bad_option_is_explained_and_the_last_good_recipe_stays(
    bench, page, name, option, value, message
):
    good = page.state["setting"]
    page.do("set_option", name=name, option=option, value=value)
    assert message in page.state["error"]
    assert (page.state["setting"], page.state["undo"], bench.recipe) == (good, False, wb.Recipe())


def test_a_pass_of_ones_own_gets_controls_and_its_crash_is_shown(bench, open_page):
    @dataclass(frozen=True)
    class Divide(wb.Pass):
        """Divide by something."""

        by: int = wb.option(0, "The divisor.")

        def apply(self, plan, statistics):
            plan.note("add", "divided", f"it gives {6 // self.by}")

    page = open_page(View(bench, bench.recipe.add(Divide())))
    assert page.state["stuck"]
    assert "ZeroDivisionError" in page.state["error"]
    page.do("set_option", name="divide", option="by", value=2)
    assert page.state["error"] is None
    assert page.ask("changes", step="divide", against=None)["rows"][0]["reasons"] == ["it gives 3"]


def test_widgets_share_the_benchs_recipe_unless_given_their_own(bench, page, open_page):
    follower, apart = open_page(Graph(bench)), open_page(Graph(bench, wb.Recipe()))
    page.do("switch", name="pool_qdq", on=False)
    apart.do("switch", name="equalize", on=False)
    assert follower.state["change"] == "pool_qdq off"
    assert apart.state["change"] == "equalize off"
    assert bench.recipe == wb.Recipe().disable("pool_qdq")


def test_the_inspector_keeps_a_node_float_and_sets_a_tensors_range(page):
    page.do("keep_float", node="inner", keep=True)
    assert page.ask("node", name="inner")["form"] == "float"
    page.do("keep_float", node="inner", keep=False)
    page.do("set_method", tensor="inner", method="entropy")
    page.do("set_bits", tensor="inner", bits=16)
    output = page.ask("node", name="inner")["quantizers"][-1]
    assert (output["tensor"], output["method"], output["type"]) == ("inner", "entropy", "u16")


def test_the_inspector_takes_an_exception_back(bench, page):
    page.do("set_method", tensor="inner", method="entropy")
    assert page.ask("node", name="inner")["quantizers"][-1]["ownMethod"]
    page.do("set_method", tensor="inner", method="")
    assert bench.recipe == wb.Recipe()


def test_the_inspector_says_why_it_cannot_take_16_bits_away(page):
    page.do("set_format", node="inner", name="w8a16")
    page.do("set_bits", tensor="relu", bits=8)
    assert "by its layers' format" in page.state["error"]


def test_an_exception_revives_nothing_of_a_pass_that_was_off(bench, open_page):
    off = wb.Recipe().enable("keep_float", nodes=["stem"]).enable("activation_ranges", bits=16)
    bench.recipe = off.disable("keep_float", "activation_ranges")
    page = open_page(View(bench))
    page.do("keep_float", node="y", keep=True)
    page.do("set_method", tensor="inner", method="mse")
    assert bench.run().formats.format.tolist() == ["w8a8", "w8a8", "float"]
    assert bench.recipe["activation_ranges"].method == "minmax"


@pytest.mark.parametrize(
    ("options", "formats"),
    [
        ({"nodes": ["stem"], "patterns": ["*"]}, ["w8a8", "float", "float"]),
        ({"op_types": ["Conv"]}, ["w8a8", "float", "w8a8"]),
        ({"nodes": ["norm"]}, ["w8a8"] * 3),
    ],
)
def test_a_node_is_quantized_again_whatever_kept_it_float(bench, open_page, options, formats):
    bench.recipe = wb.Recipe().enable("keep_float", **options)
    page = open_page(View(bench))
    assert page.ask("node", name="stem")["keptFloat"]
    page.do("keep_float", node="stem", keep=False)
    assert not page.ask("node", name="stem")["keptFloat"]
    assert bench.run().formats.format.tolist() == formats
    page.do("keep_float", node="stem", keep=True)
    assert bench.run().formats.format[0] == "float"


def test_the_copied_python_writes_the_file_that_save_wrote(bench, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.do("keep_float", node="stem", keep=True)
    page.do("switch", name="pool_qdq", on=False)
    page.do("save", kind="model", path="it's.onnx", replace=False)
    code, file = page.state["python"], tmp_path / "it's.onnx"
    saved = file.rename(tmp_path / "saved.onnx")
    exec(code, {"bench": bench_of(residual())})
    assert file.read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("path", ["", " ", "./ "])
def test_a_blank_name_is_refused(page, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.do("save", kind="model", path=path, replace=True)
    assert "the name is blank" in page.notice["text"]
    assert not list(tmp_path.iterdir())


def test_saving_asks_before_replacing_and_never_replaces_the_model(tmp_path, open_page):
    original, recipe = tmp_path / "model.onnx", tmp_path / "recipe.toml"
    onnx.save(residual(), original)
    recipe.write_text("mine")
    page = open_page(View(wb.Workbench(original, feeds(residual()))))
    page.do("save", kind="recipe", path=str(recipe), replace=False)
    assert page.notice["exists"]
    assert recipe.read_text() == "mine"
    page.do("save", kind="recipe", path=str(recipe), replace=True)
    assert page.notice["saved"]
    assert wb.Recipe.load(recipe) == wb.Recipe()
    page.do("save", kind="recipe", path=str(original), replace=True)
    assert "one of the inputs" in page.notice["text"]
    assert onnx.load(original) == residual()


def test_a_closed_widget_lets_go_of_its_bench():
    bench = bench_of(residual())
    view, alive = View(bench), weakref.ref(bench)
    view._handle_custom_msg({"type": "hello"}, [])
    view.close()
    WORKER.join()
    del bench, view
    gc.collect()
    assert alive() is None


def test_a_widget_names_the_nearest_step(bench):
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'residual_qdq'"):
        Graph(bench, step="residual")


def test_stopping_tune_before_its_first_result_leaves_the_setting(bench, page, monkeypatch):
    def stopped(judge, recipe):
        raise Cancelled

    monkeypatch.setattr(Judge, "__call__", stopped)
    page.do("switch", name="pool_qdq", on=False)
    page.do("tune", min_sqnr=10, time_limit=60)
    assert "the setting stays" in page.state["conclusion"]["text"]
    assert bench.recipe == wb.Recipe().disable("pool_qdq")


@pytest.fixture
def held_search(monkeypatch):
    """Has a search wait until the event is set, and then switch `channel_scales` off."""
    begun, released = threading.Event(), threading.Event()

    def tune(project, run, start, gates, objective, limit):
        begun.set()
        released.wait()
        best = start.disable("channel_scales")
        return Search(best, None, gates, objective, limit, "Found.", "finished", True, None)

    monkeypatch.setattr("workbench.bench.tune", tune)
    yield begun, released
    released.set()


def test_tuning_starts_from_the_screen_and_a_report_waits_for_its_end(
    bench, open_page, held_search, tmp_path
):
    own, (begun, released) = wb.Recipe().disable("pool_qdq"), held_search
    page = open_page(View(bench, own))
    page.do("tune", min_sqnr=10, time_limit=60)
    begun.wait()
    page.do("save", kind="report", path=str(tmp_path / "report.html"), replace=False)
    released.set()
    assert page.state["conclusion"]["setting"] == page.state["setting"]
    best = own.disable("channel_scales").to_python()
    assert best in page.state["python"]
    assert best in html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert bench.recipe == wb.Recipe()


def test_tuning_leaves_a_switch_that_was_flipped_meanwhile(bench, page, held_search):
    begun, released = held_search
    page.do("tune", min_sqnr=10, time_limit=60)
    begun.wait()
    page.do("switch", name="equalize", on=False)
    released.set()
    found = page.state["conclusion"]["setting"]
    assert bench.recipe == wb.Recipe().disable("equalize")
    page.do("restore", setting=found)
    assert bench.recipe == wb.Recipe().disable("channel_scales")


def test_a_change_brings_its_questions_with_it(page):
    switch = ("switch", {"name": "pool_qdq", "on": False})
    page.tell(type="commands", commands=[switch], keys=['["tallies",{}]'])
    (answer,) = page.received("answer")
    assert answer["setting"] == page.state["setting"]
    assert "pool_qdq" not in answer["data"]
