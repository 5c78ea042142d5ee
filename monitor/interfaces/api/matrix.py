"""A confusion matrix that needs no config."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from monitor.core.errors import InputError, quoted
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.events.coded import categories
from monitor.events.fields.booleans import spelling
from monitor.events.fields.classes import ClassReader, default_positive, in_order
from monitor.events.row_errors import RowErrors
from monitor.events.table import Columns
from monitor.events.values import RowError, category
from monitor.events.vocabulary import AWAITING, Vocabulary
from monitor.interfaces.api import weights
from monitor.interfaces.api.fork import fork_safe
from monitor.metrics.window_stats import Classes, WindowStats
from monitor.queries.figures import Report, figures
from monitor.queries.warnings import checked
from monitor.queries.warnings.scope import Scope

_TEXT_BYTES = 256
_MAX_CLASSES = 1000
Cell = tuple[str | None, str]
"""An actual class, or None if the outcome is awaited, and a predicted class."""


class ConfusionMatrix:
    """Counts of actual against predicted classes.

    A call that raises `InputError` changes nothing. A missing actual (None or NaN) counts as a
    prediction that awaits its outcome.

    >>> cm = ConfusionMatrix()
    >>> cm.update_many([1, 1, 0, 0], [1, 0, 0, 0])
    >>> cm.report().to_dict()["per_class"]["1"]["recall"]
    0.5
    >>> cm.update(1, 0, sample_weight=2)
    >>> cm.report().to_dict()["per_class"]["1"]["recall"]
    0.25
    """

    _excess: dict[Cell, weights.Excess] | None = None
    """Each cell's sums of weights: see `weights`. None until a weight is given."""

    def __init__(
        self, classes: Iterable[Any] | None = None, *, positive: Any = None, beta: float = 1.0
    ) -> None:
        declared = [] if classes is None else [_declared(name) for name in classes]
        if len(set(declared)) < len(declared):
            raise InputError("a class is listed twice")
        self._read = ClassReader(declared, _TEXT_BYTES)
        self._positive, self._beta = self._read(positive, "positive"), beta
        self._cells: Counter[Cell] = Counter()
        self._known: set[str | None] = {None}

    def update(self, y_true: Any, y_pred: Any, sample_weight: float | None = None) -> None:
        """Count one pair, which stands for `sample_weight` predictions.

        >>> cm = ConfusionMatrix()
        >>> cm.update("spam", "ham")
        >>> cm
        ConfusionMatrix({('spam', 'ham'): 1})
        """
        cell = self._cell(y_true, y_pred)
        excess = None if sample_weight is None else {cell: _excess_of(cell, sample_weight)}
        self._add({cell: 1}, excess)

    def revert(self, y_true: Any, y_pred: Any, sample_weight: float | None = None) -> None:
        """Take back one pair that was counted, with the weight that it had.

        >>> cm = ConfusionMatrix()
        >>> cm.update_many(["spam", "spam"], ["spam", "ham"])
        >>> cm.revert("spam", "ham")
        >>> cm
        ConfusionMatrix({('spam', 'spam'): 1})
        """
        cell = self._canonical(self._cell(y_true, y_pred), {*self._known, self._positive})
        if not self._cells[cell]:
            raise InputError(f"no pair ({quoted(y_true)}, {quoted(y_pred)}) has been counted")
        if sample_weight is not None or self._excess:
            taken = weights.NONE if sample_weight is None else _excess_of(cell, sample_weight)
            left = weights.added((self._excess or {}).get(cell, weights.NONE), np.negative(taken))
            if not weights.is_possible(self._cells[cell] - 1, left):
                raise InputError(f"no pair ({quoted(y_true)}, {quoted(y_pred)}) had that weight")
            self._add({}, {cell: np.negative(taken)})
        self._cells[cell] -= 1
        if not self._cells[cell]:
            del self._cells[cell]
            self._known = {None, *(name for cell in self._cells for name in cell)}

    def update_many(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Count pairs from lists, arrays or Series. `sample_weight` is as in scikit-learn.

        >>> cm = ConfusionMatrix()
        >>> cm.update_many([0, 1, 1], [0, 0, 1])
        >>> cm.report().to_dict()["matrix"]
        [[1, 0], [1, 1]]
        """
        given = {"y_true": y_true, "y_pred": y_pred}
        given |= {} if sample_weight is None else {"sample_weight": sample_weight}
        table = Columns({name: fork_safe(values) for name, values in given.items()})
        errors = RowErrors(len(table))
        actual, predicted = (
            categories(table.column(f), len(table), partial(self._read, field=f), errors)
            for f in ("y_true", "y_pred")
        )
        errors.reject(~predicted.present, _no_prediction())
        column = table.column("sample_weight")
        row_excess = None if column is None else weights.read(column, actual.present, errors)
        for error in errors.receipt().errors:
            raise InputError(f"row {error['row']}: {error['reason']}")
        # Group the rows by cell, keeping the order in which the cells first appear.
        width = len(predicted.names)
        row_keys = actual.codes.astype(np.int64) * width + predicted.codes.astype(np.int64)
        keys, first_rows, sizes = np.unique(row_keys, return_index=True, return_counts=True)
        if row_excess is not None:
            key_excess = np.add.reduceat(row_excess[row_keys.argsort()], sizes.cumsum() - sizes)
        counts: Counter[Cell] = Counter()
        excess: dict[Cell, Any] = {}
        for index in first_rows.argsort().tolist():
            key = int(keys[index])
            cell = actual.names[key // width], predicted.names[key % width] or ""
            counts[cell] += int(sizes[index])
            if row_excess is not None:
                excess[cell] = excess.get(cell, 0) + key_excess[index]
        self._add(counts, None if row_excess is None else excess)

    def __add__(self, other: "ConfusionMatrix") -> "ConfusionMatrix":
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        declared = self._read.declared or other._read.declared or None
        positive = self._positive or other._positive
        result = ConfusionMatrix(declared, positive=positive, beta=self._beta)
        for part in (self, other):
            for cell, rows in part._cells.items():
                result_cell = result._cell(*cell)
                excess = (part._excess or {}).get(cell, weights.NONE)
                result._add(
                    {result_cell: rows}, None if part._excess is None else {result_cell: excess}
                )
        return result

    def __radd__(self, other: int) -> "ConfusionMatrix":
        """Lets `sum` start from 0."""
        return self + ConfusionMatrix() if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ConfusionMatrix):
            return False
        return self._cells == other._cells and (self._excess or {}) == (other._excess or {})

    def __repr__(self) -> str:
        return f"ConfusionMatrix({dict(self._cells)!r})"

    def report(self) -> Report:
        """The matrix and every metric that follows from it.

        >>> cm = ConfusionMatrix()
        >>> cm.update_many([0, 1, 1], [1, 0, 1])
        >>> cm.report().to_dict()["per_class"]["1"]["precision"]
        0.5
        """
        scope = Scope(stats_of(self), fixed_classes=bool(self._read.declared))
        return Report(figures(checked(scope)))

    def _cell(self, y_true: Any, y_pred: Any) -> Cell:
        predicted = self._read(y_pred, "y_pred")
        if predicted is None:
            raise _no_prediction()
        return self._read(y_true, "y_true"), predicted

    def _canonical(self, cell: Cell, known: set[str | None]) -> Cell:
        """Spell a cell's booleans as `known` does (true or 1), and add its names to `known`."""
        actual, predicted = cell
        if not self._read.declared:
            known.add(actual := actual and spelling(actual, known))
            known.add(predicted := spelling(predicted, known))
        return actual, predicted

    def _add(self, found: Mapping[Cell, int], excess: Mapping[Cell, Any] | None = None) -> None:
        """Add counts and weights to cells, or raise before any change if classes are too many."""
        if {name for cell in found for name in cell} - self._known:
            given, found, known = found, Counter(), {*self._known, self._positive}
            for cell, rows in given.items():
                found[self._canonical(cell, known)] += rows
                if len(known) > _MAX_CLASSES + 2:  # with None and the positive class
                    break
            new = {name for cell in found for name in cell} - self._known
            if len(self._known) - 1 + len(new) > max(_MAX_CLASSES, len(self._read.declared)):
                raise InputError(f"more than {_MAX_CLASSES} classes: declare them to have more")
            self._known |= new
        for cell, rows in found.items():
            self._cells[cell] += rows
        if excess is not None:
            self._excess, known = self._excess or {}, {*self._known, self._positive}
            for written, more in excess.items():
                cell = self._canonical(written, known)
                total = weights.added(self._excess.pop(cell, weights.NONE), more)
                if total != weights.NONE:
                    self._excess[cell] = total


def stats_of(matrix: ConfusionMatrix) -> WindowStats:
    """The matrix as the `WindowStats` that the metrics' formulas take."""
    seen = filter(None, {*matrix._known, matrix._positive})
    names = matrix._read.declared or tuple(in_order(seen))
    vocabulary = Vocabulary()
    codes: dict[str | None, int] = {
        name: vocabulary.class_code(name, declared=True) for name in names
    }
    classes = Classes(names, tuple(codes.values()), matrix._positive or default_positive(names))
    codes[None] = AWAITING
    rows = [
        (codes[actual], codes[predicted], n) for (actual, predicted), n in matrix._cells.items()
    ]
    actual, predicted, counts = np.array(rows, np.int64).reshape(-1, 3).T
    sums = None
    if (excess := matrix._excess) is not None:
        sums = weights.sums(counts, [excess.get(cell, weights.NONE) for cell in matrix._cells])
    contents = Contents((cells.gather(cells.cell(actual, predicted), counts, sums),))
    return WindowStats(contents, classes, beta=matrix._beta, summed="weight" if sums else "count")


def _excess_of(cell: Cell, weight: Any) -> weights.Excess:
    errors = RowErrors(1)
    found = weights.read([weight], np.array([cell[0] is not None]), errors)
    for error in errors.receipt().errors:
        raise InputError(str(error["reason"]))
    return tuple(found[0].tolist())


def _declared(value: Any) -> str:
    name = category(value, "a class", _TEXT_BYTES)
    if name is None:
        raise InputError("a class needs a name")
    return name


def _no_prediction() -> RowError:
    return RowError("no_prediction", "y_pred is missing")
