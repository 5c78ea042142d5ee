"""A window's counts as arrays by slice and class, which the metrics' formulas read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Cells
from monitor.counting.counts.changes import UNANSWERED
from monitor.events.fields.booleans import spelling
from monitor.events.vocabulary import AWAITING, FIRST_CLASS, OVERALL
from monitor.metrics import margins
from monitor.metrics.margins import CellIndex, Floats, Margins

T = TypeVar("T")


@dataclass(frozen=True)
class Classes:
    """Class names in the order they are shown, with their codes in the counts."""

    names: tuple[str, ...]
    codes: tuple[int, ...]
    positive: str | None = None
    label_set: int = 0
    """For a multilabel model, the code of `LABEL_SET`."""

    def index(self, name: str | None) -> int | None:
        """A class's index in `names`, if it has one."""
        name = name and spelling(name, self.names)
        return self.names.index(name) if name in self.names else None

    @property
    def by_name(self) -> dict[str, int]:
        """Each class's code."""
        return dict(zip(self.names, self.codes, strict=True))

    @property
    def positive_index(self) -> int | None:
        """The positive class's index in `names`, if there is one."""
        return self.index(self.positive)


class Scale(NamedTuple):
    """Two arrays with axes for slice, actual class and predicted class. Any may have length 1."""

    factor: Floats
    """How many predictions each pair stands for. NaN makes every figure that needs the cell NaN."""
    variance: Floats | None = None
    """The factor's variance over its square, where the factor is itself an estimate."""

    def times(self, other: "Scale") -> "Scale":
        """Both scales at once, with their errors taken as independent."""
        known = [own.variance for own in (self, other) if own.variance is not None]
        return Scale(self.factor * other.factor, sum(known[1:], known[0]) if known else None)


class Adjustment(Protocol):
    """One correction. A `WindowStats` multiplies the scales of those that it is given."""

    name: ClassVar[str]
    """As `adjusted_by` lists it."""

    def scale(self, stats: "WindowStats") -> Scale:
        """The scale for `stats`, which has only the earlier adjustments."""


@dataclass(frozen=True, eq=False)
class Doubt:
    """Evidence that the plain figures are off, by an amount that the data cannot tell."""

    code: str
    message: str
    """The cause, and the line of config or the flag that settles it."""
    readings: Callable[["WindowStats"], Sequence["WindowStats"]] | None = None
    """From any stats of the model, each thing that they may mean. None if nothing is known.

    Where the plain counts are one of the readings, the stats themselves are among the results.
    """
    concerns: Callable[[str, bool], bool] = lambda key, scored: True
    """From a metric's key and whether it comes from scores, whether it is in doubt."""
    is_general: bool = True
    """If not, the readings are only those of the stats that it was raised about."""


