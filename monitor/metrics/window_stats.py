"""A window's counts as arrays by slice and class, which the metrics' formulas read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.counts import cells
from monitor.counts.cells import Cells
from monitor.counts.windows import Contents
from monitor.events.vocabulary import AWAITING, FIRST_CLASS, OVERALL

Floats = NDArray[np.float64]
T = TypeVar("T")


@dataclass(frozen=True)
class Classes:
    """Class names in the order they are shown, with their codes in the counts."""

    names: tuple[str, ...]
    codes: tuple[int, ...]
    positive: str | None = None

    def index(self, name: str | None) -> int | None:
        """A class's index in `names`, if it has one."""
        return self.names.index(name) if name in self.names else None

    @property
    def positive_index(self) -> int | None:
        """The positive class's index in `names`, if there is one."""
        return self.index(self.positive)


def ratio(part: Any, whole: Any) -> Floats:
    """`part / whole`, and NaN where `whole` is zero."""
    return part / np.where(whole, whole, np.nan)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class WindowStats:
    """Some slices of one window. Arrays have a row for each slice and a column for each class."""

    source: Contents
    classes: Classes
    slices: Sequence[int] = (OVERALL,)
    beta: float = 1.0
    lifetime: "WindowStats | None" = None
    """All the version's predictions, for a window that holds only pairs."""
    settled: "WindowStats | None" = None
    """The pairs that estimates learn from: the first window with an offset, or else all."""

    def cells(self, plane: int = cells.PREDICTIONS) -> Cells:
        """The cells in these slices, with `slice` turned into a row number."""
        first, last = min(self.slices, default=0), max(self.slices, default=0)
        found = self.source.counts.plane(plane, first, last)
        row_of = np.full(last + 1, -1)
        row_of[list(self.slices)] = np.arange(len(self.slices))
        found = replace(found, slice=row_of[found.slice])
        wanted = found.slice >= 0
        return found if wanted.all() else found.take(wanted)

    @cached_property
    def column_of(self) -> NDArray[np.intp]:
        """From a class's code to its column."""
        result = np.zeros(max(self.classes.codes, default=FIRST_CLASS) + 1, np.intp)
        result[list(self.classes.codes)] = np.arange(len(self.classes.codes))
        return result

    @cached_property
    def predictions(self) -> Cells:
        """Every prediction, with or without an outcome."""
        return self.cells()

    def _by_class(self, codes: NDArray[Any], wanted: NDArray[np.bool_]) -> Floats:
        rows, width = len(self.slices), len(self.classes.names)
        flat = self.predictions.slice[wanted] * width + self.column_of[codes[wanted]]
        sums = np.bincount(flat, self.predictions.count[wanted], rows * width)
        return sums.astype(np.float64).reshape(rows, width)

    @cached_property
    def _paired(self) -> NDArray[np.bool_]:
        return self.predictions.actual >= FIRST_CLASS

    @cached_property
    def support(self) -> Floats:
        """Pairs by actual class."""
        return self._by_class(self.predictions.actual, self._paired)

    @cached_property
    def predicted(self) -> Floats:
        """Pairs by predicted class."""
        return self._by_class(self.predictions.column, self._paired)

    @cached_property
    def prediction_counts(self) -> Floats:
        """Predictions by class, with or without an outcome."""
        return self.predicted + self._by_class(self.predictions.column, ~self._paired)

    @cached_property
    def awaiting(self) -> Floats:
        """Predictions that may still get an outcome, by class."""
        found = self.predictions
        return self._by_class(found.column, found.actual == AWAITING)

    @property
    def with_unpaired(self) -> "WindowStats":
        """The stats that also hold predictions with no outcome: these, or else the lifetime's."""
        return self.lifetime or self

    @cached_property
    def pairs(self) -> Floats:
        """Pairs in each slice."""
        return np.asarray(self.support.sum(axis=1))

    @cached_property
    def tp(self) -> Floats:
        """True positives, one class against the rest."""
        found = self.predictions
        return self._by_class(found.column, found.actual == found.column)

    @cached_property
    def fp(self) -> Floats:
        """False positives."""
        return self.predicted - self.tp

    @cached_property
    def fn(self) -> Floats:
        """False negatives."""
        return self.support - self.tp

    @cached_property
    def tn(self) -> Floats:
        """True negatives."""
        return self.pairs[:, None] - self.support - self.fp

    def matrix(self, row: int = 0) -> NDArray[np.int64]:
        """One slice's confusion matrix: rows are actual and columns predicted."""
        found, width = self.predictions, len(self.classes.names)
        wanted = self._paired & (found.slice == row)
        flat = self.column_of[found.actual[wanted]] * width + self.column_of[found.column[wanted]]
        sums = np.bincount(flat, found.count[wanted], width * width)
        return sums.astype(np.int64).reshape(width, width)


def stacked(parts: Sequence[WindowStats]) -> WindowStats:
    """Windows with the same classes as the rows of one, for formulas that read no scores."""

    def rows(of: Sequence[WindowStats], lifetime: WindowStats | None = None) -> WindowStats:
        counts = cells.side_by_side([part.source.counts for part in of])
        return WindowStats(Contents((counts,)), of[0].classes, range(len(of)), of[0].beta, lifetime)

    return rows(parts, rows([part.with_unpaired for part in parts]))


def cached_on_stats(work: Callable[[WindowStats], T]) -> Callable[[WindowStats], T]:
    """Cache the result of `work` on its argument, so that several formulas can share it."""
    key = f"{work.__module__}.{work.__qualname__}"

    @wraps(work)
    def once(stats: WindowStats) -> T:
        kept: dict[str, T] = vars(stats)
        if key not in kept:
            kept[key] = work(stats)
        return kept[key]

    return once
