"""Progress of long work, reported to whoever watches the current thread."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Watcher = Callable[[str, int, int], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_last = ContextVar("last", default=("", 0, 0))


class Cancelled(BaseException):
    """Raised by a watcher to stop the work. Like an interrupt, `except Exception` lets it by."""


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Have the work inside the block call `watcher(label, done, total)` as it goes."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def relaying(relay: Callable[[str, int, int], tuple[str, int, int]]) -> Iterator[None]:
    """Pass the reports of the work inside through `relay`, on their way to any watcher."""
    outer = _watcher.get()

    def forward(label: str, done: int, total: int) -> None:
        relayed = relay(label, done, total)
        if outer:
            outer(*relayed)

    with watching(forward):
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Have the work inside repeat the last report, so that it can be stopped but is not shown."""
    last = _last.get()
    with relaying(lambda *_: last):
        yield
    _last.set(last)


def report(label: str, done: int, total: int) -> None:
    """Tell the watcher, if there is one, how far the work has come."""
    if watcher := _watcher.get():
        _last.set((label, done, total))
        watcher(label, done, total)


def check() -> None:
    """Repeat the last report, so that work can be stopped in the middle of a long item."""
    report(*_last.get())


def track(items: Iterable[T], label: str, total: int = 0) -> Iterator[T]:
    """Yield the items, reporting each. `total` is for an iterable that has no length."""
    total = len(items) if isinstance(items, Sized) else total
    report(label, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report(label, done, total)
