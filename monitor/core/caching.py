"""A `cached_property` that takes no lock, as Python's own does from 3.12.

In 3.11 each property has one lock for all instances. Two threads that reach two properties in
opposite orders then wait for each other for ever, and a forked child may find a lock held.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value")


class cached_property(Generic[Value]):  # noqa: N801
    """Computes a value on first use, and keeps it in the instance.

    Two threads may both compute it, so computing it must change nothing else.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Value: ...

    def __get__(self, instance: object, owner: type | None = None) -> Self | Value:
        if instance is None:
            return self
        # From now on the instance's own attribute is found first, and this is not called.
        value = vars(instance)[self._name] = self._compute(instance)
        return value
