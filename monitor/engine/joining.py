"""From a batch's encoded rows to changes: the same step in one process and in a worker."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import Clock
from monitor.counting.counts.changes import EFFECTIVE_TIME, NO_ANSWER, STAND_IN_ID, UNTIMED, Changes
from monitor.counting.join.joined import Joined
from monitor.counting.join.joiner import Joiner
from monitor.counting.join.matcher import Assumption
from monitor.events.batch import Batch
from monitor.events.fields.classes import UNKNOWN_ACTUAL
from monitor.events.vocabulary import AWAITING

OUTCOME_TIME = "outcome_time"
"""The key in `Batch.values` of the outcome's time, for rows that a reader has already paired."""


def mark_untimed(batch: Batch, untimed: NDArray[np.bool_]) -> Batch:
    """Say which rows of a file or a backfill have no timestamp, so that they teach no delay."""
    if not (outcomes := untimed & batch.actual.present).any():
        return batch
    marks = np.where(outcomes, UNTIMED, np.nan)
    return replace(batch, values=batch.values | {EFFECTIVE_TIME: marks})


def join(batch: Batch, rows: Changes, joiner: Joiner, clock: Clock) -> Joined:
    """Join the accepted rows of a batch. `rows` is the whole batch, encoded."""
    accepted, ids = _accept(batch, rows, joiner)
    if not accepted.changes:
        return accepted
    joined = joiner.join_batch(ids, accepted.changes, clock)
    totals = joined.totals | accepted.totals
    return replace(joined, totals=totals, events=accepted.events, rejected=accepted.rejected)


def _accept(batch: Batch, rows: Changes, joiner: Joiner) -> tuple[Joined, Sequence[str | None]]:
    """A batch's accepted rows as they are before the join, with their ids if any row has one.

    A row with neither a prediction nor an actual class is counted as ignored, and left out.
    """
    ids, errors = batch.ids, batch.row_errors
    if OUTCOME_TIME in rows.optional:
        optional = dict(rows.optional)
        rows = replace(rows, outcome_time=optional.pop(OUTCOME_TIME), optional=optional)
    if joiner.keep_ids and batch.score is not None:  # an example has its exact score
        rows = replace(rows, optional=rows.optional | {"score": batch.score})
    accepted = len(rows) if errors.clean else int(np.count_nonzero(errors.good))
    if not (kept := np.logical_or(rows.predicted, rows.actual)).all() or not errors.clean:
        kept &= errors.good
        rows, ids = rows.take(kept), ids and list(compress(ids, kept))
    predictions = int(np.count_nonzero(rows.predicted))
    if ids and (blank := (rows.predicted == NO_ANSWER) & (rows.actual > 0)).any():
        # With an id, most such rows turn out to be plain outcomes.
        predictions -= sum(map(bool, compress(ids, blank.tolist())))
    outcomes = int(np.count_nonzero(rows.actual))
    pairs = predictions + outcomes - len(rows)
    events = {"pair": pairs, "prediction": predictions - pairs, "outcome": outcomes - pairs}
    if accepted > len(rows):
        events["ignored"] = accepted - len(rows)
    unknown = len(errors.saying(UNKNOWN_ACTUAL))
    totals = {"unknown_actuals": unknown} if unknown else {}
    if joiner.assumption and not (ids and all(ids)):
        ids = _with_stand_ins(ids or [None] * len(rows), rows, joiner.assumption)
    return Joined(rows or None, totals, [], events, dict(errors.by_code())), ids or []


def _with_stand_ins(
    ids: Sequence[str | None], rows: Changes, assumption: Assumption
) -> list[str | None]:
    """The ids, with a made-up one for each prediction that has none and awaits an assumption."""
    filled = list(ids)
    silent = np.flatnonzero(rows.actual == AWAITING)
    columns = silent, rows.predicted[silent], rows.sequence[silent]
    for row, predicted, sequence in zip(*(column.tolist() for column in columns), strict=True):
        if not filled[row] and assumption.covers(predicted):
            filled[row] = f"{STAND_IN_ID}{sequence}"
    return filled
