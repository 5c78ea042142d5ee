"""Files of events, in any order, as each model's events in order of time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.config.schema import Config
from monitor.errors import InputError
from monitor.events.batch import SCORE_PREFIX, Batch, route
from monitor.events.columns import Coded
from monitor.events.row_errors import RowErrors
from monitor.events.table import Columns
from monitor.events.values import RowError
from monitor.formats import checks
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk
from monitor.metrics.window_stats import Floats

_NO_TIME = -1.0
_TIMELESS = RowError("no_timestamp", "replay needs a timestamp on each prediction")
# The engine's fields are columns by their own names, and segments follow this prefix.
_SEGMENT = "segment "
_TIME, _FAULT, _FILE, _ROW = "@time", "@fault", "@file", "@row"


@dataclass(frozen=True)
class EventLog:
    """One model's rows, oldest first, with evalmon's own field names and spellings.

    A row that was rejected keeps its place, for the rules that count such rows.
    """

    frame: pl.DataFrame
    untimed: int = 0
    """How many outcomes had no timestamp, and were given their prediction's."""

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def times(self) -> Floats:
        """When each row arrives."""
        return self.frame[_TIME].to_numpy()

    @property
    def rejected(self) -> NDArray[np.bool_]:
        """A mask of the rows that were rejected as they were read."""
        return self.has(_FAULT)

    def has(self, field: str) -> NDArray[np.bool_]:
        """A mask of the rows that have a field."""
        return self.frame[field].is_not_null().to_numpy()

    def by(self, field: str, rows: NDArray[np.bool_]) -> Iterator[Floats]:
        """The times of some rows, for each value of a field."""
        found = self.frame.select(field, _TIME).filter(rows)
        return (part[_TIME].to_numpy() for part in found.partition_by(field))

    def first_times(self, field: str, most: int, segment: bool = False) -> Floats:
        """When each of a field's first `most` values first appears."""
        if not len(self):
            return self.times
        values = pl.col(_SEGMENT + field if segment else field)
        found = self.frame.filter(values.is_first_distinct() & values.is_not_null())
        return found[_TIME].head(most).to_numpy()

    def long_lived(self, span: float) -> Floats:
        """The times of the rows of ids whose rows lie more than `span` apart."""
        life = (pl.col(_TIME).max() - pl.col(_TIME).min()).over("id")
        return self.frame.select("id", _TIME).drop_nulls().filter(life > span)[_TIME].to_numpy()

    def origin(self, row: int) -> tuple[str, int]:
        """A row's file, and its number there."""
        return self.frame[_FILE][row], self.frame[_ROW][row]

    def table(self, start: int, stop: int) -> Columns:
        """Some rows, for an engine whose config maps no fields."""
        part = self.frame[start:stop]
        columns = {
            # For a few rows of text, lists are much the quicker to read.
            own.name.removeprefix(_SEGMENT): own.to_list() if len(own) < 500 else own
            for own in part
            if not own.name.startswith("@") and own.null_count() < len(own)
        }
        faults = {}
        if part[_FAULT].null_count() < len(part):
            faults = {row: RowError(code, code) for row, code in enumerate(part[_FAULT]) if code}
        table = Columns(columns or {"id": [None] * len(part)}, faults)
        table.stamps = part[_TIME].to_numpy()
        return table


def nothing() -> EventLog:
    """The history of a model that the files do not mention."""
    texts = dict.fromkeys(("id", "version", "prediction", "actual", _FAULT), pl.String)
    return EventLog(pl.DataFrame(schema={**texts, _TIME: pl.Float64}))


