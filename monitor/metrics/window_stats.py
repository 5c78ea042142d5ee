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
    """Multipliers for the cells of the confusion matrix.

    Both arrays have axes for slice, actual class and predicted class. Any axis may have length 1,
    and is then broadcast.
    """

    factor: Floats
    """How many predictions each pair stands for. NaN makes every figure that needs the cell NaN."""
    variance: Floats | None = None
    """Where the factor is an estimate, its relative variance: the variance over its square."""

    def times(self, other: "Scale") -> "Scale":
        """Both scales at once, with their errors taken as independent."""
        known = [scale.variance for scale in (self, other) if scale.variance is not None]
        return Scale(self.factor * other.factor, sum(known[1:], known[0]) if known else None)


class Adjustment(Protocol):
    """One correction. A `WindowStats` multiplies the scales of those that it is given."""

    name: ClassVar[str]
    """The name under which `WindowStats.adjusted_by` lists it."""

    def scale(self, stats: "WindowStats") -> Scale:
        """The scale for `stats`, which has only the earlier adjustments."""


@dataclass(frozen=True, eq=False)
class Doubt:
    """Evidence that the plain figures are off, by an amount that the data cannot tell."""

    code: str
    message: str
    """The cause, and the line of config or the flag that settles it."""
    readings: Callable[["WindowStats"], Sequence["WindowStats"]] | None = None
    """Given stats of the model, returns them as they would be under each possible explanation.

    If the plain counts may be right, the given stats are among the results. None means that nothing
    is known, so every figure that the doubt concerns is withheld.
    """
    concerns: Callable[[str, bool], bool] = lambda key, scored: True
    """Whether a metric is in doubt, given its key and whether it comes from scores."""
    is_general: bool = True
    """Whether `readings` works on any stats of the model, and not only those it was raised on."""


