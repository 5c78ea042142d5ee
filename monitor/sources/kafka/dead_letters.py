"""Records that cannot be counted: logged, and copied to a dead-letter topic."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer

from monitor.events.row_errors import ERRORS_LISTED
from monitor.events.values import RowError
from monitor.sources.kafka import ErrorCounter, Settings

log = logging.getLogger("evalmon")


class PoisonRecord(NamedTuple):
    """A record that cannot be counted: where it is, what it holds, and why."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, Any]] | None
    fault: RowError


class DeadLetters:
    """Logs and copies poison records. A copy that fails is counted in `errors`, and not retried."""

    def __init__(self, settings: Settings, topic: str | None, errors: ErrorCounter) -> None:
        self._topic, self._errors = topic or "", errors
        own = {"enable.idempotence": True, "error_cb": errors}
        self._producer = Producer(settings | own) if topic else None

    def report(self, records: Sequence[PoisonRecord]) -> None:
        """Log a batch's poison and start the copies. Call it with none too, to hear of failures."""
        for record in records[:ERRORS_LISTED]:
            log.warning("poison record at %s[%d] offset %d: %s", *record[:3], record.fault)
        if len(records) > ERRORS_LISTED:
            text = "%d more poison records in that batch, the last at %s[%d] offset %d"
            log.warning(text, len(records) - ERRORS_LISTED, *records[-1][:3])
        if self._producer is not None:
            for record in records:
                self._copy(self._producer, record)
            self._producer.poll(0)

    def _copy(self, producer: Producer, record: PoisonRecord) -> None:
        origin = {
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "code": record.fault.code,
            "reason": record.fault,
        }
        headers = [*(record.headers or ()), *((f"evalmon.{k}", str(v)) for k, v in origin.items())]
        try:
            producer.produce(
                self._topic, record.value, record.key, headers=headers, on_delivery=self._done
            )
        except BufferError:
            self._done(KafkaError(KafkaError._QUEUE_FULL))
        except KafkaException as error:
            self._done(error.args[0])

    def _done(self, error: KafkaError | None, _message: object = None) -> None:
        if error is not None:
            self._errors(error, f"a record was not copied to {self._topic}")

    def flush(self, seconds: float) -> None:
        """Wait a while for the copies to arrive."""
        if self._producer is not None:
            self._producer.flush(seconds)
