"""Applies the `--alias`, `--ignore` and `--score-is` options of `evalmon send` to rows."""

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

    `listed` has the class scores that came as lists. A returned column of None is to be dropped.
    """
    predicted, actual = (
        reader.classes_in(reader.column(table, f), len(table), f, errors)
        for f in ("prediction", "actual")
    )
    spellings, values = reader.class_scores.columns(table), reader.class_scores.values
    written = {name: table.exactly(names) for name, names in spellings.items()} | dict(listed)
    by_class = written
    changed: dict[str, Column] = {name: None for names in spellings.values() for name in names}
    score = reader.column(table, "score")
    if reader.class_scores.scale:
        by_class = reader.class_scores.probabilities(
            {n: values(c, SCORE_PREFIX + n, errors) for n, c in by_class.items()}
        )
        changed |= {} if score is None else {"score": reader.class_scores.score(score, errors)}
    if scores.is_confidence(reader.score_is) and score is not None:
        changed["score"], confidence = None, values(score, "score", errors)
        by_class = (
            _both_class_scores(confidence, predicted, reader.classes.declared, errors) | by_class
        )
    changed |= {SCORE_PREFIX + name: column for name, column in by_class.items()}
    # A row whose outcome is ignored still counts if it has a prediction or a score.
    nothing_left = actual.equals(IGNORED) & ~predicted.present
    for column in (score, *written.values()) if nothing_left.any() else ():
        if column is not None:
            nothing_left &= np.isnan(values(column, "score", errors))
    ignored = predicted.equals(IGNORED) | nothing_left
    for field, column in (("prediction", predicted), ("actual", actual)):
        if column.present.any():
            changed[field] = [name or None for name in column.tolist()]
    return changed, ignored & errors.good


def _both_class_scores(
    confidence: Floats, predicted: Coded, declared: tuple[str, ...], errors: RowErrors
) -> dict[str, Floats]:
    """Turn confidences into a score for each class: only the monitor knows which is positive."""
    opposite = dict(zip(declared, declared[::-1], strict=True)) if len(declared) == 2 else OPPOSITES
    class_scores: dict[str, Floats] = {}
    unresolved = ~np.isnan(confidence) & ~predicted.equals(IGNORED)
    for name in () if len(declared) > 2 else opposite:
        rows = predicted.equals(name) | predicted.equals(opposite[name])
        if rows.any():
            class_scores[name] = np.where(
                rows, scores.of_positive(confidence, predicted, name), np.nan
            )
            unresolved &= ~rows
    errors.reject(unresolved, _WHICH_CLASSES)
    return class_scores
