"""Code that all of evalmon's Kafka clients share: their settings, errors and decoding."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.schema import Config
from monitor.config.sections.sources import KafkaConfig
from monitor.config.types import Secret
from monitor.core.errors import ConfigError, quoted, require
from monitor.events.table import Table
from monitor.events.values import RowError
from monitor.formats.decoders.jsonl import decode_messages
from monitor.runners.sources.source import ErrorCounter

log = logging.getLogger("evalmon")
TopicPartition = tuple[str, int]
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
# Schema Registry's serializers put a zero byte and the schema's id before each record.
_FRAMED_JSON = re.compile(rb"\A\0.{4}(?=\s*\{)", re.DOTALL)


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


def table_of(values: Sequence[bytes], stamps: Sequence[float], config: Config) -> Table:
    """Decode records' values as a table of events.

    `stamps` are the brokers' timestamps in milliseconds. One that is not positive was never set.
    """
    # Only a value that starts with a zero byte can have a Schema Registry header.
    framed = min(values, default=b"{") < b"\1"
    texts = [_FRAMED_JSON.sub(b"", value) for value in values] if framed else list(values)
    table = decode_messages(texts, config)
    table.decode_errors = {
        row: _binary_format(texts[row]) or error for row, error in table.decode_errors.items()
    }
    seconds = np.array(stamps, np.float64) / 1000
    table.stamps = np.where(seconds > 0, seconds, np.nan)
    return table


def _binary_format(value: bytes) -> RowError | None:
    """Name what a record is, if it is in one of Kafka's usual formats other than JSON."""
    if value.startswith((b"Obj\1", b"\xc3\1")):
        kind = "Avro"
    elif value.startswith(b"\0") and len(value) > 5:
        # Only the registry knows which: the two have the same header.
        kind = f"Avro or Protobuf (Schema Registry id {int.from_bytes(value[1:5])})"
    else:
        return None
    return RowError("bad_record", f"the record is {kind}: evalmon reads only JSON, so convert it")


class KafkaErrors(ErrorCounter):
    """An `ErrorCounter` that serves as librdkafka's error callback."""

    def __call__(self, error: Any, about: str = "") -> None:
        message = f"{about}: {error.str()}" if about else error.str()
        self.add((error.code(), about), message)


def report_loss(part: TopicPartition, start: int, records: int) -> None:
    """Log that retention removed records before they were read."""
    text = "%d records of %s[%d], from offset %d, were removed by retention before they were read"
    log.error(text, records, *part, start)
