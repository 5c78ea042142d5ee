"""A table inside one JSON object: a list of records under some key, or a list for each column.

Evaluation scripts save their results so, beside facts about the run. Such an object must be told
from a single event that has lists in it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from monitor.core.errors import InputError, listed
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Records, fold
from monitor.formats.options import ParseOptions

Json = Mapping[str, Any]
_MAX_DEPTH, _ROWS_LOOKED_AT = 2, 20


class Candidate(NamedTuple):
    """Something in an object that could be its table."""

    path: str
    rows: list[dict[str, Any]]
    has_classes: bool
    """Whether the rows have a column that is read as the prediction or the outcome."""


def may_hold_table(document: Json) -> bool:
    """Whether `candidates` could find anything. This is quick, and no flat event passes."""
    if any(_is_scalar(document.get(name)) for name in ("prediction", "actual")):
        return False
    return any(type(value) in (list, dict) for value in document.values())


def candidates(document: Json, options: ParseOptions) -> list[Candidate]:
    """The tables that an object may hold. There are none if it is one event."""
    roots = {name.partition(".")[0] for name in options.known if "." in name}
    if not may_hold_table(document) or not roots.isdisjoint(map(fold, document)):
        return []
    return list(_within(document, "", {}, options))


def with_classes(found: list[Candidate]) -> Records | None:
    """The table that has predictions or outcomes. If several do, that is an `InputError`."""
    certain = [candidate for candidate in found if candidate.has_classes]
    if len(certain) > 1:
        paths = listed(candidate.path for candidate in certain)
        raise InputError(f"the object holds several tables, {paths}: save each as a file")
    return Records(certain[0].rows) if certain else None


def longest(found: list[Candidate]) -> Records | None:
    """The table with the most rows, whose columns the user has yet to name."""
    return Records(max((candidate.rows for candidate in found), key=len)) if found else None


def _within(part: Json, path: str, outer: Json, options: ParseOptions) -> Iterator[Candidate]:
    """The candidates in an object. `outer` has the plain values of the objects around it."""
    classes = [v for name, v in part.items() if fold(name) in options.classes and v is not None]
    if not all(type(value) is list for value in classes):
        return
    plain = {**outer, **{name: value for name, value in part.items() if _is_scalar(value)}}
    # The rows get the run's facts as columns, but not its id or its overall score.
    facts = {name: value for name, value in plain.items() if not _is_per_event(name, options)}
    may_be_event = any(
        _is_per_event(name, options)
        for name, value in {**outer, **part}.items()
        if type(value) is not list
    )
    if rows := _zipped(part, classes, may_be_event, options):
        yield Candidate(path or "(top)", [facts | row for row in rows], bool(classes))
    for name, value in () if classes else part.items():
        inner = f"{path}.{name}" if path else name
        if type(value) is list and value and all(type(row) is dict for row in value):
            names = {fold(key) for row in value[:_ROWS_LOOKED_AT] for key in row}
            classes_in_rows = names & {name.partition(".")[0] for name in options.classes}
            is_complete = len(classes_in_rows | names.intersection(options.scores)) > 1
            if is_complete or not may_be_event:
                yield Candidate(inner, [facts | row for row in value], bool(classes_in_rows))
        elif type(value) is dict and inner.count(".") < _MAX_DEPTH and not _is_pandas(name, value):
            yield from _within(value, inner, plain, options)


def _is_pandas(name: str, value: Json) -> bool:
    """Whether an entry is a row or a column of a pandas table, whose row labels are numbers."""
    return name.isdigit() or all(map(str.isdigit, value))


def _zipped(
    part: Json, classes: list[list[Any]], may_be_event: bool, options: ParseOptions
) -> list[dict[str, Any]]:
    """The rows of an object that has a list for each column, or none if the lists are not that."""
    lists = {name: value for name, value in part.items() if type(value) is list and value}
    if may_be_event or options.multilabel:
        # One event's list of classes has no list in it, and does not name a class twice.
        if options.multilabel:
            is_column = any(type(item) is list for items in classes for item in items)
        else:
            is_column = any(len(set(map(str, items))) < len(items) for items in classes)
        if not is_column and not any(fold(name) == "id" for name in lists):
            return []
    elif len(sizes := set(map(len, classes))) > 1:
        raise InputError(
            f"the predictions and the outcomes are lists of {min(sizes):,} and {max(sizes):,} "
            "values. If they are columns, they must be equally long. If this is one event with "
            "several classes, set `multilabel` (--multilabel)"
        )
    for size, _ in Counter(map(len, classes or lists.values())).most_common(1):
        columns = {name: value for name, value in lists.items() if len(value) == size}
        if sum(type(value[0]) is not dict for value in columns.values()) > 1:
            rows = zip(*columns.values(), strict=True)
            return [dict(zip(columns, row, strict=True)) for row in rows]
    return []


def _is_per_event(name: str, options: ParseOptions) -> bool:
    """Whether a key is read as something that differs from event to event, such as an id."""
    name = fold(name)
    return name.startswith(SCORE_PREFIX) or name in options.per_event


def _is_scalar(value: Any) -> bool:
    return type(value) in (str, int, float, bool)
