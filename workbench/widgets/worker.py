"""The thread on which every widget's work runs, most urgent first.

Jobs take turns, so nothing of ours runs beside a timing. A slow job does not block a quick
one: whenever it reports progress, any more urgent job is run there and then. The thread exists
only while there is work for it.

A runtime may take many seconds over one call, as when it opens a large model. Meanwhile a second
thread applies recipes and draws, and a timing that this disturbs starts again.
"""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

from workbench.progress import Cancelled, Watcher, watching

log = logging.getLogger(__name__)

#: The seconds for which a measurement that reports nothing may hold up a drawing.
_PATIENCE = 0.15
#: The seconds that a drawing gets to reach the screen, before measuring takes the cores.
_DELIVERY = 0.15


class Urgency(IntEnum):
    #: Needs only what is known already, and gets a thread of its own: it waits for nothing.
    PREVIEW = -1
    PLAN = 0
    DRAW = 1
    ESTIMATE = 2
    TIME = 3
    EXPLAIN = 4
    REFINE = 5
    COMPARE = 6
    SEARCH = 7

    @property
    def times(self) -> bool:
        """Whether this may take timings, which must not start amid another job's threads."""
        return self is Urgency.TIME or self >= Urgency.COMPARE

    @property
    def gives_way(self) -> bool:
        """Whether this is a measurement, which waits while a cell runs and then starts again."""
        return Urgency.DRAW < self < Urgency.SEARCH


Work = Callable[[], Iterator[Urgency] | None]


@dataclass(eq=False)
class Job:
    """A function to call. A generator runs in stages, yielding the urgency of the next one."""

    work: Work
    urgency: Urgency
    watcher: Watcher
    #: Called when a stage ends, however it does.
    rest: Callable[[], None]
    stages: Iterator[Urgency] | None = None
    cancelled: bool = False
    interrupted: bool = False
    #: Whether other work has run beside its timing.
    disturbed: bool = False
    finished: bool = False


class Worker:
    def __init__(self) -> None:
        self._lock = threading.Condition()
        self._waiting: list[Job] = []
        self._thread: threading.Thread | None = None
        #: The jobs that this thread is inside, the innermost last, and when it was last heard from.
        self._running: list[Job] = []
        self._heard = 0.0
        #: When the last drawing ended.
        self._drawn = 0.0
        self._relief: threading.Thread | None = None
        self._relieved = False
        self._previews: list[threading.Thread] = []
        self._closed = False
        self.held = False

    def submit(self, job: Job) -> Job:
        with self._lock:
            if job.urgency is Urgency.PREVIEW and not self._closed:
                alive = filter(threading.Thread.is_alive, self._previews)
                self._previews = [*alive, _started(partial(self._advance, job))]
            else:
                self._waiting.append(job)
                self._wake()
        return job

    def cancel(self, job: Job) -> None:
        """Drop a job. One that is running stops when it next reports progress."""
        with self._lock:
            job.cancelled = True
            if job in self._waiting:
                self._waiting.remove(job)
                job.finished = True

    def interrupt(self, job: Job) -> None:
        """Raise `Cancelled` in a job just once, so that it can end with what it has."""
        with self._lock:
            job.interrupted = True
            if job in self._waiting:
                self.cancel(job)

    def hold(self, held: bool) -> None:
        """Keep measurements back, or let them go on: they must not share the CPU with a cell."""
        with self._lock:
            self.held = held
            self._wake()

    def join(self) -> None:
        """Wait until all the work that is not held back is done and the thread has gone."""
        for preview in self._previews:
            preview.join()
        while thread := self._thread or self._relief:
            thread.join()

    def close(self) -> None:
        """Stop for good. A thread that is inside a runtime when Python exits aborts the process."""
        self._closed = True
        self.join()

    def _wake(self) -> None:
        self._lock.notify_all()
        if self._waiting and not self._thread:
            self._thread = _started(self._serve)
        elif self._drawings() and not self._relief:
            self._relief = _started(self._relieve)

    def _drawings(self) -> list[Job]:
        return [job for job in self._waiting if job.urgency <= Urgency.DRAW and not self._closed]

    def _serve(self) -> None:
        while True:
            with self._lock:
                if self._waiting:
                    self._lock.wait_for(self._drawings, self._drawn + _DELIVERY - time.monotonic())
                self._lock.wait_for(lambda: not self._relieved)
                if not (job := self._take()):
                    self._thread = None
                    return
            self._advance(job)

    def _relieve(self) -> None:
        """Do the drawings that the first thread is too long in getting to."""
        while True:
            with self._lock:
                self._relieved = bool(self._drawings()) and self._is_stuck()
                self._lock.notify_all()
                if not self._drawings():
                    self._relief = None
                    return
                if not self._relieved:
                    self._lock.wait(_PATIENCE / 5)
                    continue
                for running in self._running:
                    running.disturbed = running.urgency.times
                job = self._take()
            assert job
            self._advance(job)

    def _is_stuck(self) -> bool:
        """A search cannot start again, so nothing runs beside one that is still wanted."""
        late = time.monotonic() - self._heard > _PATIENCE
        return bool(self._running) and all(
            job.cancelled or (late and job.urgency.gives_way) for job in self._running
        )

    def _take(self, ahead_of: Job | None = None) -> Job | None:
        with self._lock:
            ready = [job for job in self._waiting if not self._must_wait(job)]
            if ahead_of and self._relieved and ahead_of in self._running:
                return None
            if ahead_of:
                ready = [j for j in ready if j.urgency < ahead_of.urgency and not j.urgency.times]
            if job := min(ready, key=lambda job: job.urgency, default=None):
                self._waiting.remove(job)
                if threading.current_thread() is not self._relief:
                    self._running.append(job)
                    self._heard = time.monotonic()
            return job

    def _must_wait(self, job: Job) -> bool:
        return self._closed or (self.held and job.urgency.gives_way)

    def _must_stop(self, job: Job) -> bool:
        """A timing cannot run inside a comparison, which is long, so that starts again after it."""
        with self._lock:
            timing = any(each.urgency is Urgency.TIME for each in self._waiting)
        return job.cancelled or job.disturbed or (timing and job.urgency is Urgency.COMPARE)

    def _advance(self, job: Job) -> None:
        """Run a job's next stage, and queue it again if there is more to do."""
        more = False
        try:
            with watching(partial(self._check_in, job)):
                job.stages = job.stages or job.work() or iter(())
                if (urgency := next(job.stages, None)) is not None:
                    job.urgency, more = urgency, True
        except Cancelled:
            job.stages, job.disturbed, more = None, False, True
        except Exception:
            log.exception("A widget's background job failed.")
        job.rest()
        with self._lock:
            if job in self._running:
                self._running.remove(job)
            if job.urgency is Urgency.DRAW:
                self._drawn = time.monotonic()
            job.finished = job.cancelled or not more
            if not job.finished:
                self._waiting.append(job)

    def _check_in(self, job: Job, label: str, done: int, total: int) -> None:
        if job in self._running and not self._relieved:
            self._heard = time.monotonic()
        while not self._must_stop(job) and (urgent := self._take(ahead_of=job)):
            self._advance(urgent)
        if self._must_stop(job) or job.interrupted or self._must_wait(job):
            job.interrupted = False
            raise Cancelled
        job.watcher(label, done, total)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="workbench", daemon=True)
    thread.start()
    return thread


WORKER = Worker()
atexit.register(WORKER.close)
