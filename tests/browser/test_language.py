"""A language model's folded graph and its tokens, whose text is HTML."""

from playwright.sync_api import expect

from tests.browser.notebook import open_tab, switch

BENCH = """
import pathlib, tests.decoders as tiny
tiny.WORDS[3:] = [f"<img/src=x>{word}" for word in tiny.WORDS[3:]]
folder = tiny.exported(pathlib.Path("decoder"), blocks=6)
wb.Workbench(folder, evaluation=wb.texts(tiny.sentences(4), folder))
"""


def test_blocks_open_on_a_click_and_tokens_are_marked_and_written(notebook):
    notebook.open(notebook.cell(BENCH))
    view = notebook.show(0)
    after = view.locator("[data-side=after]")
    block = after.locator(".wb-fold", has_text="Block 0")
    expect(block).to_contain_text("5 × w8")
    block.click()
    expect(after.locator("[data-node=x0]")).to_be_visible()
    after.locator(".wb-lid text").click()
    expect(after.locator("[data-node=x0]")).to_have_count(0)

    netron = open_tab(view, "Netron")
    drawing = netron.frame_locator("iframe").locator("#canvas")
    expect(drawing).to_contain_text("past_key_values.0.k")
    netron.get_by_label("Part").select_option(label="Block 4")
    expect(drawing).to_contain_text("past_key_values.4.k")

    passages = open_tab(view, "Outputs").locator("[data-form=passages] .wb-passage")
    expect(passages).to_contain_text(["Prompt<img/src=x>", "Float<img/src=x>", "Quantized<img/"])

    tab = open_tab(view, "Tokens")
    token = tab.locator("[data-role=samples] [data-detail]").first
    token.hover()
    expect(tab.locator("[data-role=token]")).to_contain_text(f"{token.inner_text()!r}: ")
    tab.get_by_label("Later samples").click()
    expect(tab.locator("[data-role=samples] .wb-passage")).to_have_count(1)

    tab.get_by_label("Prompt").fill("<img/src=x>w1 <img/src=x>w2")
    tab.get_by_label("Prompt").press("Enter")
    written = tab.locator("[data-role=generation]")
    expect(written.locator(".wb-passage").first).to_contain_text("<img/src=x>w2 <img/src=x>")
    marks = written.locator("small").inner_text()
    switch(view, "formats")
    expect(written.locator("small")).not_to_have_text(marks)
    expect(tab.get_by_label("Prompt")).to_have_value("<img/src=x>w1 <img/src=x>w2")
    expect(notebook.page.locator("img[src^=x]")).to_have_count(0)