def read(
    chunks: Iterable[Chunk], config: Config, model: str | None, now: float, rejections: Rejections
) -> dict[str, EventLog]:
    """The history of each model that has a usable row. `model` is that of rows that name none."""
    frames: dict[str, list[pl.DataFrame]] = {name: [] for name in config.models}
    known: dict[str, set[str]] = {name: set() for name in config.models}
    readers = {name: spec.reader(config.limits.text_bytes) for name, spec in config.models.items()}
    for chunk in (chunk for chunk in chunks if len(chunk.table)):
        table, row_errors = chunk.table, RowErrors(len(chunk.table))
        default = model or config.only_model
        routes = route(table, config.model_field, config.models, default, row_errors)
        strays = row_errors.rejected()
        for name, rows in routes.items():
            part = table if rows is None else table.take(rows)
            rows = np.arange(len(table)) if rows is None else rows
            part.stamps = np.full(len(part), _NO_TIME)
            batch = readers[name].read(part, now, known[name])
            timeless = batch.row_errors.good & batch.predicted.present & (batch.time == _NO_TIME)
            if timeless.any() and readers[name].column(part, "timestamp") is None:
                raise checks.missing("timestamp", chunk.file, table.names)
            batch.row_errors.reject(timeless, _TIMELESS)
            row_errors.absorb(rows, batch.row_errors)
            known[name] |= set(filter(None, (*batch.predicted.names, *batch.actual.names)))
            frames[name].append(_frame(batch, now, chunk.file, chunk.first_row + rows))
        if config.only_model and len(strays):
            codes = [row_errors.fault(row).code for row in strays.tolist()]
            origin = {_FAULT: codes, _FILE: chunk.file, _ROW: chunk.first_row + strays}
            frames[config.only_model].append(pl.DataFrame(origin))
        rejections.add(chunk, row_errors)
    histories = {name: _in_order(parts) for name, parts in frames.items() if parts}
    return {name: history for name, history in histories.items() if history}


def _frame(batch: Batch, now: float, file: str, rows: NDArray[Any]) -> pl.DataFrame:
    def text(column: Coded) -> pl.Series:
        return pl.Series(column.names, dtype=pl.String).gather(column.codes)

    row_errors, segments = batch.row_errors, batch.segments.items()
    scores = {SCORE_PREFIX + name: values for name, values in batch.class_scores.items()}
    frame = pl.DataFrame(
        {
            "id": pl.Series(batch.ids or [None] * len(rows), dtype=pl.String),
            "version": text(batch.version),
            "prediction": text(batch.predicted),
            "actual": text(batch.actual),
            **({} if batch.score is None else {"score": batch.score}),
            **scores,
            **{_SEGMENT + name: text(values) for name, values in segments},
        }
    )
    good, codes = row_errors.good, np.full(len(rows), None, object)
    for code in row_errors.by_code():
        codes[row_errors.rejected_for(code)] = code
    timed = (batch.time >= 0) & (good | (batch.time < now))
    return frame.select(pl.when(pl.Series(good)).then(pl.all()).name.keep()).with_columns(
        pl.Series(_TIME, np.where(timed, batch.time, np.nan)).fill_nan(None),
        pl.Series(_FAULT, codes.tolist(), dtype=pl.String),
        pl.lit(file).alias(_FILE),
        pl.Series(_ROW, rows),
    )


def _in_order(parts: list[pl.DataFrame]) -> EventLog | None:
    frame = pl.concat(parts, how="diagonal_relaxed")
    if _TIME not in frame.columns:
        return None
    time, good, predicts = (
        pl.col(_TIME),
        pl.col(_FAULT).is_null(),
        pl.col("prediction").is_not_null(),
    )
    first, last = frame.filter(good).select(first=time.min(), last=time.max()).row(0)
    if first is None:
        if frame.filter(good).height:
            raise InputError(
                "there are outcomes, but no prediction with a timestamp to join them to"
            )
        return None
    untimed = frame.filter(good & time.is_null()).height
    # An outcome with no time comes with its prediction, and a bad row with the row before it.
    with_prediction = pl.when(predicts).then(time).min().over("id")
    frame = frame.with_columns(
        pl.when(good).then(time.fill_null(with_prediction)).otherwise(time).alias(_TIME)
    )
    frame = frame.with_columns(
        time.forward_fill().backward_fill().clip(first, last),
        # A pair whose id occurs once joins nothing, and is much quicker without it.
        pl.when(pl.col("id").is_duplicated() | ~predicts | pl.col("actual").is_null()).then("id"),
    )
    return EventLog(frame.sort(_TIME, maintain_order=True), untimed)
