"""The tour, followed as it is written."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.notebook import open_tab, settle, switch
from workbench.bundled import NOTEBOOKS

#: Gives the texts above the tabs that do not fit their boxes.
CUT_OFF = """(view) => [...view.querySelectorAll(":is(.wb-verdict, .wb-figure, .wb-remarks) *")]
    .filter((box) => box.scrollWidth - box.clientWidth > 1)
    .filter((box) => box.clientWidth)
    .map((box) => box.textContent)"""


@pytest.mark.parametrize(
    ("browser", "app"), [("chromium", "lab"), ("firefox", "notebook")], indirect=["browser"]
)
def test_each_step_shows_what_the_text_says(notebook, app, faults):
    shutil.copy(NOTEBOOKS / "01_tour.ipynb", notebook.path)
    notebook.page.set_viewport_size({"width": 1280, "height": 1000})
    notebook.open(app=app, file_browser=True)
    faults.clear()  # Notebook logs errors of its own while it starts
    view = notebook.show(1)
    add = view.locator("[data-side=after] [data-node='block1/add']")
    kernels, verdict = view.locator("[data-figure=coverage]"), view.locator("[data-role=change]")
    expect(view.locator("[data-figure=accuracy][data-final]")).to_contain_text("→")
    expect(view.locator("[data-figure=latency]")).to_contain_text(" ms")
    expect(add).to_have_attribute("data-tone", "integer")
    settle(view)
    at_first, place = kernels.text_content(), add.get_attribute("transform")

    switch(view, "residual_qdq")
    expect(add).to_have_attribute("data-tone", "float")
    expect(add).to_have_attribute("data-change", "changed")
    expect(add).to_have_attribute("transform", place)
    expect(view.locator(".wb-changes [data-action='not quantized']")).to_have_count(4)
    expect(view.locator(".wb-remarks")).to_contain_text("residual_qdq off")
    expect(verdict).to_contain_text("top-1")
    expect(kernels).not_to_have_text(at_first)
    assert view.evaluate(CUT_OFF) == []
    expect(add).to_contain_text("+ Sum")
    add.click()
    expect(view.locator(".wb-inspector")).to_contain_text("residual_qdq is off")

    switch(view, "residual_qdq")
    expect(add).to_have_attribute("data-tone", "integer")
    expect(kernels).to_have_text(at_first)

    view.get_by_role("button", name="concat_scales", exact=True).click()
    expect(view.locator(".wb-changes [data-action=declined]")).to_contain_text("of 256 levels")
    scales = open_tab(view, "Scales")
    expect(scales.locator("[data-chart=activations] .wb-changed").first).to_be_attached()
    expect(scales.locator("[data-declined]")).to_have_attribute(
        "data-declined", "grow/narrow/relu.out"
    )
    scales.locator("[data-tensor='mix/right/relu.out']").click()
    expect(scales.locator("[data-chart='channel levels'] svg")).to_be_visible()
    scales.locator("[data-chart='channel levels']").hover()
    expect(scales.locator(".wb-readout:visible")).to_contain_text(re.compile("before: .* levels"))
    step = view.locator(".wb-quantizer[aria-pressed=true][title='mix/right/relu.out']")
    shared = step.text_content()

    switch(view, "concat_scales")
    expect(scales).to_contain_text("Without concat_scales")
    expect(step).not_to_have_text(shared)
    expect(view.locator(".wb-remarks")).to_contain_text("concat_scales off")
    expect(verdict).to_contain_text("top-1")
    switch(view, "concat_scales")
    expect(step).to_have_text(shared)
