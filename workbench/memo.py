"""Caches that threads can share, and that hold no lock while they compute.

The view's worker runs urgent jobs in the middle of slow ones, so it would take such locks in any
order, and could deadlock with a cell. Instead, two threads may both compute a value. Both then get
the one that was stored first.
"""

import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cachetools import LRUCache

__all__ = ["Memo", "cached_property"]

T = TypeVar("T")


class Memo:
    """Remembers computed values up to `capacity`, forgetting the least recently used.

    A value counts as `size(value)`, or as one.
    """

    def __init__(self, capacity: int, size: Callable[[Any], int] | None = None) -> None:
        self._values: LRUCache[Hashable, Any] = LRUCache(capacity, size)
        self._lock = threading.Lock()

    def __call__(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key in self._values:
                return cast("T", self._values[key])
        value = compute()
        with self._lock:
            fits = self._values.getsizeof(value) <= self._values.maxsize
            return cast("T", self._values.setdefault(key, value)) if fits else value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()


if TYPE_CHECKING:
    from functools import cached_property  # noqa: TID251 - type checkers know only this one
else:

    class cached_property:  # noqa: N801
        """That of `functools`, which in Python 3.11 holds one lock for all instances."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
