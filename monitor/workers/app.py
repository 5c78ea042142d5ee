"""The Quix Streams application, restarted from its last checkpoint after a broker failure."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

from confluent_kafka import KafkaException
from quixstreams.checkpointing.exceptions import CheckpointProducerTimeout, InvalidStoredOffset
from quixstreams.exceptions import PartitionAssignmentError, QuixException
from quixstreams.kafka.exceptions import BaseKafkaException
from quixstreams.models import Topic, TopicAdmin, TopicConfig, TopicManager
from quixstreams.state.rocksdb import RocksDBOptions

from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.errors import ConfigError, StorageError, listed
from monitor.sources.kafka import KafkaErrors, Settings, settings_of
from monitor.sources.kafka.dead_letters import DeadLetters
from monitor.workers.batching import BatchApplication
from monitor.workers.continuity import ContinuityCheck, RestartError
from monitor.workers.processor import Processor
from monitor.workers.producer import OrderedProducer

log = logging.getLogger("evalmon")
_TRANSIENT = (
    RestartError,
    KafkaException,
    BaseKafkaException,
    CheckpointProducerTimeout,
    InvalidStoredOffset,
    PartitionAssignmentError,
)
_PAUSE, _TIMEOUT, _STOP_WITHIN = 2, 10, 20
_SESSION_MS = 45_000  # librdkafka's default
_NUMBERS = ("max.poll.interval.ms", "session.timeout.ms")  # used in arithmetic, here or by Quix


def _watch_for_signals() -> threading.Event:
    """An event that SIGTERM or SIGINT sets, even while the client has the main thread blocked."""
    stopping, (reading, writing) = threading.Event(), os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)

    def watch() -> None:
        os.read(reading, 1)
        stopping.set()
        time.sleep(_STOP_WITHIN)
        # A last checkpoint waits for the brokers without end. Without it, some records are redone.
        log.error("the last checkpoint did not finish in %d seconds: stopping", _STOP_WITHIN)
        os._exit(1)

    threading.Thread(target=watch, name="evalmon-signals", daemon=True).start()
    return stopping


def work(config: Config, source: KafkaConfig, data: Path) -> None:
    """Run until SIGTERM or SIGINT."""
    settings, errors = settings_of(source), KafkaErrors("Kafka", source.group)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    stopping = _watch_for_signals()
    gc.freeze()  # later collections need not go through all that is loaded
    while not stopping.is_set():
        for number in (signal.SIGTERM, signal.SIGINT):  # Quix takes these over while it runs
            signal.signal(number, lambda *_: sys.exit(0))
        try:
            _run(config, source, settings, data, errors)
            return
        except _TRANSIENT as error:
            log.warning("%s: trying again from the last checkpoint", error)
            stopping.wait(_PAUSE)
        except QuixException as error:
            raise ConfigError(f"the worker cannot run: {error}") from None
        except OSError as error:
            raise StorageError(f"cannot use {data} for data: {error.strerror or error}") from None


def _run(
    config: Config, source: KafkaConfig, settings: Settings, data: Path, errors: KafkaErrors
) -> None:
    client = settings | {key: int(settings[key]) for key in _NUMBERS if key in settings}
    admin = TopicAdmin(source.brokers, extra_config=client)
    found = admin.inspect_topics(read := [*source.topics, source.keyed_topic], _TIMEOUT)
    if missing := [name for name in source.topics if found[name] is None]:
        raise RestartError(f"the brokers have no topic {listed(missing)}")
    partitions = max(topic.num_partitions or 1 for topic in found.values() if topic)
    lease = client.get("session.timeout.ms", _SESSION_MS) / 1000 * 2 / 3
    # A checkpoint's events are split among the partitions, and small batches cost more an event.
    longest = min(5, lease / 4)
    # With an address given, Quix contacts those brokers and nothing else.
    app = BatchApplication(
        source.brokers,
        consumer_group=source.worker_group,
        auto_offset_reset="earliest",
        commit_interval=longest,
        idle_interval=max(0.5, partitions / 25),
        consumer_extra_config=client,
        producer_extra_config={"compression.type": "lz4"} | client,
        state_dir=data,
        rocksdb_options=RocksDBOptions(block_cache_size=128 << 20, write_buffer_size=32 << 20),
        loglevel=None,
        request_timeout=_TIMEOUT,
        broker_availability_timeout=0,
    )

    def topic(name: str, like: TopicConfig | None = None) -> Topic:
        return app.topic(name, value_deserializer="bytes", config=like)

    inputs = [topic(name) for name in source.topics]
    like = TopicManager.derive_topic_config(inputs)
    keyed, changes = topic(source.keyed_topic, like), topic(source.changes_topic or "", like)
    repartitioned = app.dataframe(keyed)
    repartitioned.register_store()
    context = repartitioned.processing_context
    continuity = ContinuityCheck(context.consumer, admin.admin_client, read)
    dead_letters = DeadLetters(settings, source.dead_letter_topic, errors)
    with closing(OrderedProducer(settings, errors)) as producer:
        processor = Processor(
            config,
            source,
            (keyed, changes),
            context,
            continuity,
            producer,
            dead_letters,
            lease,
        )
        for events in inputs:
            app.dataframe(events).sink(processor)
        app.on_records, app.keyed_topic = processor.take, keyed.name
        context.dataframe_registry.register_periodic_task(processor.send_ticks)
        log.info("working on %s, in the group %s", listed(source.topics), source.worker_group)
        app.run(collect=False)
