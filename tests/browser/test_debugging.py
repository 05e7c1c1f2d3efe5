"""From "it dropped" to "it is fixed", by clicks alone."""

import re

import numpy as np
import onnxruntime as ort
from playwright.sync_api import expect

from tests.browser.notebook import open_tab
from workbench.bundled import DATA

DAMAGED = """
import workbench as wb
wb.example("mobilenet", recipe=wb.Recipe().disable("equalize"))
"""


def top1(view):
    """Return the float model's top-1 and the quantized one's, once they are final."""
    text = view.locator("[data-figure=accuracy][data-final] .wb-value").text_content()
    return [float(number) for number in re.findall(r"[\d.]+", text)]


def test_the_first_finding_mends_a_damaged_model(notebook):
    notebook.open(DAMAGED)
    view = notebook.show(0)
    reference, damaged = top1(view)
    assert damaged < reference - 10
    verdict = view.locator("[data-role=verdict]")
    expect(verdict).to_contain_text("damaged")

    finding = open_tab(view, "Findings").locator(".wb-finding").first
    expect(finding).to_contain_text("equalize on")
    node = finding.locator("[data-node]").first.get_attribute("data-node")
    finding.get_by_role("button", name="Show in the graph").click()
    expect(view.locator("[data-side=after] [data-selected]")).to_have_attribute("data-node", node)
    expect(view.locator(".wb-inspector h3")).to_have_text(node)
    expect(view.locator("[data-chart=histogram] svg")).to_be_visible()

    open_tab(view, "Findings")
    finding.get_by_role("button", name="Apply the fix").click()
    expect(view.get_by_role("checkbox", name="equalize")).to_be_checked()
    expect(view.locator("[data-tab=findings]")).to_contain_text("Looking for")
    expect(view.locator("[data-tab=findings]")).not_to_contain_text("equalize on")
    mended = top1(view)[1]
    assert mended > reference - 3
    expect(verdict).not_to_contain_text("damaged")

    view.get_by_role("button", name="Save model").click()
    view.get_by_label("File name").fill("mended model.onnx")
    view.get_by_label("File name").press("Enter")
    expect(view.locator(".wb-sheet form")).to_have_count(0)
    session = ort.InferenceSession(notebook.folder / "mended model.onnx")
    with np.load(DATA / "fashion_evaluation.npz") as data:
        (scores,) = session.run(None, {"image": data["image"] / np.float32(255)})
        assert abs(100 * np.mean(scores.argmax(axis=1) == data["labels"]) - mended) < 0.2


def test_a_comparison_shows_its_verdict_and_where_two_files_part(notebook):
    notebook.open(
        notebook.cell(
            "from tests.test_compare import DATA, WEIGHTS, network",
            "wb.compare(network(), network('pqrs', v=WEIGHTS['v'].T), DATA)",
        )
    )
    view = notebook.show(0)
    verdict = view.locator("[data-role=verdict]")
    expect(verdict).to_contain_text("damaged")
    verdict.get_by_role("button").click()
    expect(verdict).to_contain_text("it holds a last layer's scores")
    expect(view.locator("[role=tabpanel]:visible")).to_contain_text("In the other file")
    expect(open_tab(view, "Findings").locator(".wb-finding")).to_contain_text("part most at c")
