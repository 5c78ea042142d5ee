"""The workers' change messages on Kafka, as a source for `serve`."""

import math
import time
from collections import Counter

import confluent_kafka as ck
import msgspec

from monitor.config.schema import Config
from monitor.config.sections.sources import KafkaConfig
from monitor.core.storage.rocks import Database
from monitor.engine.durable import DurableEngine
from monitor.events.values import RowError
from monitor.output.prometheus import names
from monitor.runners.sources.kafka import Settings
from monitor.runners.sources.kafka.reader import RecordBatch
from monitor.runners.sources.kafka.source import KafkaSource
from monitor.runners.sources.source import Apply
from monitor.runners.workers.messages import change_message
from monitor.runners.workers.messages.repartition_messages import encode
from monitor.runners.workers.producer import OrderedProducer
from monitor.runners.workers.serving import merge
from monitor.runners.workers.serving.orders import Orders

# An order is sent again when its replies are long in coming, or soon after the brokers refuse it.
_RESEND_SECONDS, _RETRY_SECONDS = 600, 10


class ChangeSource(KafkaSource):
    """Also sends the workers their orders, and exports the poison and losses that they report."""

    records_at_once = 50  # each stands for thousands of events

    def __init__(self, source: KafkaConfig, settings: Settings) -> None:
        super().__init__(source, settings)
        self._settings = settings
        self._producer: OrderedProducer | None = None
        self._sent_at: dict[str, float] = {}

    def send_orders(self, database: Database) -> None:
        """Queue the stored orders that lack a reply. It runs on the writer's thread: no waiting."""
        keyed, now = self._source.keyed_topic, time.monotonic()
        partitions = sum(topic == keyed for topic, _ in self.health.lag)
        orders = Orders(database, self._source.group)
        self._sent_at = {order: self._sent_at.get(order, -math.inf) for order in orders}
        if not partitions or not self._sent_at:
            return
        producer = self._producer = self._producer or OrderedProducer(self._settings, self._errors)
        try:
            for order, sent_at in self._sent_at.items():
                if now - sent_at >= _RESEND_SECONDS:
                    for partition, piece in orders.unanswered(order, partitions):
                        piece.now = time.time()
                        producer.send(keyed, partition, encode(piece))
                    self._sent_at[order] = now
            producer.flush(0)
        except ck.KafkaException as error:
            self._errors(error.args[0], f"a retract or forget was not sent to {keyed}")
            producer.close()
            self._producer = None
            self._sent_at = dict.fromkeys(self._sent_at, now - _RESEND_SECONDS + _RETRY_SECONDS)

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
            orders = Orders(state.database, self._source.group)
            fresh, repeats = merge.apply(state.engine, state.database, orders, messages, now)
            totals = Counter({(names.KAFKA_REPEATS, ""): repeats})
            totals[names.KAFKA_DAMAGED, ""] = sum(message.damaged for message in fresh)
            for message in filter(lambda message: message.topic, fresh):
                totals[names.KAFKA_POISON, message.topic] += sum(message.rejected.values())
                totals[names.KAFKA_LOST, message.topic] += message.lost
            batch.totals = before + totals

        return apply
