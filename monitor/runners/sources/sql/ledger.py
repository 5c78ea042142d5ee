"""The predictions that a SQL source has counted, remembered past their ids' horizon.

An `update` sends a whole row again. Within the horizon the join knows the id, and takes the row for
a correction. After it the join would count a new pair, and nothing in the row says that it is an
old one. So the source keeps a record of each prediction for good. A record holds hashes and times,
and none of the row's text.
"""

import struct
import zlib
from collections import defaultdict
from hashlib import blake2b
from operator import itemgetter

import numpy as np

from monitor.core.storage import keys
from monitor.engine.durable import DurableEngine
from monitor.engine.pipeline import Validated
from monitor.events.coded import Coded
from monitor.events.reader import BatchReader
from monitor.events.row_errors import RowErrors
from monitor.events.table import Columns, Table
from monitor.events.values import RowError

# When it was first counted, the horizon at that time, and checksums of prediction and outcome.
_RECORD = struct.Struct(">ddII")
_PREDICTION_CHANGED = RowError(
    "bad_value",
    "this id had another prediction, and is past `outcomes.horizon`, so it cannot be corrected. "
    "If the prediction is a new one, give it an id of its own",
)
_ABSENT = 0

Prediction = tuple[int, str, bytes, int, int]
"""A row's index, its model, its key in the store, and checksums of its prediction and outcome."""


def _checksums(classes: Coded) -> list[int]:
    by_code = [_ABSENT if name is None else zlib.crc32(name.encode(), 1) for name in classes.names]
    return [by_code[code] for code in classes.codes.tolist()]


def predictions_in(validated: Validated, source: str) -> list[Prediction]:
    """The valid rows that have a prediction, keyed by source, model, version and id."""
    predictions: list[Prediction] = []
    for part in validated.parts:
        batch, rows = part.batch, part.rows.tolist()
        ids, versions = batch.ids or [], batch.version.tolist()
        predicted, outcomes = _checksums(batch.predicted), _checksums(batch.actual)
        for index in np.flatnonzero(batch.predicted.present & batch.row_errors.good).tolist():
            identity = f"{source}\0{part.model}\0{versions[index] or ''}\0{ids[index]}"
            key = keys.SQL_COUNTED + blake2b(identity.encode(), digest_size=12).digest()
            predictions.append((rows[index], part.model, key, predicted[index], outcomes[index]))
    return sorted(predictions, key=itemgetter(2))  # the store is faster with keys in order


def count_once(
    state: DurableEngine, table: Table, predictions: list[Prediction], now: float, model: str | None
) -> RowErrors:
    """Count a table, except the predictions that were first counted over a horizon ago.

    If such a row's outcome has changed, the outcome alone is counted. It is then unmatched, as is
    any outcome that comes too late.
    """
    engine, errors = state.engine, RowErrors(len(table))
    models = {name: engine.config.settings_of(name) for name in {each[1] for each in predictions}}
    horizons = {name: model.outcomes.horizon for name, model in models.items() if model}
    stored = state.database.get([key for _, _, key, _, _ in predictions])
    whole_rows, decode_errors = np.ones(len(table), bool), dict(table.decode_errors)
    late_outcomes: dict[str, list[int]] = defaultdict(list)
    records: list[tuple[int, bytes, bytes]] = []
    for (row, name, key, predicted, outcome), record in zip(predictions, stored, strict=True):
        if name not in horizons:
            continue  # a reload has just removed the model, so the engine rejects the row
        counted, horizon = now, horizons[name]
        if record:
            counted, horizon, last_predicted, last_outcome = _RECORD.unpack(record)
            # A horizon that was lengthened does not bring back the ids that it had dropped.
            if now >= counted + min(horizon, horizons[name]):
                if predicted != last_predicted:
                    decode_errors[row] = _PREDICTION_CHANGED
                    continue
                whole_rows[row] = False
                if outcome not in (last_outcome, _ABSENT):
                    late_outcomes[name].append(row)
        records.append((row, key, _RECORD.pack(counted, horizon, predicted, outcome)))
    if len(rows := np.flatnonzero(whole_rows)):
        events = table.take(rows)
        events.decode_errors = {
            at: decode_errors[row] for at, row in enumerate(rows.tolist()) if row in decode_errors
        }
        errors.absorb(rows, engine.apply(events, now, model))
    for name, late_rows in late_outcomes.items():
        outcomes = _outcomes_of(table.take(np.array(late_rows)), engine.pipeline.reader(name))
        errors.absorb(np.array(late_rows), engine.apply(outcomes, now, name))
    accepted = errors.good.tolist()
    state.database.put((key, record) for row, key, record in records if accepted[row])
    return errors


def _outcomes_of(table: Table, reader: BatchReader) -> Table:
    """Only the ids and outcomes of some rows, under the names that the model reads."""
    fields = ("id", "actual")
    outcomes = Columns({reader.names_of(name)[0]: reader.column(table, name) for name in fields})
    outcomes.stamps = table.stamps
    return outcomes
