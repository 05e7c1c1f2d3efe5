"""How soon the view follows a click, in a real browser.

    python -m tests.browser.timing FOLDER...

Each folder holds model.onnx, calibration.npz and evaluation.npz.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright

import workbench as wb
from tests.browser.notebook import Notebook, open_tab, settle
from tests.browser.server import jupyter_lab

FILES = "model.onnx", "calibration.npz", "evaluation.npz"
#: Each switch that needs no new calibration, but for those that are off by default.
DEFAULT = wb.Recipe()
SWITCHES = [p.name for p in DEFAULT.passes if p.stage != "prepare" and DEFAULT.is_enabled(p.name)]
FLIPS = {
    "Graph": SWITCHES,
    "Scales": ["concat_scales", "channel_scales", "activation_ranges"],
}

#: Clicks a switch, and gives the seconds until each part is no longer dimmed and has been painted.
CLICK = """async (view, [name, parts]) => {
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
TAB = {"tab": ".wb-panes, .wb-sheets"}
PARTS = TAB | {"accuracy": "[data-figure=accuracy]", "latency": "[data-figure=latency]"}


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
            first = view.evaluate(CLICK, [name, PARTS])
            yield from {tab: first.pop("tab"), **first}.items()
            expect(view.locator("[data-figure=coverage]")).to_have_attribute("aria-busy", "false")
            back = view.evaluate(CLICK, [name, PARTS])
            yield f"back: {tab}", back.pop("tab")
            yield "back: figures", max(back.values())
            settle(view.locator("[role=tabpanel]:visible"))
    open_tab(view, "Graph")
    for name in reversed(SWITCHES):  # each a new setting, while the last is still being measured
        yield "Graph, a click each second", view.evaluate(CLICK, [name, TAB])["tab"]
        time.sleep(1)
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
                median, most = np.quantile(found, [0.5, 0.9], method="inverted_cdf")
                print(
                    f"{folder.name} {label}: median {median:.2f} s, nine in ten {most:.2f} s,",
                    f"most {max(found):.2f} s, of {len(found)}",
                )


if __name__ == "__main__":
    main()
