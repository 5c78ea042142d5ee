"""A `cached_property` that takes no lock, as Python's own does from 3.12.

In 3.11 each property has one lock for all instances. Two threads that reach two properties in
opposite orders then wait for each other for ever, and a forked child may find a lock held.
"""

# ruff: noqa: TID251
import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):  # noqa: N801
        """Two threads may both compute a value, so computing it must change nothing else."""

        def __init__(self, func):
            super().__init__(func)
            self.lock = nullcontext()
