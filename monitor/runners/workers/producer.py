"""A Kafka producer for the workers' own topics: records arrive in order, with none left out."""

from collections.abc import Iterable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from monitor.runners.sources.kafka import KafkaErrors, Settings
from monitor.runners.workers.restart import RestartError


class OrderedProducer:
    """Retries a record without end.

    Readers drop whatever is older than the last record they took, so a gap could never be filled.
    """

    def __init__(self, settings: Settings, errors: KafkaErrors, patience: float = 0) -> None:
        self.patience = patience
        """How many seconds a worker may be out of touch and still be sure of its partitions."""
        ordering = {
            "enable.idempotence": True,
            "enable.gapless.guarantee": True,
            "message.timeout.ms": 0,
            "delivery.report.only.error": True,
            "error_cb": errors,
            "on_delivery": self._delivered,
        }
        self._producer = Producer({"compression.type": "lz4"} | settings | ordering)
        self._error: KafkaError | None = None

    def send(self, topic: str, partition: int, value: bytes, key: bytes | None = None) -> None:
        """Queue a record."""
        self.send_all(topic, partition, [(key, value)], [])

    def send_all(
        self,
        topic: str,
        partition: int,
        records: Iterable[tuple[bytes | None, bytes | None]],
        headers: list[tuple[str, Any]],
    ) -> None:
        """Queue keys and their values."""
        produce = self._producer.produce
        for key, value in records:
            while True:
                try:
                    produce(topic, value, key, partition, headers=headers)
                    break
                except BufferError:
                    self._producer.poll(1)

    def _delivered(self, error: KafkaError | None, _message: object) -> None:
        self._error = self._error or error

    def flush(self, seconds: float) -> bool:
        """Wait up to `seconds`, and return whether the brokers have every queued record."""
        waiting = self._producer.flush(seconds)
        if self._error is not None:
            raise KafkaException(self._error)
        return not waiting

    def wait_for_brokers(self) -> None:
        """Return once everything has arrived, or raise `RestartError`."""
        if not self.flush(self.patience):
            raise RestartError("the brokers do not answer")

    def close(self) -> None:
        """Drop what is still queued: it belongs to a checkpoint that was not committed."""
        self._producer.purge(in_flight=False)
