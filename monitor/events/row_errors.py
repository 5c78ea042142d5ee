"""The rows of a table that were rejected and why, and the receipt that tells the sender."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.events.values import RowError

ERRORS_LISTED = 100
# Past this many bad values in a column, rows share a reason: a million would take too much memory.
MAX_REASONS = 5000


def shared_error(error: RowError, over: int = MAX_REASONS) -> RowError:
    """One error to stand for the many other rows that have the same kind of mistake."""
    return RowError(error.code, f"one of over {over:,} values with an error like this: {error}")


@dataclass(frozen=True)
class Receipt:
    """How many rows of a batch were accepted and rejected.

    `errors` lists the first hundred rejected rows, counted from 1.
    """

    accepted: int
    rejected: int = 0
    errors: list[dict[str, Any]] = field(default_factory=list)
    repeated: bool = False
    """Whether this batch of a file or a backfill was sent before, and so was not counted again."""
    warnings: list[str] = field(default_factory=list)
    """What may be wrong with the accepted rows, such as a column of times that is not read."""

    def to_dict(self) -> dict[str, Any]:
        """The receipt as the HTTP API gives it."""
        counts = {"accepted": self.accepted, "rejected": self.rejected, "errors": self.errors}
        notes = {"repeated": self.repeated, "warnings": self.warnings}
        return counts | {key: value for key, value in notes.items() if value}


class RowErrors:
    """The first error found in each row."""

    def __init__(self, rows: int) -> None:
        self._errors: list[tuple[str, str]] = [("", "")]
        """The code and reason of each error. Entry 0 stands for no error."""
        self._rows = rows
        self.warnings: list[str] = []
        """What the receipt is to say about the table as a whole."""

    @cached_property
    def _error_of(self) -> NDArray[np.int32]:
        """For each row, the index of its error in `_errors`."""
        return np.zeros(self._rows, np.int32)

    @property
    def clean(self) -> bool:
        """Whether no row has been rejected. This is quicker than looking at `good`."""
        return len(self._errors) == 1

    @property
    def good(self) -> NDArray[np.bool_]:
        """A mask of the rows that are not rejected."""
        return np.ones(self._rows, bool) if self.clean else np.equal(self._error_of, 0)

    def reject(self, rows: NDArray[Any] | int, error: RowError) -> None:
        """Reject one row, or those in a mask."""
        if isinstance(rows, int):
            if self._error_of[rows]:
                return
        elif not rows.any():
            return
        else:
            rows = rows & self.good
        if (entry := (error.code, str(error))) != self._errors[-1]:
            self._errors.append(entry)
        self._error_of[rows] = len(self._errors) - 1

    def reject_rows(self, errors: Mapping[int, RowError]) -> None:
        """Reject rows by index."""
        if errors:
            self.reject_values(np.arange(self._rows), errors)

    def reject_values(self, codes: NDArray[Any], errors: Mapping[int, RowError]) -> None:
        """Reject the rows of a dictionary-coded column whose value has an error."""
        if not errors:
            return
        lookup = np.zeros(max(int(codes.max()), *errors) + 1, np.int32)
        distinct = dict.fromkeys(errors.values())
        index_of = {error: index for index, error in enumerate(distinct, len(self._errors))}
        lookup[list(errors)] = list(map(index_of.__getitem__, errors.values()))
        self._errors += [(error.code, str(error)) for error in index_of]
        self._error_of = np.where(self._error_of, self._error_of, lookup[codes])

    def absorb(self, rows: NDArray[Any] | slice, part: "RowErrors") -> None:
        """Add the errors of a part of the table. `rows` says where its rows are in the whole."""
        if not part.clean:
            added = np.where(part.good, 0, part._error_of + len(self._errors) - 1)
            self._error_of[rows] = np.where(self._error_of[rows], self._error_of[rows], added)
            self._errors += part._errors[1:]

    def __getitem__(self, rows: NDArray[Any] | slice) -> "RowErrors":
        error_of = self._error_of[rows]
        part = RowErrors(len(error_of))
        if error_of.any():
            used = np.union1d(0, error_of)
            part._errors = [self._errors[index] for index in used.tolist()]
            part._error_of[:] = used.searchsorted(error_of)
        return part

    @staticmethod
    def concatenate(parts: Sequence["RowErrors"]) -> "RowErrors":
        """The errors of several tables, as if their rows were in one table."""
        whole, start = RowErrors(sum(part._rows for part in parts)), 0
        for part in parts:
            whole.absorb(slice(start, start + part._rows), part)
            start += part._rows
        return whole

    def by_code(self) -> Counter[str]:
        """How many rows were rejected for each kind of error."""
        result: Counter[str] = Counter()
        if not self.clean:
            totals = np.bincount(self._error_of).tolist()
            for (code, _), rows in zip(self._errors[1:], totals[1:], strict=False):
                result[code] += rows
        return +result

    def saying(self, pattern: str) -> NDArray[np.intp]:
        """The indexes of the rows whose reason matches a regular expression."""
        return self._having([bool(re.search(pattern, reason)) for _, reason in self._errors])

    def rejected(self, start: int = 0, stop: int | None = None) -> NDArray[np.intp]:
        """The indexes of the rejected rows in a range."""
        return np.flatnonzero(self._error_of[start:stop]) + start

    def rejected_for(self, code: str) -> NDArray[np.intp]:
        """The indexes of the rows that were rejected for one kind of error."""
        return self._having([error_code == code for error_code, _ in self._errors])

    def _having(self, is_wanted: list[bool]) -> NDArray[np.intp]:
        return np.flatnonzero(np.array(is_wanted)[self._error_of] if any(is_wanted) else ())

    def fault(self, index: int) -> RowError:
        """Why a rejected row was rejected."""
        return RowError(*self._errors[self._error_of[index]])

    def receipt(self, start: int = 0, stop: int | None = None) -> Receipt:
        """The receipt for a range of rows, numbered from its start."""
        rows = (self._rows if stop is None else stop) - start
        if self.clean:
            return Receipt(rows, warnings=self.warnings)
        bad = self.rejected(start, stop)
        errors = [
            {"row": index - start + 1, "reason": str(self.fault(index))}
            for index in bad[:ERRORS_LISTED].tolist()
        ]
        return Receipt(rows - len(bad), len(bad), errors, warnings=self.warnings)
