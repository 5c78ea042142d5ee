"""Which column holds the id that joins an outcome to its prediction."""

from collections.abc import Sequence

from monitor.events.column_names import Fit, fit, words
from monitor.events.columns import as_list
from monitor.runners.files.reading.recognition.questions import Answer
from monitor.runners.files.reading.recognition.samples import (
    ColumnSample,
    FileSample,
)
from monitor.runners.files.reading.recognition.search import Search


def find_id(search: Search) -> None:
    outcome_files = list(filter(search.has_only_outcomes, search.files))
    if outcome_files and len(search.files) > 1:
        return _join_key(search, outcome_files)
    if not search.is_settled("id"):
        # An id is on one prediction and one outcome at most, though versions may share it.
        # Where there are reviewers, it is on a row for each, and under any name for an id.
        fit_needed, share = (Fit.LIKELY, 0) if search.held["reviewer"] else (Fit.USUAL, 0.3)
        usual = [c for c in search.named_like("id", fit_needed) if c.distinct_share >= share]
        is_needed = "id" in search.needs or bool(search.held["reviewer"])
        if not search.take("id", usual) and usual:
            search.ask("id", usual, is_needed, Answer({"id": ""}, remark="none"))
    return None


def _join_key(search: Search, outcome_files: Sequence[FileSample]) -> None:
    """Find the id by which the files of outcomes refer to the predictions."""
    if not (lacking := search.lacking("id")):
        # A table of outcomes often numbers its rows in `id`, and refers to `prediction_id`.
        references = [c for c in search.free(outcome_files) if words(c.name) == "prediction_id"]
        if references and not search.is_mapped("id"):
            search.ask("id", [*references, *search.held["id"]], True)
        return None
    reviewed = {column.file for column in search.held["reviewer"]}  # these repeat their ids
    unique = [c for c in search.free() if c.distinct_share > (0.1 if c.file in reviewed else 0.5)]
    unique = [column for column in unique if not column.has_probabilities]
    named = [column for column in unique if fit("id", column.name)]
    shared = [c for c in unique if all(file.has(c.name) for file in search.files)]
    shared = [column for column in shared if column in named or not column.has_times]
    if search.held["id"] and shared:
        return search.ask("id", shared, True)
    if shared and set(shared) <= set(named) and search.take("id", shared):
        return None
    candidates = [column for column in named if column.file in lacking]
    keys = [*search.held["id"], *candidates]
    one_each = len(candidates) == len(lacking) and not shared
    if not (one_each and _have_values_in_common(keys) and search.take("id", candidates)):
        columns = shared or candidates
        search.ask("id", columns, bool(columns), *[Answer({"id": "COLUMN"})] * (not columns))
    return None


def _have_values_in_common(columns: Sequence[ColumnSample]) -> bool:
    """Whether each column has some of the first one's values, in the first rows of its files."""
    first, *others = (
        {str(v) for table in c.file.starts for v in as_list(table.column(c.name))} - {"None"}
        for c in columns
    )
    return all(not first.isdisjoint(values) for values in others)
