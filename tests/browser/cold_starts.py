"""How many fresh kernels give a live view on their first cell, while every core is busy.

python -m tests.browser.cold_starts [COUNT]
"""

import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.browser.notebook import Notebook
from tests.browser.server import jupyter_lab

CELL = "import workbench as wb\nwb.example()"


def spin():
    while True:
        pass


def comes_up(browser, lab, name):
    """A live view draws a graph, which it can only have from the kernel."""
    page = browser.new_page()
    page.set_default_timeout(120_000)
    notebook = Notebook(page, lab, name)
    notebook.open(CELL)
    try:
        expect(notebook.run(0).locator(".wb-node").first).to_be_visible(timeout=120_000)
    except AssertionError:
        return False
    finally:
        notebook.shut_down()
        page.close()
    return True


def main():
    count, live = int(sys.argv[1]) if sys.argv[1:] else 50, 0
    for _ in range(os.cpu_count()):
        multiprocessing.Process(target=spin, daemon=True).start()
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter_lab(Path(home)) as lab,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number in range(1, count + 1):
            start = time.monotonic()
            live += comes_up(browser, lab, str(number))
            print(f"{live} of {number} are live, the last in {time.monotonic() - start:.0f} s")
    sys.exit(live < count)


if __name__ == "__main__":
    main()
