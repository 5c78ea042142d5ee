"""What every Kafka client of evalmon's shares: its settings, and records as a table."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.config.types import Secret
from monitor.errors import ConfigError, quoted, require
from monitor.events.table import Table
from monitor.formats.jsonl import decode_messages

log = logging.getLogger("evalmon")
TopicPartition = tuple[str, int]
Place = TopicPartition
Settings = dict[str, Any]
_DEFAULTS = {
    "client.id": "evalmon",
    "enable.metrics.push": "false",
    # Errors come by callback. The library's own log would repeat each of them.
    "log_level": "0",
    # With the usual second's pause at a full queue, a backlog is read in fits and starts.
    "fetch.queue.backoff.ms": "10",
    "fetch.wait.max.ms": "100",
}
_QUIET_SECONDS = 60


def settings_of(source: KafkaConfig) -> Settings:
    """librdkafka's settings for a source, with secrets read, or a `ConfigError`."""
    require("confluent_kafka", "kafka", "a Kafka source")
    from confluent_kafka import Consumer, KafkaException

    secrets = {key: v.reveal() for key, v in source.options.items() if isinstance(v, Secret)}
    settings: Settings = {**_DEFAULTS, **source.options, **secrets}
    try:
        # With no brokers, this checks the settings and the files they name, and connects nowhere.
        Consumer({**settings, "group.id": source.group}).close()
    except (KafkaException, TypeError, ValueError) as error:
        problem = error.args[0].str() if isinstance(error, KafkaException) else str(error)
        for secret in secrets.values():
            problem = problem.replace(secret, "(secret)")
        raise ConfigError(f"`options` of the source {quoted(source.group)}: {problem}") from None
    return settings | {"bootstrap.servers": source.brokers}


def table_of(values: Sequence[bytes | None], stamps: Sequence[int], config: Config) -> Table:
    """Records as rows. `stamps` are the broker's milliseconds, which are not positive if unset."""
    table = decode_messages([value or b"" for value in values], config)
    seconds = np.array(stamps, np.float64) / 1000
    table.stamps = np.where(seconds > 0, seconds, np.nan)
    return table


class ErrorCounter:
    """Counts a source's errors, and logs each kind once a minute at most."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._logged: dict[object, float] = {}
        self._kinds: Counter[object] = Counter()

    @property
    def total(self) -> int:
        """How many errors there have been."""
        return sum(list(self._kinds.values()))

    def __call__(self, error: Any, about: str = "") -> None:
        """Note a `KafkaError`."""
        kind, now = (error.code(), about), time.monotonic()
        self._kinds[kind] += 1
        if kind not in self._logged or now - self._logged[kind] > _QUIET_SECONDS:
            self._logged[kind] = now
            log.warning("Kafka source %r: %s%s", self._group, about and f"{about}: ", error.str())


def report_loss(part: TopicPartition, start: int, records: int) -> None:
    """Log that retention removed records before they were read."""
    text = "%d records of %s[%d], from offset %d, were removed by retention before they were read"
    log.error(text, records, *part, start)
