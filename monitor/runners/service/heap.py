"""Giving freed memory back to the operating system.

A burst of work, such as a compaction or a backlog of expiring ids, leaves holes in the C heap.
glibc keeps them for ever, so the process would stay as large as at its worst moment, and each new
worst moment would look like a leak.
"""

import ctypes

TRIM_EVERY = 10.0


def trim() -> None:
    """Release the heap's free pages. Other C libraries do so by themselves, and lack the call."""
    if release := getattr(ctypes.CDLL(None), "malloc_trim", None):
        release(0)
