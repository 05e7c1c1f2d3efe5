"""The view comes up whatever is lost on the way, and says when its kernel has gone."""

from playwright.sync_api import expect

from tests.browser.notebook import settle, switch

LOSES_HELLOS = """
from workbench.widgets.panel import Widget
receive, lost = Widget._receive, []
def forgetful(self, widget, message, buffers):
    lost.append(message) if len(lost) < 2 else receive(self, widget, message, buffers)
Widget._receive = forgetful
"""

#: Has anywidget's 2 s run out at once, as they do on a page that is busy.
HASTY = """() => {
    const timeout = AbortSignal.timeout.bind(AbortSignal);
    AbortSignal.timeout = (ms) => {
        const late = { addEventListener: (_, listener) => listener() };
        return ms === 2000 ? late : timeout(ms);
    };
}"""


def test_it_survives_a_lost_hello_and_a_late_start_and_dies_with_its_kernel(notebook, faults):
    notebook.open(notebook.cell(LOSES_HELLOS, "bench_of(residual())"), notebook.bench("residual()"))
    view = notebook.show(0)
    expect(view.locator("[data-node=stem]").first).to_be_visible()
    assert notebook.value("lost") == [{"type": "hello"}] * 2

    notebook.restart()
    expect(view.get_by_role("alert")).to_contain_text("The kernel has stopped or restarted")
    expect(view.locator("[inert]")).to_contain_text("Save model")
    assert not faults

    notebook.page.evaluate(HASTY)
    view = notebook.show(1)
    switch(view, "pool_qdq")
    expect(view.locator(".wb-remarks")).to_contain_text("pool_qdq off")
    settle(view)
    assert faults
    faults[:] = [fault for fault in faults if "Failed to initialize model" not in fault]

    notebook.shut_down()
    expect(view.get_by_role("alert")).to_contain_text("The kernel has stopped or restarted")
