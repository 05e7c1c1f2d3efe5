"""Every tab, on a model whose names hold HTML, quotes and `$`, and on one with control flow."""

import re

from playwright.sync_api import expect

from tests.browser.notebook import open_tab, settle, switch
from tests.widgets.networks import MARKUP

#: Plays the message that the frame sends when it cannot draw a model.
NETRON_FAILS = """({ contentWindow: source }) =>
    dispatchEvent(new MessageEvent("message", { source, data: { error: "Unreadable" } }))"""

#: Keeps any new recipe from running, as a long calibration would.
HOLD_RECIPES = """
from workbench.widgets import history, worker
released = threading.Event()
history.RecipeController.of(bench).start(lambda: released.wait(180) and None, worker.Urgency.PLAN)
"""


def test_each_tab_works_and_shows_names_as_text(notebook):
    notebook.open(notebook.bench("with_markup(residual())"))
    view = notebook.show(0)
    inspector = view.locator(".wb-inspector")
    expect(view.locator(".wb-identity h3")).to_have_text(f"g{MARKUP}")

    expect(view.get_by_role("tab", name="Tokens")).to_have_count(0)
    view.get_by_label("Find a node").fill("INNER")
    view.get_by_label("Find a node").press("Enter")
    expect(inspector.locator("h3")).to_have_text(f"inner{MARKUP}")
    expect(inspector).to_contain_text("QLinearConv")
    view.get_by_label("Colour").select_option("time")
    expect(view.locator("[data-side=after] [data-selected]")).to_contain_text(re.compile("[µm]s"))
    view.get_by_label("Q/DQ nodes").check()
    expect(view.locator("[data-side=after]")).to_contain_text("DequantizeLinear")
    view.get_by_label("Range method").select_option("entropy")
    expect(inspector).to_contain_text("by entropy")
    view.get_by_label("Range method").select_option(label="as the others")
    expect(view.get_by_label("Range method")).to_have_value("headroom")
    view.get_by_label("Find a node").fill("w0")
    view.get_by_label("Find a node").press("Enter")
    expect(inspector.locator(".wb-quantizer[aria-pressed=true]")).to_contain_text("weight")

    scales = open_tab(view, "Scales")
    scales.locator("[data-chart=weights] .wb-target").last.click()
    expect(inspector.locator("h3")).to_have_text(f"y{MARKUP}")
    expect(scales).to_contain_text("per channel (at this step)")
    scales.get_by_role("button", name="Sorted by spread").click()
    expect(scales.locator("[data-chart=weights]")).to_contain_text("spread")

    layers = open_tab(view, "Layers")
    layers.get_by_role("button", name="Own, dB").click()
    own = layers.locator("tbody td:nth-child(3)").all_text_contents()
    assert len(own) > 3
    assert own == sorted(own, key=float)
    layers.get_by_role("button", name="Kernels").click()
    layers.get_by_role("row").filter(has_text="QLinearAdd").click()
    expect(inspector.locator("h3")).to_have_text(f"add{MARKUP}")

    netron = open_tab(view, "Netron")
    drawing = netron.frame_locator("iframe").locator("#canvas")
    expect(drawing).to_contain_text("QuantizeLinear")
    expect(drawing.locator(".node.select")).to_contain_text("Add")
    netron.get_by_role("button", name="What the runtime runs").click()
    expect(drawing.locator(".node.select")).to_contain_text("QLinearAdd")
    netron.locator("iframe").evaluate(NETRON_FAILS)
    expect(netron.get_by_role("alert")).to_have_text("Unreadable")
    netron.get_by_role("button", name="Before").click()
    expect(drawing).not_to_contain_text("QLinearAdd")
    expect(netron.get_by_role("alert")).to_have_count(0)

    open_tab(view, "Findings")
    settle(view)
    expect(view.locator(".wb-failure")).to_have_count(0)
    expect(notebook.page.locator("img[src=x]")).to_have_count(0)


