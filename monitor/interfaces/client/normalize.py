"""`send`'s `--alias`, `--ignore` and `--score-is`, applied before the monitor sees the rows."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from monitor.events.coded import Coded
from monitor.events.columns import Floats
from monitor.events.fields import scores
from monitor.events.fields.booleans import OPPOSITES
from monitor.events.fields.classes import IGNORED
from monitor.events.reader import BatchReader
from monitor.events.row_errors import RowErrors
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Column, Table
from monitor.events.values import RowError

_WHICH_CLASSES = RowError(
    "bad_score",
    "a confidence needs a prediction and the two classes: give --classes A,B, or in place of "
    "--score-is set `score_is` in the monitor's config",
)


def rewritten(
    table: Table, reader: BatchReader, listed: Mapping[str, Column], errors: RowErrors
) -> tuple[dict[str, Column], NDArray[np.bool_]]:
    """The columns of classes and scores in evalmon's terms, and the rows that are to be ignored.

    `listed` has the class scores that came as lists. None stands for a column to drop.
    """
    predicted, actual = (
        reader.classes_in(reader.column(table, f), len(table), f, errors)
        for f in ("prediction", "actual")
    )
    spellings, values = reader.class_scores.columns(table), reader.class_scores.values
    by_class = {name: table.exactly(own) for name, own in spellings.items()} | dict(listed)
    own: dict[str, Column] = {name: None for names in spellings.values() for name in names}
    score = reader.column(table, "score")
    if reader.score_is == "logit":
        by_class = reader.class_scores.probabilities(
            {n: values(c, SCORE_PREFIX + n, errors) for n, c in by_class.items()}
        )
        own |= {} if score is None else {"score": scores.sigmoid(values(score, "score", errors))}
    elif reader.score_is == "confidence" and score is not None:
        own["score"], confidence = None, values(score, "score", errors)
        by_class = _of_both(confidence, predicted, reader.classes.declared, errors) | by_class
    own |= {SCORE_PREFIX + name: column for name, column in by_class.items()}
    nothing_left = actual.equals(IGNORED) & ~predicted.present
    for column in (score, *by_class.values()) if nothing_left.any() else ():
        if column is not None:
            nothing_left &= np.isnan(values(column, "score", errors))
    ignored = predicted.equals(IGNORED) | nothing_left
    for field, column in (("prediction", predicted), ("actual", actual)):
        if column.present.any():
            own[field] = [name or None for name in column.tolist()]
    return own, ignored & errors.good


def _of_both(
    confidence: Floats, predicted: Coded, declared: tuple[str, ...], errors: RowErrors
) -> dict[str, Floats]:
    """Both classes' scores, since only the monitor knows which is the positive one."""
    others = dict(zip(declared, declared[::-1], strict=True)) if len(declared) == 2 else OPPOSITES
    found: dict[str, Floats] = {}
    left = ~np.isnan(confidence) & ~predicted.equals(IGNORED)
    for name in () if len(declared) > 2 else others:
        rows = predicted.equals(name) | predicted.equals(others[name])
        if rows.any():
            found[name] = np.where(rows, scores.of_positive(confidence, predicted, name), np.nan)
            left &= ~rows
    errors.reject(left, _WHICH_CLASSES)
    return found
