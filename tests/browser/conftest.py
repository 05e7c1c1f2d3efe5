"""One Jupyter server, and one browser of each kind, for all the browser tests."""

import os
import re
import shutil
from functools import cache, partial
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.browser.notebook import Notebook
from tests.browser.server import jupyter_lab

#: In milliseconds: enough for a machine that is busy with other work.
PATIENCE = 180_000

expect.set_options(timeout=PATIENCE)


def launch(playwright, name):
    """Start the system's browser or, for Chromium, else Playwright's own."""
    if name == "chromium":
        installed = shutil.which("chromium") or shutil.which("chromium-browser")
        return playwright.chromium.launch(executable_path=installed)
    installed = shutil.which("firefox-esr") or shutil.which("firefox")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=installed)


@pytest.fixture(scope="session")
def browsers():
    """Gives a browser by its name, and starts each only once."""
    with sync_playwright() as playwright:
        yield cache(partial(launch, playwright))


@pytest.fixture
def browser(browsers, request):
    """Chromium, unless a test names another."""
    name = getattr(request, "param", "chromium")
    try:
        return browsers(name)
    except Error as error:
        reason = f"Install {name}. {error.message.splitlines()[0]}"
        (pytest.fail if os.environ.get("WORKBENCH_REQUIRE_BROWSER") == "1" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("jupyter")) as info:
        yield info


@pytest.fixture
def faults():
    """What went wrong in the page."""
    return []


@pytest.fixture
def page(browser, faults):
    """A page that fails its test if it logs an error, or asks for anything beyond this machine."""
    context = browser.new_context(viewport={"width": 1600, "height": 1100})
    page = context.new_page()

    def watch_request(request):
        url = urlsplit(request.url)
        if url.scheme not in ("blob", "data", "file", "about") and url.hostname != "127.0.0.1":
            faults.append(f"request for {request.url}")

    page.set_default_timeout(PATIENCE)
    context.on("request", watch_request)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield page
    seen = list(faults)
    context.close()
    assert not seen


@pytest.fixture
def notebook(page, lab, request):
    """An empty notebook, not yet open."""
    notebook = Notebook(page, lab, re.sub(r"\W", "_", request.node.name))
    yield notebook
    notebook.shut_down()
