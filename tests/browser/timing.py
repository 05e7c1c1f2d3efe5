"""How soon the view follows a click, in a real browser.

    python -m tests.browser.timing FOLDER...

Each folder holds model.onnx, calibration.npz and evaluation.npz.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.browser.notebook import Notebook, open_tab, settle
from tests.browser.server import jupyter_lab

FILES = "model.onnx", "calibration.npz", "evaluation.npz"
FLIPS = {
    "Graph": ["residual_qdq", "pool_qdq", "equalize"],
    "Scales": ["concat_scales", "channel_scales", "activation_ranges"],
}

#: Clicks a switch, and gives the seconds until each part is no longer dimmed and has been painted.
CLICK = """async (view, name) => {
    const parts = {
        tab: ".wb-panes, .wb-sheets",
        accuracy: "[data-figure=accuracy]",
        latency: "[data-figure=latency]",
    };
    const visible = (element) => element.checkVisibility({ visibilityProperty: true });
    const times = {};
    const start = performance.now();
    view.querySelector(`[data-pass=${name}] input`).click();
    while (Object.keys(times).length < Object.keys(parts).length) {
        await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
        for (const [part, selector] of Object.entries(parts)) {
            const shown = [...view.querySelectorAll(selector)].find(visible);
            if (shown?.ariaBusy === "false") {
                times[part] ??= (performance.now() - start) / 1000;
            }
        }
    }
    return times;
}"""


def time_clicks(notebook, folder):
    """Yield a label and seconds: for the first graph, each pass's first flip, and the flip back."""
    paths = [str(folder.resolve() / name) for name in FILES]
    notebook.open(
        f"import workbench as wb\nbench = wb.Workbench(*{paths!r})\nbench.run();", "bench"
    )
    notebook.run(0)
    start = time.monotonic()
    view = notebook.show(1)
    expect(view.locator(".wb-node").first).to_be_visible()
    yield "first graph", time.monotonic() - start
    for tab, names in FLIPS.items():
        open_tab(view, tab)
        settle(view)
        for name in names:
            first = view.evaluate(CLICK, name)
            yield from {tab: first.pop("tab"), **first}.items()
            expect(view.locator("[data-figure=coverage]")).to_have_attribute("aria-busy", "false")
            back = view.evaluate(CLICK, name)
            yield f"back: {tab}", back.pop("tab")
            yield "back: figures", max(back.values())
            settle(view.locator("[role=tabpanel]:visible"))
    notebook.shut_down()


def main():
    expect.set_options(timeout=600_000)
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter_lab(Path(home)) as lab,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number, folder in enumerate(map(Path, sys.argv[1:])):
            page = browser.new_page(viewport={"width": 1600, "height": 1100})
            times = {}
            for label, seconds in time_clicks(Notebook(page, lab, str(number)), folder):
                times.setdefault(label, []).append(seconds)
            page.close()
            for label, found in times.items():
                median, most = statistics.median(found), max(found)
                print(f"{folder.name} {label}: median {median:.2f} s, most {most:.2f} s")


if __name__ == "__main__":
    main()
