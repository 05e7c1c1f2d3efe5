"""Take screenshot.png, from the repository's root: `python -m docs.screenshot`."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.browser.notebook import Notebook, settle, switch
from tests.browser.server import jupyter_lab

FONTS = """:root { --jp-ui-font-family: Inter, "Liberation Sans", sans-serif !important }"""

expect.set_options(timeout=300_000)

with (
    tempfile.TemporaryDirectory() as home,
    jupyter_lab(Path(home)) as lab,
    sync_playwright() as playwright,
):
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
    )
    page = browser.new_page(viewport={"width": 1440, "height": 1100}, device_scale_factor=1.5)
    page.set_default_timeout(300_000)
    notebook = Notebook(page, lab, "screenshot")
    notebook.open("import workbench as wb\nwb.example(recipe=wb.Recipe().disable('residual_qdq'))")
    page.add_style_tag(content=FONTS)
    view = notebook.show(0)
    expect(view.locator("[data-figure=accuracy][data-final]")).to_be_visible()
    switch(view, "residual_qdq")
    view.locator(".wb-changes [data-action=quantized]").nth(1).click()
    expect(view.locator("[data-role=change]")).to_contain_text("top-1")
    expect(view.locator("[data-chart=histogram] svg")).to_be_visible()
    settle(view)
    page.mouse.move(0, 0)
    expect(view.locator("progress")).to_have_count(0)
    picture = Image.open(io.BytesIO(view.screenshot(animations="disabled"))).convert("RGB")
    small = picture.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    small.save(Path(__file__).with_suffix(".png"), optimize=True)
