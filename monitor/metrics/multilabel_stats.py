"""A multilabel model's counts as the arrays that the formulas read."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Cells
from monitor.metrics.margins import Floats, Margins
from monitor.metrics.window_stats import Classes, WindowStats


class MultilabelStats(WindowStats):
    """Stats in which each class is a separate yes-or-no question that every pair answers."""

    @cached_property
    def whole(self) -> WindowStats:
        classes = Classes(("another set", "the same set"), (0, self.classes.label_set))
        lifetime = self.lifetime and self.lifetime.whole
        return WindowStats(self.source, classes, self.slices, lifetime=lifetime, summed=self.summed)

    @cached_property
    def predictions(self) -> Cells:
        return self.cells(cells.LABELS)

    def by_predicted_class(
        self, values: NDArray[Any], wanted: NDArray[np.bool_] | slice = slice(None)
    ) -> Floats:
        # The cell of a missed class has `LABEL_SET` as its column, and is no prediction of a class.
        is_predicted = self.predictions.column != self.classes.label_set
        mask = is_predicted if isinstance(wanted, slice) else is_predicted & wanted
        return super().by_predicted_class(values, mask)

    @cached_property
    def pairs(self) -> Floats:
        return self.whole.pairs

    @cached_property
    def margins(self) -> Margins:
        return self._margins(1)

    def _total(self, power: Literal[1, 2]) -> Floats:
        """The sum over all pairs, repeated for each class."""
        by_slice = np.bincount(self.whole.paired.slice, self.whole.weights(power), self.shape[0])
        return np.broadcast_to(by_slice[:, None].astype(np.float64), self.shape)

    def _margins(self, power: Literal[1, 2]) -> Margins:
        index, total, (rows, width) = self.index, self._total(power), self.shape
        missed = self.paired.column == self.classes.label_set
        # The kind of each cell is 0 for a TP, 1 for an FP and 2 for an FN.
        kind = 2 * missed + (self.paired.actual == self.classes.label_set)
        flat = (kind * rows + index.row) * width + np.where(missed, index.actual, index.predicted)
        sums = np.bincount(flat, self.weights(power), 3 * rows * width).astype(np.float64)
        tp, fp, fn = sums.reshape(3, rows, width)
        # With weights the subtraction leaves rounding error, which is no true negative.
        return Margins(tp, fp, fn, (tn := total - tp - fp - fn) * (tn > 1e-13 * total))

    @property
    def moments(self) -> list[Margins]:
        """The parts of `intervals.moments`: each margin's Σw and Σw², and then those of its pool.

        The pool of TP and FP is the pairs that predict the class, and that of FN and TN is the
        rest.
        """
        sums, pools = [self.margins, self._margins(2)], []
        for tp, fp, fn, tn in sums:
            trace = 1e-9 * (tp + fp + fn + tn)  # for a side that has had no pair
            predicted, not_predicted = tp + fp + trace, fn + tn + trace
            pools.append(Margins(predicted, predicted, not_predicted, not_predicted))
        return [*sums, *pools]

    def matrix(self, row: int = 0) -> NDArray[np.int64]:
        """A diagonal matrix of the hits, as no class is mistaken for another. Reports omit it."""
        return np.diag(self.counted.tp[row]).astype(np.int64)
