"""The static picture that a widget leaves in a saved notebook.

It is an output of its own, because a viewer that cannot run a widget shows an error in its place
and not its other representations. The live widget hides it, and the kernel keeps it current.
"""

import secrets
from html import escape
from typing import Any

from IPython.display import display

from workbench.result import Result
from workbench.widgets.cards import result_html, step_html
from workbench.widgets.cells import attended
from workbench.widgets.controller import Controller, Measured, explain
from workbench.widgets.worker import WORKER, Job, Urgency


def quietly_gone() -> str:
    """Return HTML that hides the next output if that is a widget whose kernel has gone.

    In a reopened notebook JupyterLab says "model not found" there, as if a model were lost.
    """
    gone = ":has(> .jupyter-widgets):not(:has(.jupyter-widgets > *))"
    rule = f".jp-OutputArea-child:has(.wb-before-widget) + {gone} {{ display: none; }}"
    return f'<style class="wb-before-widget">{rule}</style>'


class Still:
    def __init__(self, controller: Controller, step: str | None, measures: bool) -> None:
        #: The CSS class by which the live widget hides it.
        self.name = f"wb-still-{secrets.token_hex(6)}"
        self._controller, self._step, self._measures = controller, step, measures
        self._handle: Any = None
        self._job: Job | None = None
        self._drawn: Measured | None = None

    def html(self) -> str:
        try:
            result = self._controller.subject.result
            if isinstance(result, Result) and self._step in result.steps and not self._measures:
                return step_html(result.steps[str(self._step)])
            return result_html(result, title=self._controller.name, measure=self._measures)
        except Exception as error:
            return f"<p>{escape(explain(error))}</p>"

    def show(self) -> None:
        """Put it in the running cell: finished, for a tool like nbconvert that will not wait."""
        self._drawn = None if attended() else self._controller.subject
        text = self.html() if self._drawn else "<p>Opening the view…</p>"
        self._handle = display(self._bundle(text), raw=True, display_id=self.name)  # type: ignore[no-untyped-call]

    def update(self) -> None:
        controller = self._controller
        if (
            self._handle
            and self._drawn != controller.subject
            and (controller.ready or controller.error)
        ):
            self.stop()
            self._drawn = controller.subject
            self._job = controller.start(self._redraw, Urgency.COMPARE)

    def stop(self) -> None:
        if self._job:
            WORKER.cancel(self._job)

    def _redraw(self) -> None:
        self._handle.update(self._bundle(self.html()), raw=True)

    def _bundle(self, text: str) -> dict[str, str]:
        note = "<small>This is a still of the view. Run the cell to use it.</small>"
        html = f'<div class="{self.name}">{text}{note}{quietly_gone()}</div>'
        return {"text/html": html, "text/plain": ""}
