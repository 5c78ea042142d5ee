"""Keeps a `Monitor` from hanging in a forked child, which has none of its parent's threads."""

import os
import threading
import warnings
import weakref
from typing import Any

import numpy as np

_WARNING = (
    "this Monitor was made before a fork, so each process counts only its own share of the events: "
    "run `evalmon serve`, and send to it from every worker with monitor.Client"
)
_locks: "weakref.WeakSet[ForkSafeLock]" = weakref.WeakSet()
_locks_guard = threading.Lock()
_held: list["ForkSafeLock"] = []
_is_child = False


class ForkSafeLock:
    """A lock that a fork waits for, so that the child finds it free and its data consistent.

    Its first use in a child warns that the counts are no longer shared.
    """

    def __init__(self) -> None:
        self.lock, self.must_warn = threading.Lock(), False
        with _locks_guard:
            _locks.add(self)

    def __enter__(self) -> None:
        if self.must_warn:
            self.must_warn = False
            warnings.warn(_WARNING, RuntimeWarning, stacklevel=3)
        self.lock.acquire()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.lock.release()


def fork_safe(column: Any) -> Any:
    """Return the column, or in a forked child a plain copy of a polars column.

    Polars would wait for ever in the child, for a thread pool that only the parent has.
    """
    if not _is_child or not type(column).__module__.startswith("polars"):
        return column
    items = column.to_list()
    return np.array(items, np.float32) if str(column.dtype) == "Float32" else items


def _acquire_all() -> None:
    _locks_guard.acquire()
    for lock in list(_locks):
        lock.lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().lock.release()
    _locks_guard.release()


def _in_child() -> None:
    global _is_child
    _is_child = True
    for lock in _held:
        lock.must_warn = True
    _release_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_in_child)
