"""Telling, in a microsecond, that a record is as sound as ones already accepted."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from monitor.config.schema import Config
from monitor.events.batch import SCORE_PREFIX
from monitor.events.table import fold
from monitor.events.values import COMPACT_DATES

Check = Callable[[Any], bool]
_MAX_REMEMBERED = 10_000


class ValidationCache:
    """Remembers the shapes and values of accepted records.

    It is only a shortcut: a record that it doesn't vouch for is checked in full, at once.
    """

    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        self._config, self._clock = config, clock
        self._shapes: dict[tuple[Any, ...], list[Check]] = {}

    def vouches_for(self, record: Mapping[str, Any]) -> bool:
        """Whether the record will be accepted."""
        try:
            checks = self._shapes[record.get("model"), *record]
            return all(map(operator.call, checks, record.values()))
        except (KeyError, TypeError):
            return False

    def learn(self, record: Mapping[str, Any]) -> None:
        """Take note of a record that was accepted."""
        shape = (record.get("model"), *record)
        spec = self._config.models.get(record.get("model") or self._config.only_model or "")
        if spec is None or (shape not in self._shapes and len(self._shapes) >= _MAX_REMEMBERED):
            return
        if shape not in self._shapes:
            meaning = {fold(source): field for field, source in spec.fields.items()}
            self._shapes[shape] = [
                self._check(meaning.get(fold(name), fold(name)), spec.segments) for name in record
            ]
        for check, value in zip(self._shapes[shape], record.values(), strict=True):
            if isinstance(seen := getattr(check, "__self__", None), _Seen):
                seen.add(value)

    def _check(self, field: str, segments: list[str]) -> Check:
        most = self._config.limits.text_bytes
        if field in ("model", "version", "prediction", "actual"):
            return _Seen().has
        if field == "id" or field in map(fold, segments):
            return lambda v: (
                type(v) in (int, str) and 0 < len(t := str(v).strip()) <= most and t.isascii()
            )
        if field == "score" or field.startswith(SCORE_PREFIX):
            return lambda v: isinstance(v, float) and 0 <= v <= 1
        if field == "timestamp":
            return lambda v: type(v) is float and COMPACT_DATES[1] < v <= self._clock()
        return lambda _: True


class _Seen:
    def __init__(self) -> None:
        # By type too: to Python, True is 1.
        self._types: dict[Any, type] = {}

    def has(self, value: Any) -> bool:
        return self._types.get(value) is type(value)

    def add(self, value: Any) -> None:
        # An absent value may be harmless in one record and not in the next.
        present = (
            value is not None and value == value and str(value).strip() not in ("", "nan", "NaN")
        )
        if present and len(self._types) < _MAX_REMEMBERED:
            self._types[value] = type(value)
