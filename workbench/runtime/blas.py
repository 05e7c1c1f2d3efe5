"""Keeping NumPy's matrix products on one thread each.

How a product is split over threads decides its last bits, and so a few of the codes that follow.
With layers side by side instead, a file does not depend on the number of cores.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _users = threading.Lock(), ExitStack(), list[None]()


@contextmanager
def single_threaded() -> Iterator[None]:
    """The limit is the whole process's, so it is lifted when the last thread leaves."""
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
