"""Which columns are worth breaking the figures down by."""

import re

import numpy as np

from monitor.events.column_names import Fit, fit, words
from monitor.runners.files.reading.recognition.samples import ENOUGH_ROWS, ColumnSample
from monitor.runners.files.reading.recognition.search import Search

# Each value of a segment is a further chance of a false alarm, and a further series to scrape.
MAX_SEGMENTS, _MAX_VALUES, _MAX_NUMBERS = 4, 50, 10
# The values of such a column come and go with time, so a rule on one never learns what is usual.
_NO_SEGMENT = re.compile(
    r"(^|_)(year|quarter|month|week|day|date|hour|minute|fold|split|epoch|step|batch|run)(_|$)"
)


def useful_segments(search: Search) -> list[ColumnSample]:
    """The columns that could be segments, those with the fewest values first."""
    found: list[ColumnSample] = []
    for column in sorted(search.free(), key=lambda column: len(column.distinct)):
        if _is_category(column) and not _gives_the_answer_away(search, column):
            alike = (c for c in found if c.name == column.name or _are_the_same(c, column))
            found += [] if any(alike) else [column]
    return found


def _is_category(column: ColumnSample) -> bool:
    """Whether a column has a few values that each recur, and is not named for something else."""
    most = _MAX_VALUES if np.isnan(column.numbers).all() else _MAX_NUMBERS
    values, rows = len(column.distinct), len(column.given)
    if not column.classes or not 2 <= values <= most or rows < max(ENOUGH_ROWS, 5 * values):
        return False
    fields = ("prediction", "actual", "score", "timestamp", "version", "reviewer", "model")
    is_named = any(fit(name, column.name) >= Fit.LIKELY for name in fields)
    is_text = all(len(value) <= 60 for value in column.distinct)
    return is_text and not is_named and not _NO_SEGMENT.search(words(column.name))


def _gives_the_answer_away(search: Search, column: ColumnSample) -> bool:
    """Whether a column comes with the outcome, or follows from it and the prediction."""
    if search.has_only_outcomes(column.file):
        return True
    classes = [c for name in ("actual", "prediction") for c in search.held[name]]
    scores = [c for c in search.held["score"] if c.file is column.file]
    known: list[list[object]] = [[*c.texts] for c in classes if c.file is column.file]
    known += [(score.numbers >= 0.5).tolist() for score in scores]
    return _follows_from(column, known)


def _are_the_same(one: ColumnSample, other: ColumnSample) -> bool:
    """Whether two columns, such as a code and its name, divide the rows in the same way."""
    is_alike = one.file is other.file and len(one.distinct) == len(other.distinct)
    return is_alike and _follows_from(one, [[*other.texts]])


def _follows_from(column: ColumnSample, others: list[list[object]]) -> bool:
    """Whether rows that agree in the other columns always agree in this one, and many do agree."""
    groups = len(set(zip(*others, strict=True)))
    with_column = len(set(zip(column.texts, *others, strict=True)))
    return groups == with_column and 2 * groups < len(column.texts)
