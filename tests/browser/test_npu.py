"""The view for a target with an NPU."""

import pytest
from playwright.sync_api import expect

from tests.browser.notebook import open_tab, settle

pytest.importorskip("onnxruntime_qnn")


def test_the_header_and_the_graph_show_the_pieces_and_the_back_end(notebook):
    imported = "from tests.targets.test_qnn import between_convs"
    notebook.open(notebook.cell(imported, "bench_of(between_convs('h = Erf(a)'))"))
    view = notebook.show(0)
    view.get_by_label("Target").select_option("qnn")
    expect(view.locator("[data-figure=confirmation]")).to_contain_text("on 8 samples; simulated")
    expect(view.locator("[data-figure=latency]")).to_be_hidden()
    expect(view.locator("[data-figure=coverage]")).to_contain_text("2 pieces")
    expect(view.locator("[data-role=verdict] b")).to_have_text("good")
    settle(view)
    expect(view.locator(".wb-node[data-tone=warning]")).to_contain_text("CPU")
    open_tab(view, "Findings")
    expect(view.locator(".wb-finding").first).to_contain_text("CPU fallback")
