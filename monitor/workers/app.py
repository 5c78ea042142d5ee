"""The Quix Streams application, and starting it again when the brokers have let it down."""

import logging
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from confluent_kafka import KafkaException
from quixstreams import Application
from quixstreams.checkpointing.exceptions import CheckpointProducerTimeout
from quixstreams.exceptions import PartitionAssignmentError, QuixException
from quixstreams.kafka.exceptions import BaseKafkaException
from quixstreams.models import Topic, TopicAdmin, TopicConfig, TopicManager
from quixstreams.state.rocksdb import RocksDBOptions

from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.errors import ConfigError, StorageError, listed
from monitor.sources.kafka import Settings, Trouble, settings_of
from monitor.sources.kafka_poison import DeadLetters
from monitor.workers.outbox import Outbox
from monitor.workers.steps import Interrupted, Steps

log = logging.getLogger("evalmon")
_PASSING = (
    Interrupted,
    KafkaException,
    BaseKafkaException,
    CheckpointProducerTimeout,
    PartitionAssignmentError,
)
_PAUSE, _TIMEOUT = 2, 10
_CHECKPOINT_SECONDS, _CHECKPOINT_RECORDS = 0.5, 20_000
_SESSION_MS = 45_000  # librdkafka's default


class _Application(Application):
    told_to_stop = False

    def stop(self, fail: bool = False) -> None:
        # Kept, so that a failure on the way out does not undo a SIGTERM.
        _Application.told_to_stop |= not fail
        super().stop(fail)


def work(config: Config, source: KafkaConfig, data: Path) -> None:
    """Run until SIGTERM or SIGINT."""
    settings, trouble = settings_of(source), Trouble(source.group)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    while not _Application.told_to_stop:
        for number in (signal.SIGTERM, signal.SIGINT):  # Quix takes these over while it runs
            signal.signal(number, lambda *_: sys.exit(0))
        try:
            _run(config, source, settings, data, trouble)
        except _PASSING as error:
            log.warning("%s: trying again from the last checkpoint", error)
            time.sleep(_PAUSE)
        except QuixException as error:
            raise ConfigError(f"the worker cannot run: {error}") from None
        except OSError as error:
            raise StorageError(f"cannot use {data} for data: {error.strerror or error}") from None


def _run(
    config: Config, source: KafkaConfig, settings: Settings, data: Path, trouble: Trouble
) -> None:
    # Quix does arithmetic on some of the settings.
    client = {k: int(v) if k.endswith(".ms") else v for k, v in settings.items()}
    admin = TopicAdmin(source.brokers, extra_config=client)
    found = admin.inspect_topics(list(source.topics), _TIMEOUT)
    if missing := [name for name, topic in found.items() if topic is None]:
        raise Interrupted(f"the brokers have no topic {listed(missing)}")
    # With an address given, Quix contacts those brokers and nothing else.
    app = _Application(
        source.brokers,
        consumer_group=source.worker_group,
        auto_offset_reset="earliest",
        commit_interval=_CHECKPOINT_SECONDS,
        commit_every=_CHECKPOINT_RECORDS,
        consumer_poll_timeout=0.1,
        consumer_extra_config=client,
        producer_extra_config={"compression.type": "lz4"} | client,
        state_dir=data,
        rocksdb_options=RocksDBOptions(block_cache_size=128 << 20, write_buffer_size=32 << 20),
        on_consumer_error=lambda *_: False,
        loglevel=None,
        request_timeout=_TIMEOUT,
        broker_availability_timeout=0,
    )

    def topic(name: str, like: TopicConfig | None = None) -> Topic:
        return app.topic(name, value_deserializer="bytes", config=like)

    inputs = [topic(name) for name in source.topics]
    like = TopicManager.derive_topic_config(inputs)
    keyed, changes = topic(source.keyed_topic, like), topic(source.changes_topic or "", like)
    parcels = app.dataframe(keyed)
    context = parcels.processing_context
    lease = client.get("session.timeout.ms", _SESSION_MS) / 1000 * 2 / 3
    letters = DeadLetters(settings, source.dead_letter_topic, trouble)
    with closing(Outbox(settings, trouble)) as outbox:
        steps = Steps(config, source, (keyed, changes), context.consumer, outbox, letters, lease)
        for events in inputs:
            app.dataframe(events).sink(steps)
        parcels.update(steps.join, stateful=True)
        context.dataframe_registry.register_periodic_task(steps.turn)
        log.info("working on %s, in the group %s", listed(source.topics), source.worker_group)
        app.run(collect=False)
