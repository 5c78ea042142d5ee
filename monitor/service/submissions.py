"""Counting a group of requests, each with its own receipt."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from monitor.engine.durable import DurableEngine
from monitor.errors import InputError
from monitor.events.row_errors import Receipt
from monitor.events.table import Records, Table
from monitor.service import receipts

_MAX_MERGED_ROWS = 64


@dataclass(slots=True)
class Submission:
    """One request's events."""

    table: Table
    model: str | None
    key: bytes | None
    answer: "asyncio.Future[Receipt]"
    backfill: bool = False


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
    # A batch has a fixed cost, so neighbouring small requests are counted as one.
    for _, run in groupby(fresh.items(), lambda item: _merge_key(item[1])):
        keys, submissions = zip(*run, strict=True)
        for key, answer in zip(keys, _count_together(state, submissions, now), strict=True):
            answers[key] = answer
            if isinstance(key, bytes) and isinstance(answer, Receipt):
                receipts.remember(state.database, key, answer, now)
    return [answers[submission.key or index] for index, submission in enumerate(group)]


def _merge_key(submission: Submission) -> object:
    table = submission.table
    small = type(table) is Records and len(table.records) <= _MAX_MERGED_ROWS and not table.faults
    return (submission.model, submission.backfill) if small else id(submission)


def _count_together(
    state: DurableEngine, run: Sequence[Submission], now: float
) -> Sequence[Receipt | InputError]:
    table = run[0].table
    if len(run) > 1:
        table = Records([r for s in run if isinstance(s.table, Records) for r in s.table.records])
    try:
        row_errors = state.engine.apply(table, now, run[0].model, run[0].backfill)
    except InputError as error:
        return [error] * len(run)
    answers, start = [], 0
    for submission in run:
        answers.append(row_errors.receipt(start, start := start + len(submission.table)))
    return answers
