"""A shortcut for `Monitor.observe`, which must raise at once for a bad record.

The engine is fast on batches and slow on single records. This cache tells, in a microsecond, that a
record is sure to be accepted, so that it can wait to be counted in a batch.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from monitor.config.sections.models import ModelConfig
from monitor.counting.counts.tiers import DAY
from monitor.engine.pipeline import Pipeline
from monitor.engine.too_old import oldest_kept
from monitor.events import values
from monitor.events.fields.guide import GUIDE
from monitor.events.fields.score_lists import SCORES
from monitor.events.reader import BatchReader
from monitor.events.schema import FIELDS, SCHEMA, SCORE_PREFIX, Type
from monitor.events.table import Records, fold

Check = Callable[[Any], object]
_MAX_REMEMBERED = 10_000


class ValidationCache:
    """Remembers the *shapes* of accepted records: their model and the names of their fields.

    Each field of a shape has a quick check. A class, version or model passes if it has been
    accepted before. A record that the cache does not know to be valid is checked in full by the
    engine.
    """

    def __init__(self, pipeline: Pipeline, clock: Callable[[], float]) -> None:
        self._readers, self.config, self._clock = pipeline.readers, pipeline.config, clock
        self._checks: dict[tuple[Any, ...], list[Check]] = {}
        columns = (r.names_of(f) for r in self._readers.values() for f in ("prediction", "score"))
        self._predicting = {fold(name) for names in columns for name in names}
        spans = (m.retire_after or self.config.retire_after for m in self.config.all_settings)
        now = clock()
        self._safe_age = min(_safe_age(model, now) for model in self.config.all_settings)
        self.expires = now + min(spans)
        """Until then, no version that it remembers can have lost its place under the limit."""

    def without_absent(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """A record without its values of None, unless they say that the model gave no answer."""
        given = {name: value for name, value in record.items() if value is not None}
        if len(given) == len(record) or not self._predicting.isdisjoint(map(fold, given)):
            return given
        return given | {name: None for name in record if fold(name) in self._predicting}

    def is_valid(self, record: Mapping[str, Any]) -> bool:
        """Whether the record is known to be valid."""
        try:
            checks = self._checks[record.get("model"), *record]
            return all(map(operator.call, checks, record.values()))
        except (KeyError, TypeError, values.RowError):
            return False

    def add(self, record: Mapping[str, Any]) -> None:
        """Remember a record that was accepted."""
        shape = (record.get("model"), *record)
        given = record.get("model") if "model" in map(fold, record) else self.config.default_model
        named_model = self.config.model_field == "model" and given
        reader = self._readers.get(self.config.only_model or named_model or "")
        # A shape is not cached if its model is uncertain, or if it has nested fields to check.
        if reader is None or not _nested(reader).isdisjoint(map(fold, record)):
            return
        if shape not in self._checks and len(self._checks) < _MAX_REMEMBERED:
            self._checks[shape] = [self._check(reader, fold(name)) for name in record]
        # With no prediction and no declared classes, whether class scores are accepted depends on
        # the actual class. So an actual is remembered only if the record has a score for it.
        predicts = Records([record]).has(*reader.names_of("prediction"))
        has_class_scores = any(
            fold(name).startswith(SCORE_PREFIX) for name in (*record, *reader.fields)
        )
        depends_on_actual = has_class_scores and not (predicts or reader.classes.declared)
        actual_columns = set(map(fold, reader.names_of("actual"))) if depends_on_actual else ()
        for check, (name, value) in zip(self._checks.get(shape, ()), record.items(), strict=False):
            seen = getattr(check, "__self__", None)
            if isinstance(seen, _Seen) and (
                fold(name) not in actual_columns or f"{SCORE_PREFIX}{value}" in record
            ):
                seen.add(value, reader)

    def _check(self, reader: BatchReader, column: str) -> Check:
        """The quick check for a column. If several fields read it, only values seen before pass."""
        named = (*FIELDS, *reader.segment_fields, *reader.fields)
        fields = {name for name in named if column in map(fold, reader.names_of(name))}
        types = {SCHEMA[name].type for name in fields if name in FIELDS}
        if (
            GUIDE in reader.opt_in_columns
            and column == fold(reader.opt_in_columns[GUIDE])
            and not fields
        ):
            return lambda _: True
        if column in map(fold, reader.opt_in_columns.values()):
            return lambda v: _is_short_number(v) and v >= 0
        if any(name.startswith(SCORE_PREFIX) for name in (column, *fields)):
            types.add(Type.SCORE)
        limit = reader.text_bytes
        if len(fields) > 1 or column == fold(self.config.model_field):
            return _Seen().has
        if any(map(reader.segment_fields.get, fields)) and Type.SCORE not in types:
            return _Seen().has if types else _is_short_number
        if not types:
            return (lambda v: values.category(v, column, limit)) if fields else lambda _: True
        low, high, *_ = reader.class_scores.scale or (0, 1)
        checks: dict[Type, Check] = {
            Type.ID: lambda v: values.identifier(v, limit),
            Type.SCORE: lambda v: isinstance(v, float) and low <= v <= high,
            Type.TIME: self._is_recent,
        }
        return checks.get(types.pop()) or _Seen().has

    def _is_recent(self, time: Any) -> bool:
        return (
            type(time) is float
            and time > values.COMPACT_DATES[1]
            and 0 <= self._clock() - time <= self._safe_age
        )


def _safe_age(model: ModelConfig, now: float) -> float:
    """An age up to which no row is too old for a model, wherever its buckets' edges fall."""
    widest = max(DAY * bool(model.history), *(window.bucket for window in model.windows.values()))
    return now - oldest_kept(model, now) - widest


def _nested(reader: BatchReader) -> set[str]:
    """The folded names of the columns that the reader looks inside."""
    dotted = (name.split(".") for name in reader.named_columns)
    starts = (".".join(steps[:n]) for steps in dotted for n in range(1, len(steps)))
    return set(map(fold, (*starts, *(reader.names_of(SCORES) if SCORES in reader.fields else ()))))


def _is_short_number(value: Any) -> bool:
    """Whether a value is a number that is valid both for bins and as a segment's text."""
    return type(value) in (int, float) and abs(value) < 1e15


class _Seen:
    """The values of one field that have been accepted."""

    def __init__(self) -> None:
        # Each value's type is kept too, because to Python True equals 1.
        self._types: dict[Any, type] = {}

    def has(self, value: Any) -> bool:
        return self._types.get(value) is type(value)

    def add(self, value: Any, reader: BatchReader) -> None:
        # An absent value may be harmless in one record and not in the next.
        is_set = reader.sets is not None and type(value) is tuple
        if len(self._types) < _MAX_REMEMBERED and (is_set or not reader.classes.is_absent(value)):
            self._types[value] = type(value)
