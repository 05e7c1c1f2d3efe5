"""Giving memory back to the system, between two steps that each take much of it."""

import ctypes
import gc
import sys

#: A model past this many bytes is worth the trouble of not holding it twice.
LARGE_BYTES = 2**26


def release() -> None:
    """Free cycles, and have glibc give up freed pages, which it keeps for one thread alone."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
