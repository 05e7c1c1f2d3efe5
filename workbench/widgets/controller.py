"""What a group of widgets shows, and the work that is under way for them."""

import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakSet

from workbench.compared import Compared
from workbench.errors import WorkbenchError
from workbench.result import Result
from workbench.widgets.worker import WORKER, Job, Urgency, Work

#: Seconds between two reports of progress, and before the first. Each makes the page paint.
PROGRESS_INTERVAL = 0.3


class Listener(Protocol):
    def refresh(self) -> None: ...

    def show_progress(self, progress: dict[str, Any] | None) -> None: ...

    def post(self, kind: str, **content: Any) -> None: ...


class Measured(Protocol):
    """What a topic is asked about, as far as the topics about measurements need to know."""

    @property
    def number(self) -> int:
        """What the page knows it by: its *setting*."""

    @property
    def result(self) -> Result | Compared: ...


class Controller(ABC):
    """Tells its listeners when what they show has changed, and how work is going."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lock = threading.RLock()
        self.listeners: WeakSet[Listener] = WeakSet()
        self.error: str | None = None
        #: Where each kind of file was last saved.
        self.saved: dict[str, str] = {}
        self._reported = 0.0
        self._publishing = True

    @property
    @abstractmethod
    def subject(self) -> Measured:
        """What is shown now."""

    @property
    def ready(self) -> bool:
        """Whether the subject can be asked about."""
        return True

    def join(self, listener: Listener) -> None:
        with self.lock:
            self.listeners.add(listener)

    def leave(self, listener: Listener) -> None:
        with self.lock:
            self.listeners.discard(listener)

    def cell_ended(self) -> None:
        self.rest()

    def start(self, work: Work, urgency: Urgency) -> Job:
        """Queue work, whose progress the listeners will show."""
        if urgency is Urgency.PLAN:
            self._reported = time.monotonic()
        return WORKER.submit(Job(work, urgency, self._progress, self.rest))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Tell the listeners only of the outcome of the block's changes."""
        with self.lock:
            outer, self._publishing = self._publishing, False
            try:
                yield
            finally:
                self._publishing = outer
                self.publish()

    def publish(self) -> None:
        with self.lock:
            for listener in list(self.listeners) if self._publishing else ():
                listener.refresh()

    def rest(self) -> None:
        """Tell the listeners that no work is in hand."""
        paused = {"label": "Measurements wait until the running cell has finished"}
        self._show_progress(paused if WORKER.held else None)

    def _progress(self, label: str, done: int, total: int) -> None:
        if (now := time.monotonic()) - self._reported >= PROGRESS_INTERVAL:
            self._reported = now
            self._show_progress({"label": label, "done": done, "total": total})

    def _show_progress(self, progress: dict[str, Any] | None) -> None:
        with self.lock:
            for listener in list(self.listeners):
                listener.show_progress(progress)


class ComparisonController(Controller):
    """Two files, which never change."""

    number = 0

    def __init__(self, result: Compared) -> None:
        super().__init__(result.name)
        self.result = result

    @property
    def subject(self) -> Measured:
        return self


def explain(error: Exception) -> str:
    """Return what to show of an error: for one that no message foresaw, also where it arose."""
    if isinstance(error, WorkbenchError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, {frame.filename}:{frame.lineno})"
