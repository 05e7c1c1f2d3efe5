"""How widgets live among a notebook's cells: running a cell again closes what it showed before."""

from collections import defaultdict
from typing import Any, Protocol

from IPython.core.getipython import get_ipython

from workbench.widgets.controller import Controller
from workbench.widgets.worker import WORKER


class Shown(Protocol):
    _controller: Controller

    def close(self) -> None: ...


class Cells:
    def __init__(self) -> None:
        self._shown: defaultdict[str | None, set[Shown]] = defaultdict(set)
        self._replaced: set[Shown] = set()
        self._running: str | None = None
        self._listening = False

    def show(self, widget: Shown) -> None:
        """Note that the running cell shows `widget`."""
        if (shell := _shell()) is None:
            return
        if not self._listening:
            self._listening = True
            self._running = _request().get("metadata", {}).get("cellId")
            shell.events.register("pre_run_cell", self._before)
            shell.events.register("post_run_cell", self._after)
        self._shown[self._running].add(widget)

    def forget(self, widget: Shown) -> None:
        for widgets in self._shown.values():
            widgets.discard(widget)

    def _before(self, info: Any) -> None:
        WORKER.hold(True)
        self._running = info.cell_id
        deleted = _request().get("metadata", {}).get("deletedCells", [])
        for cell in filter(None, [info.cell_id, *deleted]):
            self._replaced |= self._shown.pop(cell, set())

    def _after(self, result: Any) -> None:
        shown = set().union(*self._shown.values())
        for widget in self._replaced - shown:
            widget.close()
        self._replaced.clear()
        WORKER.hold(False)
        for controller in {widget._controller for widget in shown}:
            controller.cell_ended()


def in_kernel() -> bool:
    return hasattr(_shell(), "kernel")


def attended() -> bool:
    """Tell whether a person is running this cell, and not a tool such as nbconvert."""
    return bool(_request().get("content", {}).get("allow_stdin"))


def _shell() -> Any:
    return get_ipython()


def _request() -> dict[str, Any]:
    return dict(_shell().kernel.get_parent()) if in_kernel() else {}


CELLS = Cells()