def test_the_budget_leads_to_its_node_and_is_dimmed_when_out_of_date(notebook):
    notebook.open(notebook.bench("with_markup(lopsided()), recipe=uncured()"))
    view = notebook.show(0)
    layers, inspector = open_tab(view, "Layers"), view.locator(".wb-inspector")
    budget = layers.locator("[data-chart=budget]")
    expect(budget).to_contain_text(re.compile(r"1 of \d+ quantizers holds"))
    largest = budget.get_by_role("button").first
    node, share = largest.locator("bdi").inner_text(), largest.locator("b").inner_text()
    assert node.endswith(MARKUP)
    largest.click()
    expect(inspector.locator("h3")).to_have_text(node)
    expect(inspector.locator("section", has_text="Share of the")).to_contain_text(share)

    graph = open_tab(view, "Graph")
    graph.get_by_label("Colour").select_option("share")
    expect(graph.locator("[data-side=after] [data-selected]")).to_have_css("--heat", "1")
    expect(graph.locator(".wb-legend")).to_contain_text("25% or more")

    open_tab(view, "Layers")
    settle(view)
    dimmed = """(menu) => {
        menu.value = "16";
        menu.dispatchEvent(new Event("change"));
        const budget = document.querySelector("[data-chart=budget]");
        return new Promise(queueMicrotask).then(() => budget.parentElement.ariaBusy);
    }"""
    assert inspector.get_by_label("Bits").evaluate(dimmed) == "true"
    expect(largest).not_to_contain_text(share)
    expect(notebook.page.locator("img[src=x]")).to_have_count(0)


def test_a_search_is_stopped_and_settings_are_pinned_restored_ablated_and_tuned(notebook):
    stalling = notebook.cell("bench, stall = stalling_bench()", "TradeOff(bench)")
    notebook.open(stalling, notebook.bench("residual()"))
    panel = notebook.show(0)
    expect(panel.locator(".wb-trial")).to_have_count(1)
    notebook.value("wb.widgets.worker.WORKER.join() or stall.set()")
    panel.get_by_role("button", name="Start").click()
    expect(panel.locator(".wb-status")).to_contain_text("Stalling")
    panel.get_by_role("button", name="Stop and keep the best").click()
    expect(panel.locator(".wb-conclusion")).to_contain_text("the setting stays")
    assert notebook.value("bench.recipe == wb.Recipe()")
    expect(panel.get_by_role("button", name="Start")).to_be_visible()

    view = notebook.show(1)
    tab, pin = open_tab(view, "Trade-off"), view.get_by_label("Pin this setting")
    expect(tab.locator(".wb-trial")).to_have_count(1)
    pin.click()
    switch(view, "channel_scales")
    expect(tab.locator(".wb-trial")).to_have_count(2)
    pin.click()
    expect(tab.locator(".wb-compare")).to_contain_text("channel_scales off")
    expect(tab.locator("[data-role='pinned verdict']")).to_contain_text("From A to B")

    tab.locator(".wb-trial[data-setting='0']").press("Enter")
    expect(view.get_by_role("checkbox", name="channel_scales")).to_be_checked()
    tab.get_by_role("button", name="Measure").click()
    expect(tab.locator("[data-table=ablation]")).to_contain_text("residual_qdq")

    tab.get_by_role("row", name="channel_scales off").first.click()
    expect(view.get_by_role("checkbox", name="channel_scales")).not_to_be_checked()
    notebook.page.keyboard.press("Control+z")
    expect(view.get_by_role("checkbox", name="channel_scales")).to_be_checked()

    tab.get_by_label("Least SQNR").fill("45")
    tab.get_by_label("Time limit").fill("10")
    tab.get_by_label("Time limit").press("Enter")
    expect(tab.locator(".wb-conclusion")).to_contain_text("Tuning ended on this setting")
    assert notebook.value("bench.run().accuracy.worst_sqnr") >= 45


