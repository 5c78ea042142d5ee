"""The integer codes of a model's classes, versions and segment values.

A code is never given to another name, so stored counts keep their meaning when a config changes.
"""

import logging
from collections.abc import Callable, Container, Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import quoted
from monitor.events.coded import Coded
from monitor.events.codes import Codes
from monitor.events.fields.booleans import spelling
from monitor.events.row_errors import ERRORS_LISTED, RowErrors, shared_error
from monitor.events.values import RowError

log = logging.getLogger("evalmon.classes")

# The codes that stand in for the actual class of a prediction that has no outcome.
UNSEEN, AWAITING, EXPIRED = -1, 0, 1
FIRST_CLASS = 2
MAX_CLASSES = 16_000
LABEL_SET = " a set of classes"
"""The stand-in class of a multilabel model's rows. No real class begins with a space."""
# Slice 0 is the whole stream; each value of each segment is a slice of its own.
OVERALL = 0
MAX_SLICES = 32_000
OTHER = "__other__"


class Vocabulary:
    """Names to codes, for one model."""

    merges_booleans = True
    """Whether true and 1, or `Yes` and `yes`, share a code, under the name that came first."""

    def __init__(
        self,
        classes: Iterable[str | None] = (),
        versions: Iterable[str | None] = (),
        slices: Iterable[tuple[str, str] | None] = (),
    ) -> None:
        self.classes: Codes[str] = Codes(classes, FIRST_CLASS)
        self.versions: Codes[str] = Codes(versions, 0)
        self.slices: Codes[tuple[str, str]] = Codes(slices, OVERALL + 1)
        self._rebuild_lookups()

    def _rebuild_lookups(self) -> None:
        self._first_spelling = {name.casefold(): name for name in reversed(self.classes)}
        self._value_counts: dict[str, int] = {}
        for segment, value in self.slices:
            self._value_counts[segment] = self._value_counts.get(segment, 0) + (value != OTHER)

    @property
    def tables(self) -> tuple[Codes[Any], ...]:
        """The classes, versions and slices."""
        return self.classes, self.versions, self.slices

    @property
    def revision(self) -> int:
        """A number that rises when a name is added or forgotten."""
        return sum(table.issued + len(table.forgotten) for table in self.tables)

    def forget(
        self, classes: Iterable[str], versions: Iterable[str], slices: Iterable[tuple[str, str]]
    ) -> None:
        """Delete names, which frees their places under the limits."""
        for table, names in zip(self.tables, (classes, versions, slices), strict=True):
            for name in names:
                table.forget(name)
        self._rebuild_lookups()

    def class_name(self, name: str) -> str:
        """The name under which a class is counted."""
        return spelling(name, self.classes, self._first_spelling) if self.merges_booleans else name

    def class_code(self, name: str, limit: int | None = None, declared: bool = False) -> int:
        """A class's code. A new class past `limit` raises `RowError`.

        A `declared` class is never merged with another spelling of its name.
        """
        if not declared:
            name = self.class_name(name)
        if name not in self.classes and name != LABEL_SET:
            most = min(limit or MAX_CLASSES, MAX_CLASSES - len(self.classes.forgotten))
            if len(self.classes) - (LABEL_SET in self.classes) >= most:
                past = f"past the limit of {most} classes (limits.classes)"
                raise RowError("too_many_classes", f"class {quoted(name)} is {past}")
            self._first_spelling.setdefault(name.casefold(), name)
        return self.classes.add(name)

    def version_code(self, name: str) -> int:
        """A version's code."""
        return self.versions.add(name)

    def values_in(self, segment: str) -> int:
        """How many of a segment's values are counted separately, and not under `__other__`."""
        return self._value_counts.get(segment, 0)

    def slice_code(self, segment: str, value: str, limit: int) -> int:
        """A segment value's code. New values past the limit share that of `__other__`."""
        if (segment, value) not in self.slices and value != OTHER:
            if self.values_in(segment) < limit and self.slices.issued < MAX_SLICES:
                self._value_counts[segment] = self.values_in(segment) + 1
            else:
                value = OTHER
        return self.slices.add((segment, value))


def encode(
    columns: Sequence[Coded],
    known: Callable[[str | None], int | None],
    learn: Callable[[Any], int],
    row_errors: RowErrors,
    rows: NDArray[np.bool_] | None = None,
    retry: Container[str] = (),
) -> list[NDArray[np.int32]]:
    """Translate columns that share a vocabulary, such as predictions and actuals, into its codes.

    `known` gives a name's code, or None for a new name. `learn` gives a new name a code, or raises
    `RowError` at a limit. New names are learned in the order of their first use, and only from the
    `rows` that are not rejected. So a limit falls on the same names however the stream is batched.

    After many refusals, further new names get one shared error without a call to `learn`. Names in
    `retry` are still offered to it.
    """
    codes = {name: known(name) for column in columns for name in column.names}
    if None in codes.values():
        learn_from = row_errors.good if rows is None else row_errors.good & rows
        refused: dict[str | None, RowError] = {}
        shared = None
        for name in _in_order_of_use(columns, learn_from):
            if codes[name] is not None:
                continue
            if shared and (name or "") not in retry:
                refused[name] = shared
                continue
            try:
                codes[name] = learn(name)
            except RowError as error:
                refused[name] = error.with_traceback(None)
                if len(refused) == ERRORS_LISTED:
                    shared = shared_error(error, ERRORS_LISTED)
        for column in columns if refused else ():
            errors = {i: refused[name] for i, name in enumerate(column.names) if name in refused}
            row_codes = np.where(learn_from, column.codes.astype(int), len(column.names))
            row_errors.reject_values(row_codes, errors)
    return [
        np.array([codes[name] or 0 for name in column.names], np.int32).take(column.codes)
        for column in columns
    ]


def _in_order_of_use(columns: Sequence[Coded], rows: NDArray[np.bool_]) -> Iterable[str | None]:
    """The names that some rows have: by their first row, and within a row by column."""
    uses: list[tuple[int, str | None]] = []
    for column in columns:
        # If a column has a single name, one row says all there is to know.
        codes = column.codes[rows] if len(column.names) > 1 else [0] * int(rows.any())
        used, first = np.unique(codes, return_index=True)
        uses += zip(first.tolist(), map(column.names.__getitem__, used.tolist()), strict=True)
    return dict.fromkeys(name for _, name in sorted(uses, key=itemgetter(0)))
