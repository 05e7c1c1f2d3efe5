"""Views among a notebook's other cells."""

import random

import onnx
from playwright.sync_api import expect

import workbench as wb
from tests.browser.notebook import PANEL, open_tab, settle, switch
from tests.models import ops

THREADS = "sum(t.name == 'workbench' for t in __import__('threading').enumerate())"
WIDGETS = "len(__import__('ipywidgets').widgets.widget._instances)"


def test_200_quick_clicks_end_on_the_last_and_bad_input_is_shown_in_place(notebook):
    notebook.open(notebook.bench("residual()"))
    view = notebook.show(0)
    settle(view)
    expected = wb.Recipe()
    names = random.Random(0).choices([each.name for each in expected.passes], k=200)
    for name in names:
        expected = expected.disable(name) if expected.is_enabled(name) else expected.enable(name)
    view.evaluate(
        """async (view, names) => {
            for (const [index, name] of names.entries()) {
                view.querySelector(`[data-pass=${name}] input`).click();
                await (index % 20 || new Promise((resume) => setTimeout(resume, 50)));
            }
        }""",
        names,
    )
    figure = view.locator("[data-figure=accuracy][data-final] .wb-value")
    shown = figure.get_attribute("title")
    assert notebook.value("bench.recipe.to_python()") == expected.to_python()
    assert shown.startswith(notebook.value("str(bench.run().accuracy)"))
    for each in expected.passes:
        box = view.get_by_role("checkbox", name=each.name, exact=True)
        assert box.is_checked() == expected.is_enabled(each.name)

    view.get_by_label("Options of keep_float").click()
    view.locator("[data-option=nodes]").press_sequentially("stem\niner")
    view.locator("[data-option=nodes]").blur()
    expect(view.get_by_role("alert")).to_contain_text("Did you mean 'inner'?")
    expect(figure).to_have_attribute("title", shown)
    names = view.locator("[data-option=nodes]")
    expect(names).to_have_attribute("aria-invalid", "true")
    expect(names).to_have_value("stem\niner")
    view.get_by_role("button", name="Discard").click()
    expect(names).to_have_value("")
    view.get_by_label("Options of concat_scales").click()
    view.locator("[data-option=max_ratio]").fill("0.5")
    view.locator("[data-option=max_ratio]").blur()
    expect(view.get_by_role("alert")).to_contain_text("at least 1")
    expect(view.locator("[data-option=max_ratio]")).to_have_value("2")
    settle(view)
    notebook.value("__import__('workbench').widgets.worker.WORKER.join()")
    assert notebook.value(THREADS) == 0


def test_views_stay_apart_leak_nothing_and_leave_a_picture(notebook, faults):
    notebook.page.set_viewport_size({"width": 1600, "height": 2200})
    notebook.open(
        notebook.bench("residual()"),
        "Passes(bench_of(residual()))",
        "bench.recipe = bench.recipe.disable('equalize')",
    )
    first, second = notebook.show(0), notebook.show(1)
    switch(second, "pool_qdq")
    notebook.run(2)
    expect(first.get_by_role("checkbox", name="equalize")).not_to_be_checked()
    expect(first.get_by_role("checkbox", name="pool_qdq")).to_be_checked()
    expect(second.get_by_role("checkbox", name="equalize")).to_be_checked()

    outputs = f"({PANEL}).content.widgets[1].outputArea.model"
    notebook.page.evaluate(f"{outputs}.trusted = false; {outputs}.trusted = true")
    switch(second, "equalize")  # JupyterLab has now drawn this output again
    expect(second.locator(".wb-remarks")).to_contain_text("equalize off")

    widgets = notebook.value(WIDGETS)
    notebook.show(0)
    notebook.show(1)
    assert notebook.value(WIDGETS) == widgets

    picture = notebook.page.locator(".wb-card").first
    expect(picture).to_contain_text("On 32 samples")
    expect(picture).to_be_hidden()
    notebook.command("docmanager:save")
    assert not faults
    notebook.shut_down()
    notebook.open()
    # JupyterLab says this, and logs it, for every widget whose kernel has gone.
    expect(notebook.page.get_by_text("model not found")).to_have_count(2)
    expect(notebook.page.get_by_text("model not found").locator("visible=true")).to_have_count(0)
    faults[:] = [fault for fault in faults if "widget model not found" not in fault]
    expect(picture).to_be_visible()
    expect(picture).to_contain_text("Good, and")


def test_each_panel_works_in_a_cell_of_its_own(notebook):
    shown = {
        "Graph(bench, step='residual_qdq')": "After residual_qdq",
        "Scales(bench)": "Channel ranges",
        "Inspector(bench, node='add')": "QLinearAdd",
        "Layers(bench)": "Worst channel",
    }
    notebook.page.set_viewport_size({"width": 1280, "height": 2600})
    notebook.open(notebook.cell("bench = bench_of(residual())", f"display({', '.join(shown)})"))
    expect(notebook.show(0)).to_contain_text(list(shown.values()))


def test_keys_in_the_view_undo_its_setting_and_save_the_notebook(notebook):
    notebook.open(notebook.bench("residual()"))
    view, editor = notebook.show(0), notebook.page.locator(".jp-Cell .cm-content").first
    settle(view)
    pool = view.get_by_role("checkbox", name="pool_qdq", exact=True)
    for elsewhere in (".wb-header h3", "[data-chart=activations] svg"):
        switch(view, "pool_qdq")
        open_tab(view, "Scales")
        editor.click()
        notebook.page.keyboard.press("Control+End")
        notebook.page.keyboard.type(" # mine")
        code = editor.inner_text()
        view.locator(elsewhere).first.click()
        notebook.page.keyboard.press("Control+z")
        expect(pool).to_be_checked()
        assert editor.inner_text() == code

    with notebook.page.expect_response(
        lambda reply: reply.request.method == "PUT" and "test.ipynb" in reply.url
    ):
        notebook.page.keyboard.press("Control+s")
    assert "# mine # mine" in notebook.path.read_text("utf-8")


def test_a_double_click_on_save_replaces_nothing_and_only_a_click_copies(notebook):
    (file := notebook.folder / "g.int8.onnx").write_text("mine")
    notebook.open(notebook.bench("residual()"))
    view = notebook.show(0)
    view.get_by_role("button", name="Save model").click()
    save, replace = (view.get_by_role("button", name=n, exact=True) for n in ("Save", "Replace"))
    save.click()
    expect(replace).to_be_visible()
    notebook.page.mouse.down(click_count=2)  # the second click, after the page has answered
    notebook.page.mouse.up(click_count=2)
    notebook.value("__import__('workbench').widgets.worker.WORKER.join()")
    assert file.read_text() == "mine"

    replace.click()
    expect(view.locator(".wb-sheet form")).to_have_count(0)
    assert "QuantizeLinear" in ops(onnx.load(file))

    notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    view.get_by_role("button", name="Copy as Python").click()
    expect(view.locator(".wb-sheet")).to_contain_text("Copied")
    switch(view, "pool_qdq")
    expect(view.locator(".wb-sheet pre")).to_contain_text("pool_qdq")
    assert "recipe = wb.Recipe()\n" in notebook.page.evaluate("navigator.clipboard.readText()")
    view.get_by_role("button", name="Copy again").click()
    expect(view.locator(".wb-sheet")).to_contain_text("Copied")
    assert "pool_qdq" in notebook.page.evaluate("navigator.clipboard.readText()")
