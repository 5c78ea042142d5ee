"""Poison records, which cannot be counted: logged, and copied to a dead-letter topic."""

import logging
from collections.abc import Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from monitor.events.row_errors import ERRORS_LISTED
from monitor.events.values import RowError
from monitor.runners.sources.kafka import KafkaErrors, Settings

log = logging.getLogger("evalmon")
PoisonRecord = tuple[Any, RowError]
"""A Kafka message, and why it was rejected."""
_HEADERS = [f"evalmon.{name}" for name in ("topic", "partition", "offset", "code", "reason")]


class DeadLetters:
    """Logs and copies poison records. A copy that fails is counted in `errors`, and not retried."""

    def __init__(self, settings: Settings, topic: str | None, errors: KafkaErrors) -> None:
        self._topic, self._errors = topic or "", errors
        delivery = {"enable.idempotence": True, "error_cb": errors, "on_delivery": self._done}
        self._producer = Producer(settings | delivery) if topic else None

    def report(self, records: Sequence[PoisonRecord]) -> None:
        """Log a batch's poison records, and start to copy them."""
        for record, error in records[:ERRORS_LISTED]:
            log.warning("poison record at %s[%d] offset %d: %s", *_location(record), error)
        if len(records) > ERRORS_LISTED:
            text = "%d more poison records in that batch, the last at %s[%d] offset %d"
            log.warning(text, len(records) - ERRORS_LISTED, *_location(records[-1][0]))
        if self._producer is None:
            return
        for record, error in records:
            details = map(str, (*_location(record), error.code, error))
            headers = [*(record.headers() or ()), *zip(_HEADERS, details, strict=True)]
            try:
                self._producer.produce(self._topic, record.value(), record.key(), headers=headers)
            except BufferError:
                self._done(KafkaError(KafkaError._QUEUE_FULL))
            except KafkaException as refusal:
                self._done(refusal.args[0])

    def _done(self, error: KafkaError | None, _message: object = None) -> None:
        if error is not None:
            self._errors(error, f"a record was not copied to {self._topic}")

    def flush(self, seconds: float) -> None:
        """Wait a while for the copies to arrive, and count those that have failed."""
        if self._producer is not None:
            self._producer.flush(seconds)


def _location(record: Any) -> tuple[str, int, int]:
    return record.topic(), record.partition(), record.offset()