@dataclass(frozen=True, eq=False)
class WindowStats:
    """Some slices of one window. Arrays have a row for each slice and a column for each class.

    `pairs`, `prediction_counts`, `awaiting` and `matrix` are exact counts. The rest is weighted and
    adjusted, and `counted` has the same for real cases.
    """

    source: Contents
    classes: Classes
    slices: Sequence[int] = (OVERALL,)
    beta: float = 1.0
    lifetime: "WindowStats | None" = None
    """All the version's predictions, for a window that holds only pairs."""
    settled: "WindowStats | None" = None
    """The pairs that estimates learn from: the first window with an offset, or else all."""
    summed: Literal["count", "weight", "amount"] = "count"
    """What each pair adds to its cell, before the adjustments."""
    adjustments: tuple[Adjustment, ...] = ()
    has_amount: bool = False
    unanswered_are_errors: bool = False
    """Whether a blank prediction is a miss of its actual class. It is no false positive."""
    doubts: tuple[Doubt, ...] = ()
    """A figure on which their readings disagree is withheld."""
    weights_hold: tuple[str, ...] = ()
    """The adjustments that have become part of the weights, if any have."""
    strata: Callable[[Cells], Floats] | None = None
    """For cells of `paired`, the mean and mean square of how many predictions a pair stands for.

    It is given where the chance of review differs within a predicted class.
    """

    @property
    def shape(self) -> tuple[int, int]:
        """The number of slices and of classes."""
        return len(self.slices), len(self.classes.names)

    @property
    def multilabel(self) -> bool:
        """Whether a row has a set of classes, and not exactly one."""
        return bool(self.classes.label_set)

    @property
    def whole(self) -> "WindowStats":
        """The stats in which each row counts once. They are these, except for multilabel."""
        return self

    @property
    def adjusted_by(self) -> list[str]:
        """What makes the figures differ from those of the raw counts."""
        names = [adjustment.name for adjustment in reversed(self.adjustments)]
        if self.weights_hold and self.summed != "count":
            return [*self.weights_hold, *names]
        names += ["unanswered"] * self.unanswered_are_errors
        return names if self.summed == "count" else [self.summed, *names]

    def with_same_cells(self, **changes: Any) -> "WindowStats":
        """These stats with another `summed` or `adjustments`, sharing the unpacked cells."""
        other = replace(self, **changes)
        vars(other).update(predictions=self.predictions, paired=self.paired, index=self.index)
        return other

    def with_doubts(self, doubts: Sequence[Doubt], first: bool = False) -> "WindowStats":
        """These stats with further doubts, listed after the present ones unless `first`."""
        if not doubts:
            return self
        combined = (*doubts, *self.doubts) if first else (*self.doubts, *doubts)
        return self.with_same_cells(doubts=combined)

    def with_counts_added(self, change: cells.Counts) -> "WindowStats":
        """These stats with signed counts added, for a reading. Its slices are codes, not rows."""
        source = replace(self.source, parts=(self.source.counts, change), pairs=None)
        return replace(self, source=source)

    @property
    def counted(self) -> "WindowStats":
        """The real cases, with no weight or adjustment."""
        return self._unadjusted if self.adjusted_by or self.doubts else self

    @cached_property
    def _unadjusted(self) -> "WindowStats":
        return self.with_same_cells(
            summed="count", adjustments=(), doubts=(), unanswered_are_errors=False, strata=None
        )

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
        result = np.zeros(
            max(FIRST_CLASS, self.classes.label_set, *self.classes.codes) + 1, np.intp
        )
        result[list(self.classes.codes)] = np.arange(len(self.classes.codes))
        return result

    @cached_property
    def predictions(self) -> Cells:
        """Every prediction, with or without an outcome."""
        return self.cells()

    @cached_property
    def paired(self) -> Cells:
        """The predictions that have an outcome."""
        wanted = self.predictions.actual >= FIRST_CLASS
        return self.predictions if wanted.all() else self.predictions.take(wanted)

    @cached_property
    def index(self) -> CellIndex:
        """The slice and the two classes' columns for each cell of `paired`."""
        own = self.paired
        return CellIndex(own.slice, self.column_of[own.actual], self.column_of[own.column])

    def by_predicted_class(
        self, values: NDArray[Any], wanted: NDArray[np.bool_] | slice = slice(None)
    ) -> Floats:
        """Sum a value over the `wanted` cells of `predictions`, by slice and predicted class."""
        predictions, (rows, width) = self.predictions, self.shape
        flat = predictions.slice[wanted] * width + self.column_of[predictions.column[wanted]]
        sums = np.bincount(flat, values[wanted], rows * width)
        return sums.astype(np.float64).reshape(rows, width)

    @cached_property
    def prediction_counts(self) -> Floats:
        """Predictions by class, with or without an outcome."""
        return self.by_predicted_class(self.predictions.count)

    @cached_property
    def awaiting(self) -> Floats:
        """Predictions that may still get an outcome, by class."""
        return self.by_predicted_class(self.predictions.count, self.predictions.actual == AWAITING)

    @cached_property
    def open_predictions(self) -> Floats:
        """Predictions that await an outcome or have only an assumed one, by predicted class."""
        predictions = self.predictions
        is_assumed = predictions.assumed & (predictions.actual >= FIRST_CLASS)
        return self.awaiting + self.by_predicted_class(predictions.count, is_assumed)

    @property
    def with_unpaired(self) -> "WindowStats":
        """The stats that also hold predictions with no outcome: these, or else the lifetime's."""
        return self.lifetime or self

    @cached_property
    def pairs(self) -> Floats:
        """Pairs in each slice."""
        return np.asarray(self.counted.support.sum(axis=1))

    @cached_property
    def scale(self) -> Scale | None:
        """The adjustments together, if there are any."""
        if not self.adjustments:
            return None
        earlier = self.with_same_cells(
            summed="weight" if self.summed != "count" else "count",
            adjustments=self.adjustments[:-1],
            unanswered_are_errors=False,
        )
        last = self.adjustments[-1].scale(earlier)
        return earlier.scale.times(last) if earlier.scale else last

    def at_cells(self, values: Floats) -> Floats:
        """From an array like those of a `Scale`, the value for each cell of `paired`. NaN is 0."""
        return np.nan_to_num(np.broadcast_to(values, (*self.shape, self.shape[1]))[self.index])

    def sums(self, found: Cells, power: Literal[1, 2] = 1) -> NDArray[Any]:
        """Each cell's total of what is `summed`, or of its square, before the adjustments."""
        if self.summed == "count":
            return found.count
        total = found.sum(self.summed)
        if power == 1:
            return total
        # The squares of extreme values do not fit the fixed-point sums. They are at least this.
        least = total**2 / np.where(found.count > 0, found.count, np.inf)
        return np.asarray(np.maximum(found.sum(f"{self.summed}_squared"), least))

    @cached_property
    def _stratum_factors(self) -> Floats | None:
        return self.strata(self.paired) if self.strata else None

    def pair_sums(self, power: Literal[1, 2] = 1) -> NDArray[Any]:
        """The `sums` of the `paired` cells, times the factors of their `strata`."""
        own, factors = self.sums(self.paired, power), self._stratum_factors
        return own if factors is None else own * factors[power - 1]

    def weights(self, power: Literal[1, 2] = 1) -> NDArray[Any]:
        """Each `paired` cell's total of what is `summed`, or of its square, once adjusted."""
        own = self.pair_sums(power)
        return own * self.at_cells(self.scale.factor) ** power if self.scale else own

    @cached_property
    def margins(self) -> Margins:
        """TP, FP, FN and TN. Each is NaN if one of its cells has an unknown factor."""
        found = self.plus_unanswered(margins.of_cells(self.index, self.weights(), self.shape))
        if not self.scale or not (unknown := np.isnan(self.scale.factor)).any():
            return found
        gaps = margins.of_matrices(unknown, self.shape)
        return Margins(*(np.where(n, np.nan, own) for n, own in zip(gaps, found, strict=True)))

    def plus_unanswered(self, answered: Margins, power: Literal[1, 2] = 1) -> Margins:
        """Margins of `weights`, with the blank predictions if those are errors."""
        if not self.unanswered_are_errors:
            return answered
        blank, (rows, width) = self.cells(UNANSWERED), self.shape
        has_outcome = blank.actual >= FIRST_CLASS
        weights = self.sums(blank, power) * has_outcome
        if self.adjustments:  # the pairs stand for all predictions, so the blanks must too
            made, paired = (np.bincount(blank.slice, blank.count * n) for n in (1, has_outcome))
            weights = weights * (made / paired.clip(1))[blank.slice] ** power
        flat = blank.slice * width + self.column_of[blank.actual]
        missed = np.bincount(flat, weights, rows * width).reshape(self.shape)
        others = missed.sum(axis=1, keepdims=True) - missed
        return answered._replace(fn=answered.fn + missed, tn=answered.tn + others)

    @property
    def tp(self) -> Floats:
        """True positives, one class against the rest."""
        return self.margins.tp

    @property
    def fp(self) -> Floats:
        """False positives."""
        return self.margins.fp

    @property
    def fn(self) -> Floats:
        """False negatives."""
        return self.margins.fn

    @property
    def tn(self) -> Floats:
        """True negatives."""
        return self.margins.tn

    @cached_property
    def support(self) -> Floats:
        """Pairs by actual class."""
        return self.tp + self.fn

    @cached_property
    def predicted(self) -> Floats:
        """Pairs by predicted class."""
        return self.tp + self.fp

    def by_cell(self, values: NDArray[Any]) -> Floats:
        """A value for each of `paired`, summed by slice, actual class and predicted class."""
        shape = (*self.shape, self.shape[1])
        sums = np.bincount(np.ravel_multi_index(self.index, shape), values, np.prod(shape))
        return sums.astype(np.float64).reshape(shape)

    def _matrix(self, values: NDArray[Any], row: int) -> Floats:
        index, width = self.index, self.shape[1]
        wanted = index.row == row
        flat = index.actual[wanted] * width + index.predicted[wanted]
        return np.bincount(flat, values[wanted], width**2).astype(np.float64).reshape(width, width)

    def matrix(self, row: int = 0) -> NDArray[np.int64]:
        """One slice's confusion matrix: rows are actual and columns predicted."""
        return self._matrix(self.paired.count, row).astype(np.int64)

    def adjusted_matrix(self) -> Floats:
        """The first slice's matrix, weighted and adjusted. It is NaN where a factor is unknown."""
        own = self._matrix(self.pair_sums(), 0)
        if not self.scale:
            return own
        return np.asarray(own * np.broadcast_to(self.scale.factor, (self.shape[0], *own.shape))[0])


def stacked(parts: Sequence[WindowStats]) -> WindowStats:
    """Unadjusted windows with the same classes as the rows of one, for formulas without scores."""

    def rows(of: Sequence[WindowStats], lifetime: WindowStats | None = None) -> WindowStats:
        counts = cells.side_by_side([part.source.counts for part in of])
        like = of[0]
        return type(like)(Contents((counts,)), like.classes, range(len(of)), like.beta, lifetime)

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
