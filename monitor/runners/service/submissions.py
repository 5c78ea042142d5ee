"""Counting a group of requests, each with its own receipt."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from operator import iadd
from typing import Any

from monitor.core.errors import InputError
from monitor.engine.durable import DurableEngine
from monitor.events.row_errors import Receipt
from monitor.events.table import Columns, Records, Table
from monitor.runners.service import receipts

_MAX_MERGED_RECORDS = 64


@dataclass(slots=True)
class Submission:
    """One request's events. `key` is its idempotency key, and `answer` gets its receipt."""

    table: Table
    model: str | None
    key: bytes | None
    answer: "asyncio.Future[Receipt]"
    backfill: bool = False
    only: tuple[str, ...] | None = None
    """The models that its token may send to, if it is limited to some."""


def count(
    state: DurableEngine, group: Sequence[Submission], now: float
) -> list[Receipt | InputError]:
    """Count each request that has not been counted before, and give every request's answer.

    Requests with the same idempotency key get the same answer.
    """
    # Both are keyed by a request's idempotency key or, if it has none, by its place in the group.
    answers: dict[bytes | int, Receipt | InputError] = {}
    uncounted: dict[bytes | int, Submission] = {}
    for index, submission in enumerate(group):
        if submission.key and (earlier := receipts.recall(state.database, submission.key)):
            answers[submission.key] = earlier
        else:
            uncounted.setdefault(submission.key or index, submission)
    # A batch has a fixed cost, so neighbouring requests of one shape are counted as one.
    for _, run in groupby(uncounted.items(), lambda item: _merge_key(item[1])):
        keys, submissions = zip(*run, strict=True)
        for key, answer in zip(keys, _count_together(state, submissions, now), strict=True):
            answers[key] = answer
            if isinstance(key, bytes) and isinstance(answer, Receipt):
                receipts.remember(state.database, key, answer, now)
    return [answers[submission.key or index] for index, submission in enumerate(group)]


def _merge_key(submission: Submission) -> object:
    """A value that is equal for requests that can be counted as one batch."""
    shape = _shape(submission.table)
    options = submission.model, submission.backfill, submission.only
    return id(submission) if shape is None else (options, shape)


def _shape(table: Table) -> list[str] | None:
    """What tables must share to be merged, or None if this one is not to be merged.

    That is the names of a table of columns, and an empty list for a short table of records.
    """
    if table.decode_errors:
        return None
    if isinstance(table, Columns):
        all_lists = all(type(column) is list for column in table.columns.values())
        return table.names if all_lists and not table.repeated else None
    return [] if len(table) <= _MAX_MERGED_RECORDS else None


def _merged(tables: Sequence[Any]) -> Table:
    if isinstance(first := tables[0], Records):
        return Records([record for table in tables for record in table.records])
    columns: dict[str, Any] = {
        name: reduce(iadd, (table.columns[name] for table in tables), []) for name in first.names
    }
    return Columns(columns)


def _count_together(
    state: DurableEngine, run: Sequence[Submission], now: float
) -> Sequence[Receipt | InputError]:
    first = run[0]
    table = _merged([submission.table for submission in run]) if len(run) > 1 else first.table
    try:
        row_errors = state.engine.apply(table, now, first.model, first.backfill, first.only)
    except InputError as error:
        return [error] * len(run)
    answers, start = [], 0
    for submission in run:
        end = start + len(submission.table)
        answers.append(row_errors.receipt(start, end))
        start = end
    return answers
