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
    """None until a weight is given."""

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
        """Count one pair, which stands for `sample_weight` predictions."""
        cell = self._cell(y_true, y_pred)
        excess = None if sample_weight is None else {cell: _excess_of(cell, sample_weight)}
        self._add({cell: 1}, excess)

    def revert(self, y_true: Any, y_pred: Any, sample_weight: float | None = None) -> None:
        """Take back one pair that was counted, with the weight that it had."""
        cell = self._spelt(self._cell(y_true, y_pred), {*self._known, self._positive})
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
        """Count pairs from lists, arrays or Series. `sample_weight` is as in scikit-learn."""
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
        by_row = None if column is None else weights.read(column, actual.present, errors)
        for error in errors.receipt().errors:
            raise InputError(f"row {error['row']}: {error['reason']}")
        width = len(predicted.names)
        flat = actual.codes.astype(np.int64) * width + predicted.codes.astype(np.int64)
        keys, firsts, sizes = np.unique(flat, return_index=True, return_counts=True)
        if by_row is not None:
            by_key = np.add.reduceat(by_row[flat.argsort()], sizes.cumsum() - sizes)
        found: Counter[Cell] = Counter()
        excess: dict[Cell, Any] = {}
        for index in firsts.argsort().tolist():
            key = int(keys[index])
            cell = actual.names[key // width], predicted.names[key % width] or ""
            found[cell] += int(sizes[index])
            if by_row is not None:
                excess[cell] = excess.get(cell, 0) + by_key[index]
        self._add(found, None if by_row is None else excess)

    def __add__(self, other: "ConfusionMatrix") -> "ConfusionMatrix":
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        declared = self._read.declared or other._read.declared or None
        positive = self._positive or other._positive
        result = ConfusionMatrix(declared, positive=positive, beta=self._beta)
        for part in (self, other):
            for cell, rows in part._cells.items():
                own = result._cell(*cell)
                excess = (part._excess or {}).get(cell, weights.NONE)
                result._add({own: rows}, None if part._excess is None else {own: excess})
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
        """Every figure."""
        scope = Scope(stats_of(self), fixed_classes=bool(self._read.declared))
        return Report(figures(checked(scope)))

    def _cell(self, y_true: Any, y_pred: Any) -> Cell:
        predicted = self._read(y_pred, "y_pred")
        if predicted is None:
            raise _no_prediction()
        return self._read(y_true, "y_true"), predicted

    def _spelt(self, cell: Cell, known: set[str | None]) -> Cell:
        """A cell with true, false, 1 and 0 as they are in `known`, to which its names are added."""
        actual, predicted = cell
        if not self._read.declared:
            known.add(actual := actual and spelling(actual, known))
            known.add(predicted := spelling(predicted, known))
        return actual, predicted

    def _add(self, found: Mapping[Cell, int], excess: Mapping[Cell, Any] | None = None) -> None:
        if {name for cell in found for name in cell} - self._known:
            given, found, known = found, Counter(), {*self._known, self._positive}
            for cell, rows in given.items():
                found[self._spelt(cell, known)] += rows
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
                cell = self._spelt(written, known)
                total = weights.added(self._excess.pop(cell, weights.NONE), more)
                if total != weights.NONE:
                    self._excess[cell] = total


def stats_of(matrix: ConfusionMatrix) -> WindowStats:
    """A matrix as the catalog's formulas take it."""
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
