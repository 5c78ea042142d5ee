"""A confusion matrix reduced to TP, FP, FN and TN, with each class taken against the rest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def ratio(part: Any, whole: Any) -> Floats:
    """`part / whole`, and NaN where `whole` is zero."""
    return part / np.where(whole, whole, np.nan)  # type: ignore[no-any-return]


def log_likelihood(seen: Any, rate: Any) -> Floats:
    """`seen * log(rate)`, the term of a Poisson or multinomial log likelihood. 0 log 0 is 0."""
    return np.asarray(seen * np.log(np.where(seen > 0, rate, 1)))


class Margins(NamedTuple):
    """Four arrays, each with a row for each slice and a column for each class."""

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats


class CellIndex(NamedTuple):
    """Where some cells lie in an array by slice, actual class and predicted class."""

    row: Indices
    actual: Indices
    predicted: Indices


def of_cells(index: CellIndex, values: NDArray[Any], shape: tuple[int, int]) -> Margins:
    """Sum a value for each cell into margins. `shape` is the number of slices and of classes."""

    def sum_by(classes: Indices, weights: NDArray[Any]) -> Floats:
        sums = np.bincount(index.row * shape[1] + classes, weights, shape[0] * shape[1])
        return sums.astype(np.float64, copy=False).reshape(shape)

    hits = values * (index.actual == index.predicted)
    errors = values - hits
    tp, fp, fn = (
        sum_by(index.actual, hits),
        sum_by(index.predicted, errors),
        sum_by(index.actual, errors),
    )
    tn = (tp + fn).sum(axis=1, keepdims=True) - tp - fn - fp
    if values.dtype.kind == "f":
        # The subtraction leaves rounding error, which must not pass for a true negative.
        tn = tn.clip(0) * (of_cells(index, (values != 0).astype(np.int64), shape).tn > 0)
    return Margins(tp, fp, fn, tn)


def of_matrices(values: NDArray[Any], shape: tuple[int, int]) -> Margins:
    """The margins of an array that broadcasts to slices by actual by predicted classes."""
    rows, classes = shape
    values = np.broadcast_to(values, (rows, values.shape[1], classes))
    tp = np.broadcast_to(values, (rows, classes, classes)).diagonal(0, 1, 2).astype(np.float64)
    by_predicted = values.sum(axis=1) * (classes if values.shape[1] == 1 else 1)
    fp, fn = by_predicted - tp, values.sum(axis=2) - tp
    return Margins(tp, fp, fn, by_predicted.sum(axis=1, keepdims=True) - tp - fp - fn)
