"""The two kinds of record that a Kafka source reads: events, and workers' changes.

Each function decodes a batch at once, and returns what is left for the writer's thread.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.engine.durable import DurableEngine
from monitor.events.values import RowError
from monitor.sources.kafka import table_of
from monitor.sources.kafka.reader import RecordBatch
from monitor.workers import change_message, merge


@dataclass
class Counted:
    """What became of a batch."""

    faults: dict[int, RowError] = field(default_factory=dict)
    """Its own poison records, by index."""
    poison: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)
    """These two are what workers met with, by topic."""
    repeats: int = 0


Count = Callable[[DurableEngine, float], Counted]


def events(batch: RecordBatch, _source: KafkaConfig, config: Config) -> Count:
    """Records that each hold an event."""
    table = table_of(batch.values, [message.timestamp()[1] for message in batch.messages], config)

    def count(state: DurableEngine, now: float) -> Counted:
        row_errors = state.engine.apply(table, now)
        return Counted({row: row_errors.fault(row) for row in row_errors.rejected().tolist()})

    return count


def changes(batch: RecordBatch, source: KafkaConfig, _config: Config) -> Count:
    """Records that each hold a worker's bulletin."""
    messages, faults = [], {}
    for index, value in enumerate(batch.values):
        try:
            found = change_message.decode(value or b"")
        except (msgspec.DecodeError, UnicodeError) as error:
            faults[index] = RowError("bad_record", f"these are not a worker's changes: {error}")
        else:
            # What another group's workers left here is about the same events.
            if found.stream.group == source.group:
                messages.append(found)

    def count(state: DurableEngine, now: float) -> Counted:
        fresh, repeats = merge.apply(state.engine, state.database, messages, now)
        counted = Counted(faults, repeats=repeats)
        for message in fresh:
            if message.topic:
                counted.poison[message.topic] += sum(message.rejected.values())
                counted.lost[message.topic] += message.lost
        return counted

    return count
