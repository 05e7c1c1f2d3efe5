"""A notebook in JupyterLab or in Notebook 7, driven as a user would."""

import json
from pathlib import Path

import nbformat
from playwright.sync_api import expect

PANEL = "window.jupyterapp?.shell.currentWidget"


class Notebook:
    def __init__(self, page, lab, name):
        self.page, self.lab, self.name = page, lab, name
        self.folder = Path(lab["root_dir"], name)
        self.folder.mkdir(exist_ok=True)
        self.path = self.folder / "test.ipynb"

    def cell(self, *lines):
        """Return a cell that may use the names of `networks.py`."""
        return "\n".join(
            [
                f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})",
                "from tests.widgets.networks import *",
                "from workbench.widgets import *",
                *lines,
            ]
        )

    def bench(self, model):
        return self.cell(f"bench = bench_of({model})", "bench")

    def open(self, *cells, app="lab", file_browser=False):
        """Open the notebook at `path`, first writing it if `cells` are given."""
        if cells:
            kernel = {"name": "python3", "display_name": "Python 3"}
            code = [nbformat.v4.new_code_cell(cell) for cell in cells]
            nbformat.write(
                nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), self.path
            )
        url, token = self.lab["url"], self.lab["token"]
        place = f"lab/workspaces/{self.name}/tree" if app == "lab" else "notebooks"
        self.page.goto(f"{url}{place}/{self.name}/test.ipynb?token={token}")
        self.await_kernel()
        if app == "lab":
            side = "activateById('filebrowser')" if file_browser else "collapseLeft()"
            self.page.evaluate(f"jupyterapp.restored.then(() => jupyterapp.shell.{side})")

    def await_kernel(self):
        self.page.wait_for_function(f"{PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")

    def restart(self):
        self.page.evaluate(f"async () => {{ await {PANEL}.sessionContext.restartKernel() }}")
        self.await_kernel()

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def run(self, index):
        """Run a cell, and return what it shows."""
        self.page.evaluate(f"index => {{ ({PANEL}).content.activeCellIndex = index }}", index)
        self.command("notebook:run-cell")
        return self.page.locator(f".jp-Cell[data-windowed-list-index='{index}'] .jp-OutputArea")

    def show(self, index):
        """Run a cell, and return the widget that it shows."""
        output = self.run(index)
        errors = output.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert not errors.count(), errors.all_inner_texts()
        widget = output.locator(".wb-root[data-panel]")
        expect(widget.first).to_be_visible()
        return widget

    def value(self, expression):
        """Return the value of a Python expression in the kernel. It travels as JSON."""
        script = f"""async (value) => {{
            const request = {{ code: "", silent: true, user_expressions: {{ value }} }};
            const reply = await {PANEL}.sessionContext.session.kernel.requestExecute(request).done;
            return reply.content.user_expressions.value;
        }}"""
        reply = self.page.evaluate(script, f"__import__('json').dumps({expression}).encode().hex()")
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def shut_down(self):
        self.page.evaluate(f"async () => {{ await {PANEL}?.sessionContext?.shutdown() }}")


def settle(widget):
    """Wait until nothing that is in sight is stale."""
    expect(widget.locator("[aria-busy=true]:visible, .wb-spinner:visible")).to_have_count(0)


def switch(widget, name):
    """Click the switch of a pass."""
    widget.get_by_role("checkbox", name=name, exact=True).click()


def open_tab(widget, title):
    widget.get_by_role("tab", name=title).click()
    return widget.locator("[role=tabpanel]:visible")