@dataclass(frozen=True, eq=False)
class WindowStats:
    """The counts of some slices of one window, as arrays for the metrics' formulas.

    Arrays have a row for each slice and a column for each class. `pairs`, `prediction_counts`,
    `awaiting` and `matrix` are exact counts. The other arrays are weighted and adjusted, and
    `counted` gives the same arrays without weights or adjustments.
    """

    source: Contents
    classes: Classes
    slices: Sequence[int] = (OVERALL,)
    beta: float = 1.0
    lifetime: "WindowStats | None" = None
    """All the version's predictions. It is set only for a window that holds nothing but pairs.

    Such a window, like that of the last N pairs, cannot tell how many outcomes are missing.
    """
    find_settled: Callable[[], "WindowStats"] | None = None
    """Gives `settled`, which few readers need and which can be costly to correct."""
    summed: Literal["count", "weight", "amount"] = "count"
    """What each pair adds to its cell, before the adjustments."""
    adjustments: tuple[Adjustment, ...] = ()
    has_amount: bool = False
    unanswered_are_errors: bool = False
    """Whether a blank prediction is a miss of its actual class. It is no false positive."""
    doubts: tuple[Doubt, ...] = ()
    """Evidence that the counts are biased. A figure on which the readings disagree is withheld."""
    folded_adjustments: tuple[str, ...] = ()
    """The names of any adjustments that have been folded into the weights."""
    strata: Callable[[Cells], Floats] | None = None
    """Given `paired`, the mean and mean square of how many predictions each pair stands for.

    It is set only where the chance of review differs within a predicted class.
    """

    @property
    def shape(self) -> tuple[int, int]:
        """The number of slices and of classes."""
        return len(self.slices), len(self.classes.names)

    @property
    def settled(self) -> "WindowStats | None":
        """The pairs that estimated metrics learn from: the first window with an offset, or all."""
        return self.find_settled() if self.find_settled else None

    def learning_from(self, settled: "WindowStats") -> "WindowStats":
        """These stats, with other `settled` pairs."""
        return self.with_same_cells(find_settled=lambda: settled)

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
        if self.folded_adjustments and self.summed != "count":
            return [*self.folded_adjustments, *names]
        names += ["unanswered"] * self.unanswered_are_errors
        is_implied = self.summed == "count" or (self.summed == "weight" and "review" in names)
        return names if is_implied else [self.summed, *names]

    def with_same_cells(self, **changes: Any) -> "WindowStats":
        """A copy with some fields changed, which reuses the cells that are already unpacked.

        The changes must leave the counts, the classes and the slices as they are.
        """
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
        """These stats with signed counts added. The slices of `change` are codes, not rows."""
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
        plane_cells = self.source.counts.plane(plane, first, last)
        row_of = np.full(last + 1, -1)
        row_of[list(self.slices)] = np.arange(len(self.slices))
        plane_cells = replace(plane_cells, slice=row_of[plane_cells.slice])
        wanted = plane_cells.slice >= 0
        return plane_cells if wanted.all() else plane_cells.take(wanted)

    @cached_property
    def column_of(self) -> NDArray[np.intp]:
        """A lookup table from a class's code to its column in the arrays."""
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
        pairs = self.paired
        return CellIndex(pairs.slice, self.column_of[pairs.actual], self.column_of[pairs.column])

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
        """Pick each `paired` cell's value from an array shaped as a `Scale`'s. NaN becomes 0."""
        return np.nan_to_num(np.broadcast_to(values, (*self.shape, self.shape[1]))[self.index])

    def sums(self, unpacked: Cells, power: Literal[1, 2] = 1) -> NDArray[Any]:
        """Each cell's total of what is `summed`, or of its square, before the adjustments."""
        if self.summed == "count":
            return unpacked.count
        total = unpacked.sum(self.summed)
        if power == 1:
            return total
        # The squares of extreme values do not fit the fixed-point sums. They are at least this.
        least = total**2 / np.where(unpacked.count > 0, unpacked.count, np.inf)
        return np.asarray(np.maximum(unpacked.sum(f"{self.summed}_squared"), least))

    @cached_property
    def _stratum_factors(self) -> Floats | None:
        return self.strata(self.paired) if self.strata else None

    def pair_sums(self, power: Literal[1, 2] = 1) -> NDArray[Any]:
        """The `sums` of the `paired` cells, times the factors of their `strata`."""
        sums, factors = self.sums(self.paired, power), self._stratum_factors
        return sums if factors is None else sums * factors[power - 1]

    def weights(self, power: Literal[1, 2] = 1) -> NDArray[Any]:
        """Each `paired` cell's total of what is `summed`, or of its square, once adjusted."""
        sums = self.pair_sums(power)
        return sums * self.at_cells(self.scale.factor) ** power if self.scale else sums

    @cached_property
    def margins(self) -> Margins:
        """TP, FP, FN and TN. Each is NaN if one of its cells has an unknown factor."""
        known = self.plus_unanswered(margins.of_cells(self.index, self.weights(), self.shape))
        if not self.scale or not (unknown := np.isnan(self.scale.factor)).any():
            return known
        gaps = margins.of_matrices(unknown, self.shape)
        return Margins(
            *(
                np.where(is_unknown, np.nan, margin)
                for is_unknown, margin in zip(gaps, known, strict=True)
            )
        )

    def plus_unanswered(self, answered: Margins, power: Literal[1, 2] = 1) -> Margins:
        """Add the blank predictions to some margins of `weights`, if blanks count as errors."""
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
        matrix = self._matrix(self.pair_sums(), 0)
        if not self.scale:
            return matrix
        return np.asarray(
            matrix * np.broadcast_to(self.scale.factor, (self.shape[0], *matrix.shape))[0]
        )


def stacked(parts: Sequence[WindowStats]) -> WindowStats:
    """Join several windows into one `WindowStats`, with a row for each window.

    The windows must be unadjusted and have the same classes. The result is only for formulas that
    need no scores.
    """

    def rows(windows: Sequence[WindowStats], lifetime: WindowStats | None = None) -> WindowStats:
        counts = cells.side_by_side([part.source.counts for part in windows])
        template = windows[0]
        return type(template)(
            Contents((counts,)), template.classes, range(len(windows)), template.beta, lifetime
        )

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
