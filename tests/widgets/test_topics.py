import base64
import io
import threading

import numpy as np
import onnx
import pytest
from PIL import Image

import workbench as wb
from tests.models import feeds, model, ops
from tests.widgets.networks import bench_of, looping, lopsided, reshaping, residual, uncured
from workbench.widgets import View
from workbench.widgets.worker import Urgency


def marked(graph):
    return {node["name"]: node["change"] for node in graph["nodes"] if node["change"]}


def badges(graph, side):
    return {(e["from"], e["to"]) for e in graph["edges"] if e[side] and e[side]["badges"]}


def test_the_graph_marks_what_a_pass_did_and_keeps_its_shape(page):
    graph = page.ask("graph", step="residual_qdq", against=None)
    assert marked(graph) == {"add": "changed"}
    assert badges(graph, "after") - badges(graph, "before") == {("add", "pool")}
    assert all(edge["before"] and edge["after"] for edge in graph["edges"])


def test_the_graph_holds_a_removed_node_and_the_edge_that_replaces_it(page):
    graph = page.ask("graph", step="fold_batchnorm", against=None)
    assert marked(graph) == {"stem": "changed", "norm": "removed"}
    assert [(e["from"], e["to"]) for e in graph["edges"] if not e["before"]] == [("stem", "relu")]


def test_a_pass_that_is_off_is_shown_as_the_model_with_it_and_without(page):
    page.do("switch", name="residual_qdq", on=False)
    graph = page.ask("graph", step="residual_qdq", against=None)
    add = next(node for node in graph["nodes"] if node["name"] == "add")
    assert (add["before"]["integer"], add["after"]["integer"]) == (True, False)
    rows = page.ask("changes", step="@last", against=page.state["previous"])["rows"]
    assert ("add", "not quantized") in [(row["node"], row["action"]) for row in rows]


def test_a_layer_that_only_loses_its_format_is_not_called_unquantized(page):
    page.do("set_option", name="formats", option="nodes", value={"inner": "w8"})
    page.do("switch", name="formats", on=False)
    rows = page.ask("changes", step="formats", against=None)["rows"]
    assert [row["action"] for row in rows if row["node"] == "inner"] == ["not reformatted"]


def test_a_prepare_pass_is_drawn_undone_before_the_recipe_without_it_has_run(page):
    assert page.ask("preview", step="fold_batchnorm") is None
    page.messages.clear()
    answered = threading.Event()

    def send(message, buffers):
        page.keep(message, buffers)
        if message["type"] == "answer":
            answered.set()

    page.widget.send = send
    page.widget._controller.start(lambda: answered.wait(60) and None, Urgency.PLAN)
    page.do("switch", name="fold_batchnorm", on=False)
    page.tell(type="watch", keys=['["preview", {"step": "fold_batchnorm"}]', '["tallies", {}]'])
    early, _ = page.received("answer")
    assert marked(early["data"]) == {"stem": "changed", "norm": "added"}
    assert not badges(early["data"], "after")


def test_the_graph_reaches_into_nested_subgraphs(open_page):
    graph = open_page(View(bench_of(looping()))).ask("graph", step="compute_qdq", against=None)
    assert {scope["path"]: scope["owner"] for scope in graph["scopes"]} == {
        "y/body": "y",
        "y/body/chosen/then_branch": "y/body/chosen",
        "y/body/chosen/else_branch": "y/body/chosen",
    }
    assert ("start", "y/body/chosen/else_branch/right") in badges(graph, "after")


def test_the_graph_tells_arithmetic_on_shapes_from_the_rest(open_page):
    graph = open_page(View(bench_of(reshaping()))).ask("graph", step="", against=None)
    assert [node["name"] for node in graph["nodes"] if node.get("shape")] == ["shape0", "size0"]


def test_scales_show_one_step_becoming_one_for_each_channel(bench, page):
    rows = page.ask("scales", step="channel_scales", against=None)["weights"]
    stem = rows[0]
    steps = (
        bench.run()
        .steps["channel_scales"]
        .snapshot_after.scales.query("tensor == @stem['tensor']")["step"]
    )
    assert [row["node"] for row in rows] == ["stem", "inner", "y"]
    assert len(set(stem["before"])) == 1
    assert (stem["after"][0], stem["after"][-1]) == pytest.approx((steps.min(), steps.max()))
    channels = page.ask("channels", step="channel_scales", against=None, tensor=stem["tensor"])
    assert min(channels["after"]["levels"]) > min(channels["before"]["levels"])


def test_accuracy_arrives_in_stages_of_which_only_the_last_is_final(page):
    answers = page.stages("accuracy")
    counts = [answer["data"]["seen"] for answer in answers]
    assert counts[0] < counts[-1] == 32
    assert [answer["final"] for answer in answers] == [False] * (len(answers) - 1) + [True]


@pytest.mark.parametrize("slow", [False, True])
def test_only_a_slow_model_gets_a_first_latency_from_three_rounds(bench, page, monkeypatch, slow):
    monkeypatch.setattr("workbench.measure.latency._PATIENCE", 0 if slow else np.inf)
    shown = [answer["data"] for answer in page.stages("latency")]
    assert (shown[0]["seen"] == "3 rounds") == ("first estimate" in shown[0]["help"]) == slow
    assert shown[-1]["help"] == f"{bench.run().latency}. Intervals are 95%."


def test_the_float_models_stay_open_from_one_setting_to_the_next(bench):
    baseline, target = bench.project.baseline, bench.run().target
    opened = baseline.runner(target, baseline.graph)
    for step in bench.run().steps.values():
        if step.stage != "prepare":
            baseline.runner(target, step.snapshot_after.lowered.graph)
    assert baseline.runner(target, baseline.graph) is opened


