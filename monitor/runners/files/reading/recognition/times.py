"""Which column holds the time of each event."""

from collections.abc import Sequence

import numpy as np

from monitor.events.column_names import Fit, fit, names_outcome_time
from monitor.runners.files.reading.recognition.questions import Answer
from monitor.runners.files.reading.recognition.samples import (
    ENOUGH_ROWS,
    ColumnSample,
)
from monitor.runners.files.reading.recognition.search import MAX_ANSWERS, Search


def find_time(search: Search) -> None:
    for file in search.lacking("timestamp"):
        is_of_outcomes = search.has_only_outcomes(file)
        # An earlier file may have settled what a column of this name means.
        taken = [file[n] for n in search.found.columns.get("timestamp", ()) if file.has(n)]
        columns = [c for c in search.free([file]) if _may_be_time(search, c, is_of_outcomes)]
        usual = [c for c in columns if fit("timestamp", c.name) == Fit.USUAL]
        if is_of_outcomes:
            usual = [column for column in columns if names_outcome_time(column.name)]
        columns = taken or usual or columns
        if len(columns) == 1 and _is_time_of_events(columns[0], is_of_outcomes):
            search.take("timestamp", columns)
        elif columns:
            _ask_for_time(search, columns)


def _may_be_time(search: Search, column: ColumnSample, is_of_outcomes: bool) -> bool:
    if names_outcome_time(column.name) and not is_of_outcomes:
        return False
    is_named = bool(fit("timestamp", column.name))
    if not is_named and "timestamp" not in search.needs:
        return False
    if not is_named and not np.isnan(column.numbers).all():
        return False  # a large number may be an id, or anything else
    return column.has_times or bool(column.time_formats)


def _ask_for_time(search: Search, columns: Sequence[ColumnSample]) -> None:
    answers = [
        Answer({"timestamp": column.name}, options, column.examples)
        for column in columns[:MAX_ANSWERS]
        for options in ([{"timestamp_format": p} for p in column.time_formats] or [{}])
    ]
    none = Answer({"timestamp": ""}, remark="none")
    search.ask("timestamp", [], "timestamp" in search.needs, *answers, none)


def _is_time_of_events(column: ColumnSample, is_of_outcomes: bool) -> bool:
    """Whether a file's only column of times is when its rows happened, and not, say, a birthday."""
    if not column.has_times:
        return False
    if fit("timestamp", column.name) >= Fit.LIKELY:
        return True
    if is_of_outcomes and names_outcome_time(column.name):
        return True
    # A log is written in order of time, so a row's place goes with its time.
    times = column.times
    if len(times) < ENOUGH_ROWS or times.min() == times.max():
        return False
    ranks = np.sort(times).searchsorted(times)
    return bool(abs(np.corrcoef(ranks, np.arange(len(times)))[0, 1]) > 0.9)
