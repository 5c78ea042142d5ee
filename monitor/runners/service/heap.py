"""Giving freed memory back to the operating system.

A burst of work, such as a compaction or a backlog of expiring ids, leaves free space in the C heap.
glibc gives each thread a heap of its own, and keeps that space, so the process would grow each time
that another thread had a burst. Other C libraries lack these calls, and do not need them.
"""

import ctypes

TRIM_EVERY = 10.0
_M_ARENA_MAX = -8


def share_between_threads() -> None:
    """Have threads use the main heap, the only one that `trim` can shrink. Call this first."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


def trim() -> None:
    """Release the heap's free pages."""
    if release := getattr(ctypes.CDLL(None), "malloc_trim", None):
        release(0)
