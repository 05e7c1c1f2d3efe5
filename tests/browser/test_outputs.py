"""The Outputs tab, for classes, a mask and a sound. `test_language.py` has it for text."""

import re

from playwright.sync_api import expect

from tests.browser.notebook import open_tab, settle, switch
from tests.widgets.networks import MARKUP


def test_classes_a_mask_and_a_sound_are_shown_side_by_side(notebook):
    notebook.open(
        notebook.cell("bench = bench_of(with_markup(residual()))", "Outputs(bench)"),
        "from tests.exhibits import pairs\npairs.segmenter()",
        "pairs.voice()",
        "Passes(bench)",
    )
    panel = notebook.show(0)
    title, cards = panel.locator("[data-role=outputs] h3"), panel.locator(".wb-sample")
    expect(cards).to_have_count(24)
    worst = notebook.value("bench.run().worst_samples['sample'].tolist()")
    expect(title).to_have_text(f"Sample {worst[0]}")
    cards.nth(1).click()
    expect(title).to_have_text(f"Sample {worst[1]}")
    expect(panel.locator("[data-form=ranking]")).to_contain_text(f"y{MARKUP}")
    expect(panel.locator(".wb-ranking b")).to_have_count(2)
    settle(panel)
    largest = notebook.value(f"bench.run().sample_budget({worst[1]}).node[0]")
    panel.locator("[data-chart=budget]").get_by_role("button").first.click()
    expect(panel.locator(".wb-inspector h3")).to_have_text(largest)

    panel.get_by_label("Sample", exact=True).fill("99")
    panel.get_by_label("Sample", exact=True).blur()
    expect(title).to_have_text("Sample 31")
    figures = panel.locator("[data-form=ranking] figcaption")
    before = figures.inner_text()
    switch(notebook.show(3), "compute_qdq")
    expect(figures).not_to_have_text(before, use_inner_text=True)
    expect(title).to_have_text("Sample 31")
    expect(notebook.page.locator("img[src=x]")).to_have_count(0)

    mask = open_tab(notebook.show(1), "Outputs")
    expect(mask).to_contain_text("32 of 256 pixels differ")
    expect(mask.get_by_alt_text("Difference")).to_have_js_property("naturalWidth", 480)

    sound = open_tab(notebook.show(2), "Outputs")
    player = sound.locator("audio[aria-label=Quantized]")
    expect(player).to_have_js_property("readyState", 4)
    assert round(player.evaluate("audio => audio.duration") * 22_050) == 8192
    sound.get_by_label("Rate").select_option(label="44.1 kHz")
    expect(player).to_have_js_property("playbackRate", 2)
    expect(sound.locator("[data-chart=spectrogram] image")).to_have_count(2)
    expect(sound.locator("[data-chart=spectrogram]").first).to_contain_text(re.compile("20"))
