"""From a batch's coded rows to changes: the same step in one process and in a worker."""

from itertools import compress

import numpy as np

from monitor.counts.changes import Changes
from monitor.events.batch import Batch
from monitor.join import payload
from monitor.join.joiner import Joiner
from monitor.join.matcher import Matcher


def joined(
    batch: Batch, rows: Changes, joiner: Joiner, rule: Matcher, now: float
) -> tuple[Changes, dict[str, int]]:
    """The changes that the accepted rows make, and how many of those rows are of each kind."""
    ids, row_errors = batch.ids, batch.row_errors
    if not row_errors.clean:
        rows, ids = rows.take(row_errors.good), ids and list(compress(ids, row_errors.good))
    predictions = int(np.count_nonzero(rows.predicted))
    outcomes = int(np.count_nonzero(rows.actual))
    pairs = predictions + outcomes - len(rows)
    events = {"pair": pairs, "prediction": predictions - pairs, "outcome": outcomes - pairs}
    if not ids or not (present := list(filter(None, ids))):
        return rows, events
    named = np.ones(len(ids), bool) if len(present) == len(ids) else np.array(ids, bool)
    joiner.join(rule, present, rows.take(named), now)
    if not rule.moves:
        return rows.take(~named), events
    changes = payload.unpack(rule.moves)
    if not named.all():
        changes = Changes.concatenate([changes, rows.take(~named)])
    return changes.take(changes.matched.argsort(kind="stable")), events
