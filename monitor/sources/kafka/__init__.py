"""What every Kafka client of evalmon's shares: its settings, and records as a table."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.config.types import Secret
from monitor.errors import ConfigError, quoted, require
from monitor.events.table import Table
from monitor.formats.jsonl import decode_messages
from monitor.sources.source import ErrorCounter

log = logging.getLogger("evalmon")
TopicPartition = tuple[str, int]
Place = TopicPartition
Offsets = dict[TopicPartition, int]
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
TIMEOUT = 5.0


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


class KafkaErrors(ErrorCounter):
    """An `ErrorCounter` that serves as librdkafka's error callback."""

    def __call__(self, error: Any, about: str = "") -> None:
        self.add((error.code(), about), f"{about and f'{about}: '}{error.str()}")


def report_loss(part: TopicPartition, start: int, records: int) -> None:
    """Log that retention removed records before they were read."""
    text = "%d records of %s[%d], from offset %d, were removed by retention before they were read"
    log.error(text, records, *part, start)
