"""The integer codes of a model's classes, versions and segment values.

Codes are only ever added, so stored counts keep their meaning when a config changes.
"""

import logging
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.errors import quoted
from monitor.events.classes import case_clashes
from monitor.events.columns import Coded
from monitor.events.row_errors import MAX_REASONS, RowErrors, like
from monitor.events.values import RowError

log = logging.getLogger("evalmon.classes")

# What stands in place of a prediction's actual class until, or unless, an outcome comes.
UNSEEN, AWAITING, EXPIRED = -1, 0, 1
FIRST_CLASS = 2
MAX_CLASSES = 16_000
# Slice 0 is the whole stream; each value of each segment is a slice of its own.
OVERALL = 0
MAX_SLICES = 32_000
OTHER = "__other__"


class Vocabulary:
    """Names to codes, for one model."""

    def __init__(
        self,
        classes: Iterable[str] = (),
        versions: Iterable[str] = (),
        slices: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.classes = {name: code for code, name in enumerate(classes, FIRST_CLASS)}
        self.versions = {name: code for code, name in enumerate(versions)}
        self.slices = {name: code for code, name in enumerate(slices, OVERALL + 1)}
        self._first_spelling = {name.casefold(): name for name in self.classes}
        self._values: dict[str, int] = {}
        for segment, value in self.slices:
            self._values[segment] = self._values.get(segment, 0) + (value != OTHER)

    def __len__(self) -> int:
        return len(self.classes) + len(self.versions) + len(self.slices)

    def class_code(self, name: str, limit: int | None = None) -> int:
        """A class's code. A new class past `limit` is a `RowError`."""
        if name not in self.classes:
            if len(self.classes) >= (most := limit or MAX_CLASSES):
                past = f"past the limit of {most} classes (limits.classes)"
                raise RowError("too_many_classes", f"class {quoted(name)} is {past}")
            first = self._first_spelling.setdefault(name.casefold(), name)
            if limit and first != name:
                log.warning("%s", *case_clashes([first, name]))
        return self.classes.setdefault(name, len(self.classes) + FIRST_CLASS)

    def version_code(self, name: str) -> int:
        """A version's code."""
        return self.versions.setdefault(name, len(self.versions))

    def slice_code(self, segment: str, value: str, limit: int) -> int:
        """A segment value's code. New values past the limit share that of `__other__`."""
        if (segment, value) not in self.slices and value != OTHER:
            if self._values.get(segment, 0) < limit and len(self.slices) < MAX_SLICES:
                self._values[segment] = self._values.get(segment, 0) + 1
            else:
                value = OTHER
        return self.slices.setdefault((segment, value), len(self.slices) + 1)


def encode(
    column: Coded,
    known: Callable[[str | None], int | None],
    learn: Callable[[Any], int],
    row_errors: RowErrors,
    rows: NDArray[np.bool_] | None = None,
    retry: Container[str] = (),
) -> NDArray[np.int32]:
    """A column as codes.

    Names that aren't `known` are learned in row order, from `rows` that stand, so a rejected row
    teaches nothing and a limit falls on the same names however the stream is cut into batches.
    After many refusals the rest share one, but for those in `retry`, which `learn` may still take.
    """
    codes = [known(name) for name in column.names]
    if None in codes:
        teaching = row_errors.good if rows is None else row_errors.good & rows
        faults: dict[int, RowError] = {}
        shared = None
        for index in _in_order_of_use(column, teaching):
            name = column.names[index]
            if codes[index] is not None:
                continue
            if shared and (name or "") not in retry:
                faults[index] = shared
                continue
            try:
                codes[index] = learn(name)
            except RowError as fault:
                faults[index] = fault.with_traceback(None)
                if len(faults) == MAX_REASONS:
                    shared = like(fault)
        if faults:
            row_errors.reject_values(
                np.where(teaching, column.codes.astype(int), len(codes)), faults
            )
    return np.array([code or 0 for code in codes], np.int32).take(column.codes)


def _in_order_of_use(column: Coded, rows: NDArray[np.bool_]) -> list[int]:
    if len(column.names) == 1:
        return [0] if rows.any() else []
    used, first = np.unique(column.codes[rows], return_index=True)
    return list(used[first.argsort()].tolist())
