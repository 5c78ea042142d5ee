"""Files of events, in any order, as each model's events in order of time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.config.schema import Config
from monitor.core.errors import InputError
from monitor.engine.pipeline import ModelRows, Pipeline
from monitor.events.batch import Batch
from monitor.events.coded import Coded
from monitor.events.columns import Floats
from monitor.events.fields.classes import IGNORED
from monitor.events.reader import without_ignored
from monitor.events.table import Records
from monitor.events.values import RowError
from monitor.formats import checks
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk
from monitor.queries.warnings.missing_values import surely_missing
from monitor.runners.files.reading.ids import id_series

_NO_TIMESTAMP = RowError("no_timestamp", "replay needs a timestamp on each prediction")


@dataclass(frozen=True)
class EventLog:
    """One model's validated rows, oldest first.

    A row that was rejected keeps its place, for the rules that count such rows.
    """

    batch: Batch
    origins: pl.DataFrame
    """Each row's file, and its number there."""
    untimed: int = 0
    """How many outcomes had no timestamp, and were given their prediction's."""

    @staticmethod
    def empty(config: Config, model: str) -> "EventLog":
        """The log of a model that the files do not mention."""
        return EventLog(Pipeline(config).readers[model].read(Records([]), 0), pl.DataFrame())

    def __len__(self) -> int:
        return len(self.batch)

    def latest(self, rows: int) -> "EventLog":
        """About the last `rows` rows, without the outcomes whose predictions came before them."""
        if len(self) <= rows:
            return self
        ids, predicts = id_series(self.batch), self.has(self.batch.predicted)
        is_late = np.arange(len(self)) >= len(self) - rows
        earlier = ids.filter(predicts & ~is_late).drop_nulls().implode()
        kept = np.flatnonzero(is_late & ~ids.is_in(earlier).fill_null(False).to_numpy())
        return replace(self, batch=self.batch.take(kept), origins=self.origins[kept])

    def progress(self, name: str, rows: int) -> Chunk:
        """A chunk with no rows of its own, to show that this many are done."""
        return Chunk(name, rows + 1, Records([]), rows / len(self))

    def has(self, column: Coded) -> NDArray[np.bool_]:
        """A mask of the accepted rows that have a value in one of the batch's columns."""
        return column.present & self.batch.row_errors.good

    def first_times(self, column: Coded, limit: int) -> Floats:
        """When each of a column's first `limit` values first appears."""
        rows = np.flatnonzero(self.has(column))
        first = np.unique(column.codes[rows], return_index=True)[1]
        return self.batch.time[rows[np.sort(first)[:limit]]]


def read(
    chunks: Iterable[Chunk], config: Config, model: str | None, now: float, rejections: Rejections
) -> dict[str, EventLog]:
    """The log of each model that has a usable row. `model` is that of the rows that name none."""
    pipeline = Pipeline(config)
    pieces: dict[str, list[tuple[Batch, pl.DataFrame]]] = {name: [] for name in config.models}
    for chunk in chunks:
        table = chunk.table
        table.stamps = np.full(len(table), -np.inf)
        validated = pipeline.read(table, now, model)
        parts = list(validated.parts)
        for part in parts:
            batch = part.batch
            timeless = batch.row_errors.good & batch.predicted.present & np.isinf(batch.time)
            reader = pipeline.reader(part.model)
            if timeless.any() and not table.has(*reader.names_of("timestamp")):
                raise checks.missing("timestamp", chunk.file, table.names)
            batch.row_errors.reject(timeless, _NO_TIMESTAMP)
        if (only := config.only_model) and len(unrouted := validated.unrouted.rejected()):
            batch = pipeline.readers[only].read(table.take(unrouted), now)
            batch = replace(batch, row_errors=validated.unrouted[unrouted])
            parts.append(ModelRows(only, batch, unrouted))
        for part in parts:
            origins = {"file": chunk.file, "row": chunk.first_row + part.rows}
            frame = pl.DataFrame(origins).with_columns(id=id_series(part.batch))
            pieces.setdefault(part.model, []).append((replace(part.batch, id_texts=None), frame))
        if usable := [part.model for part in parts if part.batch.row_errors.good.any()]:
            config = config.with_discovered([*config.discovered, *usable])
            pipeline = pipeline if config is pipeline.config else Pipeline(config)
        rejections.add(chunk, validated.row_errors())
    logs = {}
    for name, of_model in pieces.items():
        if any(batch.row_errors.good.any() for batch, _ in of_model):
            whole = Batch.concatenate([batch for batch, _ in of_model])
            whole = whole if config.models[name].classes else _without_missing_outcomes(whole)
            logs[name] = _in_order(whole, pl.concat(frame for _, frame in of_model), now)
    return logs


def _without_missing_outcomes(batch: Batch) -> Batch:
    """Where the classes are numbers, take an outcome such as NA for one that has not come."""
    good = batch.row_errors.good
    predicted = batch.predicted.used(good)
    words = surely_missing([*batch.actual.used(good), *predicted], predicted)
    names = [IGNORED if name in words else name for name in batch.actual.names]
    return without_ignored(replace(batch, actual=Coded(batch.actual.codes, names)))


def _in_order(batch: Batch, frame: pl.DataFrame, now: float) -> EventLog:
    """Give each row a time, and sort the rows by it. `frame` has their origins and ids."""
    good, predicts = batch.row_errors.good, batch.predicted.present
    timed = np.isfinite(batch.time) & (good | (batch.time < now))
    if not len(known := batch.time[timed & good]):
        raise InputError("there are outcomes, but no prediction with a timestamp to join them to")
    time, id = pl.col("time"), pl.col("id")
    frame = frame.with_columns(time=np.where(timed, batch.time, np.nan), predicts=predicts)
    frame = frame.with_columns(pl.when(pl.Series(good)).then(id).alias("id"))
    # An outcome with no time comes with its prediction, and a bad row with the row before it.
    with_prediction = pl.when(id.is_not_null() & pl.col("predicts")).then(time).min().over("id")
    times = frame.fill_nan(None).select(
        time.fill_null(with_prediction)
        .forward_fill()
        .backward_fill()
        .clip(known.min(), known.max())
    )["time"]
    # A pair whose id occurs once joins nothing, and is much quicker without it.
    joins = id.is_duplicated() | pl.Series(~(predicts & batch.actual.present))
    ids = frame.select(pl.when(joins).then(id)).to_series()
    untimed = int((good & ~timed & batch.actual.present).sum())
    order = times.to_numpy().argsort(kind="stable")
    batch = replace(batch, id_texts=ids, time=times.to_numpy()).take(order)
    return EventLog(batch, frame.select("file", "row")[order], untimed)
