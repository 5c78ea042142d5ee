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
    """One request's events."""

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
    """Count each request that has not been counted before."""
    answers: dict[bytes | int, Receipt | InputError] = {}
    fresh: dict[bytes | int, Submission] = {}
    for index, submission in enumerate(group):
        if submission.key and (first := receipts.recall(state.database, submission.key)):
            answers[submission.key] = first
        else:
            fresh.setdefault(submission.key or index, submission)
    # A batch has a fixed cost, so neighbouring requests of one shape are counted as one.
    for _, run in groupby(fresh.items(), lambda item: _merge_key(item[1])):
        keys, submissions = zip(*run, strict=True)
        for key, answer in zip(keys, _count_together(state, submissions, now), strict=True):
            answers[key] = answer
            if isinstance(key, bytes) and isinstance(answer, Receipt):
                receipts.remember(state.database, key, answer, now)
    return [answers[submission.key or index] for index, submission in enumerate(group)]


def _merge_key(submission: Submission) -> object:
    shape = _shape(submission.table)
    options = submission.model, submission.backfill, submission.only
    return id(submission) if shape is None else (options, shape)


def _shape(table: Table) -> list[str] | None:
    """What a table of JSON has in common with those that it can be merged with."""
    if table.faults:
        return None
    if isinstance(table, Columns):
        lists = all(type(own) is list for own in table.columns.values())
        return table.names if lists and not table.repeated else None
    return [] if len(table) <= _MAX_MERGED_RECORDS else None


def _merged(tables: Sequence[Any]) -> Table:
    if isinstance(first := tables[0], Records):
        return Records([record for own in tables for record in own.records])
    return Columns({n: reduce(iadd, (own.columns[n] for own in tables), []) for n in first.names})


def _count_together(
    state: DurableEngine, run: Sequence[Submission], now: float
) -> Sequence[Receipt | InputError]:
    table = _merged([own.table for own in run]) if len(run) > 1 else run[0].table
    try:
        row_errors = state.engine.apply(table, now, run[0].model, run[0].backfill, run[0].only)
    except InputError as error:
        return [error] * len(run)
    answers, start = [], 0
    for submission in run:
        answers.append(row_errors.receipt(start, start := start + len(submission.table)))
    return answers