def test_each_kind_of_control_edits_its_option(notebook):
    notebook.open(notebook.bench("residual()"))
    view = notebook.show(0)
    change = view.locator(".wb-remarks b")
    view.get_by_label("Options of activation_ranges").click()
    view.locator("[data-option=method]").select_option(label="entropy")
    expect(change).to_have_text("activation_ranges method = entropy")
    for option, typed, taken in [("percentile", "99.5", "99.5"), ("methods", "x=mse", "x: mse")]:
        view.locator(f"[data-option={option}]").fill(typed)
        view.locator(f"[data-option={option}]").blur()
        expect(change).to_contain_text(f"{option} = {taken}")
    view.get_by_label("Options of elementwise_qdq").click()
    view.locator("[data-option=gates]").click()
    expect(change).to_have_text("elementwise_qdq gates = False")

    view.get_by_label("Find a node").fill("stem")
    view.get_by_label("Find a node").press("Enter")
    view.get_by_label("Bits", exact=True).select_option("16")
    expect(change).to_contain_text("activation_ranges wide = ")

    notebook.value(f"exec({HOLD_RECIPES!r}, globals())")
    switch(view, "fold_batchnorm")
    norm = view.locator("[data-preview] [data-side=after] [data-node=norm]")
    expect(norm).to_have_attribute("data-change", "added")
    notebook.value("released.set()")
    expect(view.locator(".wb-captions")).to_contain_text("Without fold_batchnorm")

    view.get_by_role("tab", name="Graph").press("ArrowRight")
    expect(view.get_by_role("tab", name="Scales", selected=True)).to_be_focused()


def test_of_2500_nodes_only_those_in_sight_are_drawn_and_keys_reach_any(notebook):
    notebook.open(notebook.cell("Graph(bench_of(reshaping(500)))"))
    panel = notebook.show(0)
    nodes, selected = panel.locator(".wb-node"), panel.locator("[data-side=after] [data-selected]")
    expect(nodes.filter(has_text="product0")).to_have_count(2)
    expect(nodes.filter(has_text="Shape").filter(has_not_text="Reshape")).to_have_count(0)
    panel.get_by_label("Shapes").check()
    expect(nodes.filter(has_text="size0")).to_have_count(2)
    panel.get_by_role("application").press("p")
    expect(selected).to_have_attribute("data-node", re.compile("499|500"))
    assert nodes.count() < 100
    panel.get_by_role("application").press("Escape")
    expect(selected).to_have_count(0)


def test_subgraphs_open_and_close_and_only_changes_can_be_shown(notebook):
    notebook.open(notebook.bench("looping()"))
    view = notebook.show(0)
    view.get_by_label("Arrangement").select_option("overlay")
    view.get_by_label("Step", exact=True).select_option("compute_qdq")
    inner = view.locator("[data-node='y/body/chosen/else_branch/right']")
    expect(inner).to_have_attribute("data-change", "changed")
    expect(view.locator("[data-scope]")).to_have_count(3)

    view.get_by_label("Show everything").click()
    view.locator("[data-node=y] [data-opener]").click()
    expect(view.locator("[data-scope]")).to_have_count(0)
    expect(view.locator("[data-node=y]")).to_have_attribute("data-change", "changed")

    for changed in ("^start$", "^y/body/"):
        view.get_by_role("application").press("n")
        expect(view.locator("[data-selected]")).to_have_attribute("data-node", re.compile(changed))
    expect(view.locator("[data-node='y/body/again']")).to_have_count(1)
    view.get_by_label("Changed only").check()
    expect(view.locator("[data-node='y/body/again']")).to_have_count(0)
    expect(inner).to_have_count(1)


def test_formats_are_drawn_without_data_and_chosen_in_the_inspector(notebook):
    notebook.open(notebook.cell("wb.Workbench(dense())"), notebook.bench("dense()"))
    view = notebook.show(0)
    expect(view.locator("[data-role=verdict]")).to_contain_text("unknown")
    expect(view.locator("[data-figure=coverage]")).to_contain_text("2 of 2")
    expect(view.locator("[data-side=after] [data-node=up]")).to_contain_text("w8a8-token")
    expect(open_tab(view, "Scales")).to_contain_text("a step for each token at run time")

    view = notebook.show(1)
    view.get_by_label("Find a node").fill("up")
    view.get_by_label("Find a node").press("Enter")
    view.get_by_label("Format", exact=True).select_option("w4")
    expect(view.locator("[data-side=after] [data-node=up]")).to_contain_text("w4/32")
    expect(view.locator(".wb-inspector")).to_contain_text("rounds its input to 8 bits")
    scales = open_tab(view, "Scales")
    expect(scales.locator("[data-chart=blocks] path.wb-area").last).to_be_visible()

    view.get_by_label("Format", exact=True).select_option("w8a8-token")
    scales.locator("[data-chart=tokens] .wb-target").click()
    expect(scales.locator("[data-chart='token steps'] path.wb-area")).to_be_visible()
    expect(view.locator(".wb-inspector")).to_contain_text("steps seen")
