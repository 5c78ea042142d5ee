"""The workers' change messages on Kafka, as a source for `serve`."""

from collections import Counter

import msgspec

from monitor.config.schema import Config
from monitor.engine.durable import DurableEngine
from monitor.events.values import RowError
from monitor.export import names
from monitor.sources.kafka.reader import RecordBatch
from monitor.sources.kafka.source import KafkaSource
from monitor.sources.source import Apply
from monitor.workers import change_message, merge


class ChangeSource(KafkaSource):
    """Also exports the poison, losses and damage that the workers report."""

    records_at_once = 50  # each stands for thousands of events

    def _decode(self, batch: RecordBatch, config: Config) -> Apply:
        messages = []
        for index, value in enumerate(batch.values):
            try:
                messages.append(change_message.decode(value))
            except (msgspec.DecodeError, UnicodeError) as error:
                problem = f"these are not a worker's changes: {error}"
                batch.rejected[index] = RowError("bad_record", problem)
        # What another group's workers left here is about the same events.
        messages = [message for message in messages if message.stream.group == self._source.group]
        before = batch.totals

        def apply(state: DurableEngine, now: float) -> None:
            fresh, repeats = merge.apply(state.engine, state.database, messages, now)
            totals = Counter({(names.KAFKA_REPEATS, ""): repeats})
            totals[names.KAFKA_DAMAGED, ""] = sum(message.damaged for message in fresh)
            for message in filter(lambda message: message.topic, fresh):
                totals[names.KAFKA_POISON, message.topic] += sum(message.rejected.values())
                totals[names.KAFKA_LOST, message.topic] += message.lost
            batch.totals = before + totals

        return apply
