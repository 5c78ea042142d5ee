"""The `sources` section."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from monitor.config.types import BadKeyError, Duration, Name, Secret, Section, Span, Text, or_secret
from monitor.core.errors import quoted

_SETS_ITSELF = "evalmon sets this itself, to count each record once: remove it"
_RESERVED = {
    "bootstrap.servers": "use `brokers` for this",
    "metadata.broker.list": "use `brokers` for this",
    "group.id": "use `group` for this",
    "acks": _SETS_ITSELF,
    "enable.auto.commit": _SETS_ITSELF,
    "enable.idempotence": _SETS_ITSELF,
    "enable.partition.eof": _SETS_ITSELF,
    "transactional.id": _SETS_ITSELF,
}
_SECRET = re.compile(r".*(password|secret|passphrase|\.key\.pem)")
_HAS_PASSWORD = re.compile(r"://[^/]*:.*@|(password|pwd|secret|token)(=|%3D)", re.IGNORECASE)
_KEEP_OUT = "keep secrets out of the config: write {env: NAME} or {file: PATH}"


def _kafka_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
        raise ValueError(f"{quoted(name)} must be up to 200 letters, digits, '.', '_' and '-'")
    return name


def _brokers(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _option(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    # Choosing the branch here gives one error for a mistake, and not one for each branch.
    if isinstance(value, dict | Secret):
        return Secret.model_validate(value)
    if not isinstance(value, str | int | float):
        raise ValueError("expected a value, or a secret such as {env: NAME} or {file: PATH}")
    return handler(str(value).lower() if isinstance(value, bool) else str(value))


KafkaName = Annotated[str, AfterValidator(_kafka_name)]


class KafkaConfig(Section):
    """JSON events on Kafka, one a record."""

    brokers: Annotated[
        str, Field(min_length=1), BeforeValidator(_brokers, json_schema_input_type=str | list[str])
    ]
    """`host:port` of one or more brokers."""
    topics: list[KafkaName] = Field(min_length=1)
    """The topics that hold the events."""
    group: KafkaName = "evalmon"
    """Names this source's offsets, and is its `source` label. A new group starts afresh."""
    options: dict[str, Annotated[Text | Secret, WrapValidator(_option)]] = {}
    """librdkafka's settings, such as those for SASL and TLS. A value may be a secret."""
    dead_letter_topic: KafkaName | None = None
    """Where to copy the records that cannot be counted."""
    changes_topic: KafkaName | None = None
    """With this, workers read `topics` and publish here, and `serve` reads only this topic."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        places: list[tuple[str | None, tuple[str | int, ...]]] = [
            *((topic, ("topics", index)) for index, topic in enumerate(self.topics)),
            (self.changes_topic, ("changes_topic",)),
            (self.dead_letter_topic, ("dead_letter_topic",)),
        ]
        seen = set()
        for topic, place in places:
            if topic and topic in seen:
                raise BadKeyError(f"the topic {quoted(topic)} is named twice: change one", *place)
            seen.add(topic)
        for key, value in self.options.items():
            if key in _RESERVED:
                raise BadKeyError(_RESERVED[key], "options", key)
            if _SECRET.fullmatch(key) and not isinstance(value, Secret):
                raise BadKeyError(_KEEP_OUT, "options", key)
        start = self.options.get("auto.offset.reset", "earliest")
        if start not in ("earliest", "latest"):
            raise BadKeyError("expected earliest or latest", "options", "auto.offset.reset")
        if start == "latest" and self.changes_topic:
            message = f"workers would skip each other's records: set {self.worker_group}'s offsets"
            raise BadKeyError(f"{message} with Kafka's own tools", "options", "auto.offset.reset")
        return self

    @property
    def worker_group(self) -> str:
        """The workers' consumer group."""
        return f"{self.group}-workers"

    @property
    def keyed_topic(self) -> str:
        """The topic in which workers bring each id's events together."""
        return f"{self.group}-by-id"


@or_secret
def _url(value: Any) -> Any:
    if not isinstance(value, str) or _HAS_PASSWORD.search(value):
        raise ValueError(_KEEP_OUT)
    return value


class SqlConfig(Section):
    """The rows of a query, read at intervals through SQLAlchemy."""

    url: Annotated[str | Secret, PlainValidator(_url, json_schema_input_type=str | Secret)]
    """The database's address. One with a password must be a secret."""
    query: str = Field(min_length=1)
    """A `select` whose columns are the fields of an event, and the cursor."""
    cursor: Name
    """The column that rises when a row is added or changed: a time or a number."""
    overlap: Duration | None = None
    """How long after its cursor's time a row may be committed. The default is 10 minutes.

    Setting it also says that a numeric cursor is Unix time.
    """
    every: Span = 60.0
    """How often the query is run."""
    model: Name | None = None
    """The model of the rows that name none."""
    name: Name | None = None
    """Names this source's position, and is its `source` label. A new name starts afresh."""

    @property
    def label(self) -> str:
        """The source's name. The default, `model/table/cursor`, survives most edits of a query."""
        table = re.search(r"\bfrom\s+\W?([\w.]+)", self.query, re.IGNORECASE)
        parts = self.model, table and table[1].lower(), self.cursor
        return self.name or "/".join(filter(None, parts))


class SourceConfig(Section):
    """One source of events."""

    kafka: KafkaConfig | None = None
    sql: SqlConfig | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.kafka is None) == (self.sql is None):
            raise ValueError("a source needs either `kafka` or `sql`, each in an item of its own")
        return self


def _distinct(sources: list[SourceConfig]) -> list[SourceConfig]:
    seen = []
    for index, source in enumerate(sources):
        if source.kafka:
            seen.append(("kafka", "group", source.kafka.group))
        elif source.sql:
            seen.append(("sql", "name", source.sql.label))
        if seen[-1] in seen[:-1]:
            kind, key, name = seen[-1]
            message = f"another source has the {key} {quoted(name)}: give each its own"
            raise BadKeyError(message, index, kind, key)
    return sources


Sources = Annotated[list[SourceConfig], AfterValidator(_distinct)]