def test_a_layer_that_is_kept_float_is_not_counted_or_coloured_as_integer(page):
    page.do("keep_float", node="inner", keep=True)
    integer = {row["node"]: row["integer"] for row in page.ask("node_kernels")["rows"]}
    assert (integer["stem"], integer["inner"]) == (True, False)
    assert page.ask("coverage")["value"] == "2 of 3"


def test_a_simulated_target_shows_no_latency(page):
    page.do("set_target", name="tensorrt")
    assert page.ask("latency")["value"] == "not timed"
    assert "simulated" in page.ask("accuracy")["label"]
    assert page.ask("coverage")["value"] == "unknown"


def test_it_says_when_accuracy_is_measured_on_the_calibration_data(open_page):
    page = open_page(View(wb.Workbench(residual(), feeds(residual()))))
    assert "measured on the calibration data" in page.ask("warnings")[-1]


def test_without_data_an_imported_model_has_scales_and_says_what_accuracy_needs(bench, open_page):
    page = open_page(View(wb.Workbench(bench.run().model)))
    assert len(page.ask("scales", step="", against=None)["weights"]) == 3
    assert "needs data" in page.stages("accuracy")[-1]["error"]


@pytest.mark.parametrize(("side", "op"), [("after", "QuantizeLinear"), ("runtime", "QLinearConv")])
def test_netron_gets_the_model_without_its_large_weights(page, monkeypatch, side, op):
    monkeypatch.setattr("workbench.widgets.topics.netron.LARGE", 1000)
    (answer,) = page.stages("model", side=side)
    sent = onnx.load_from_string(answer["buffers"][0])
    weight = max(sent.graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    assert op in ops(sent)
    assert (np.prod(weight.dims), weight.raw_data) == (16 * 16 * 9, b"")


def test_netron_is_told_what_stands_for_each_node_in_the_runtimes_graph(page):
    (answer,) = page.stages("model", side="runtime")
    sent = onnx.load_from_string(answer["buffers"][0])
    kernels = {node.name: node.op_type for node in sent.graph.node}
    drawn = {node: kernels[name] for node, name in answer["data"]["names"]}
    assert [drawn[node] for node in ("stem", "relu", "add")] == [*["QLinearConv"] * 2, "QLinearAdd"]
    assert "@" not in str(sent.graph.node)


def test_the_graph_knows_the_nodes_that_only_the_file_has(bench, page):
    page.do("switch", name="residual_qdq", on=False)
    assert ops(bench.run().model).count("Sum") == 1
    assert page.ask("written", step="residual_qdq", against=None) == {
        "before": [],
        "after": [["add", "+ Sum"]],
    }


def test_a_node_is_drawn_with_the_names_of_its_tensors(page):
    nodes = {node["name"]: node for node in page.ask("graph", step="", against=None)["nodes"]}
    assert nodes["inner"]["tensors"] == ["inner", "w1"]


def test_a_step_whose_pass_the_recipe_lacks_shows_all_passes(page):
    assert page.ask("changes", step="my_own", against=None)["title"] == "All passes"


def test_scales_mark_a_declined_input_and_give_each_tensors_spread(open_page):
    proto = model(
        """(float[1, 4, 8, 8] x) => (float[1, 4, 8, 8] y) {
            wide = Conv(x, a)
            narrow = Conv(x, b)
            both = Concat<axis=1>(wide, narrow)
            y = Conv(both, c)
        }""",
        a=np.diag([30.0, 30, 30, 90]).reshape(4, 4, 1, 1),
        b=(4, 4, 1, 1),
        c=(4, 8, 1, 1),
    )
    page = open_page(View(bench_of(proto, recipe=uncured())))
    step = {"step": "concat_scales", "against": None}
    rows = page.ask("scales", **step)["activations"]
    assert [(row["tensor"], row["readers"]) for row in rows if row["declined"]] == [
        ("narrow", ["both"])
    ]
    assert dict(page.ask("spreads", **step)["after"])["a"] == pytest.approx(3)

    ways = page.ask("fine_steps", step="", against=None, tensor="a")["granularity"]
    assert (ways["tensor"]["levels"], ways["channel"]["levels"]) == ([43, 43, 43, 128], [128] * 4)
    assert ways["used"] == "channel"
    assert ways["channel"]["sqnr"] > ways["tensor"]["sqnr"]


def test_the_samples_that_changed_most_come_with_their_pictures(bench, page):
    cards = page.ask("worst_samples")
    assert [card["number"] for card in cards] == bench.run().worst_samples["sample"].tolist()
    picture = Image.open(io.BytesIO(base64.b64decode(cards[0]["picture"].split(",")[1])))
    assert picture.size == (96, 96)


def test_only_the_last_estimate_of_accuracy_brings_a_verdict(bench, page):
    *early, last = (answer["data"] for answer in page.stages("accuracy"))
    assert not any("verdict" in each for each in early if each["seen"] < last["seen"])
    assert last["verdict"]["status"] == bench.run().verdict.status
    assert [row["kind"] for row in last["verdict"]["outputs"]] == ["classes"]


def test_a_finding_is_sent_before_the_search_has_ended(open_page):
    clipping = uncured().enable("activation_ranges", percentile=80)
    *earlier, last = open_page(View(bench_of(lopsided(), recipe=clipping))).stages("findings")
    assert (earlier[0]["final"], last["final"]) == (False, True)
    assert len(earlier[0]["data"]) == 1
    assert earlier[0]["data"][0] in last["data"]
