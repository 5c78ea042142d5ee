"""The Quix Streams application, restarted from its last checkpoint after a broker failure."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException
from quixstreams import Application
from quixstreams.checkpointing.exceptions import CheckpointProducerTimeout, InvalidStoredOffset
from quixstreams.exceptions import PartitionAssignmentError, QuixException
from quixstreams.kafka.exceptions import BaseKafkaException
from quixstreams.models import TopicAdmin

from monitor.config.schema import Config
from monitor.config.sections.sources import KafkaConfig
from monitor.core.errors import ConfigError, StorageError, listed
from monitor.runners.sources.kafka import KafkaErrors, Settings, settings_of
from monitor.runners.workers.chores import Chores
from monitor.runners.workers.continuity import ContinuityCheck
from monitor.runners.workers.processor import Processor
from monitor.runners.workers.producer import OrderedProducer
from monitor.runners.workers.quix_internals import JoinStates, last_checkpoint
from monitor.runners.workers.repartitioner import Repartitioner
from monitor.runners.workers.restart import RestartError
from monitor.runners.workers.topics import TIMEOUT, changelog_topic, prepare_topics

log = logging.getLogger("evalmon")
_TRANSIENT = (
    RestartError,
    KafkaException,
    BaseKafkaException,
    CheckpointProducerTimeout,
    InvalidStoredOffset,
    PartitionAssignmentError,
)
_RETRY_SECONDS, _POLL_SECONDS, _STOP_SECONDS = 2, 0.05, 20
_SESSION_MS = 45_000  # librdkafka's default
# Settings are text, but these are used in arithmetic, here or by Quix.
_NUMERIC_SETTINGS = ("max.poll.interval.ms", "session.timeout.ms")


def _watch_for_signals() -> threading.Event:
    """An event that SIGTERM or SIGINT sets, even while the client has the main thread blocked."""
    stopping, (reading, writing) = threading.Event(), os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)

    def watch() -> None:
        os.read(reading, 1)
        stopping.set()
        time.sleep(_STOP_SECONDS)
        # A last checkpoint waits for the brokers without end. Without it, some records are redone.
        log.error("the last checkpoint did not finish in %d seconds: stopping", _STOP_SECONDS)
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
            reason = error.__cause__ if isinstance(error, PartitionAssignmentError) else None
            log.warning("%s: trying again from the last checkpoint", reason or error)
            stopping.wait(_RETRY_SECONDS)
        except QuixException as error:
            raise ConfigError(f"the worker cannot run: {error}") from None
        except OSError as error:
            raise StorageError(f"cannot use {data} for data: {error.strerror or error}") from None


def _run(
    config: Config, source: KafkaConfig, settings: Settings, data: Path, errors: KafkaErrors
) -> None:
    client_settings = settings | {
        key: int(settings[key]) for key in _NUMERIC_SETTINGS if key in settings
    }
    admin = TopicAdmin(source.brokers, extra_config=client_settings)
    prepare_topics(admin, source)
    # For this long without contact, a worker can be sure that it still has its partitions.
    lease_seconds = client_settings.get("session.timeout.ms", _SESSION_MS) / 1000 * 2 / 3
    checkpoint_seconds = min(5, lease_seconds / 4)
    # With an address given, Quix contacts those brokers and nothing else.
    app = Application(
        source.brokers,
        consumer_group=source.worker_group,
        auto_offset_reset="earliest",
        commit_interval=checkpoint_seconds,
        consumer_poll_timeout=_POLL_SECONDS,
        consumer_extra_config=client_settings,
        producer_extra_config={"compression.type": "lz4"} | client_settings,
        state_dir=data,
        on_consumer_error=_let_it_raise,
        on_processing_error=_let_it_raise,
        loglevel=None,
        auto_create_topics=False,
        request_timeout=TIMEOUT,
        broker_availability_timeout=0,
    )
    keyed = app.topic(source.keyed_topic, value_deserializer="bytes")
    partitions = keyed.broker_config.num_partitions or 1
    changes_partitions = app.topic(source.changes_topic or "").broker_config.num_partitions or 1
    dataframe, changelog = app.dataframe(keyed), changelog_topic(source)
    states = JoinStates(dataframe, data / source.worker_group, changelog)
    continuity = ContinuityCheck(states.consumer, admin.admin_client, keyed.name)
    checkpoint_of = partial(
        last_checkpoint, settings | {"group.id": source.worker_group}, changelog
    )
    states.before_restore = partial(continuity.restore_offsets, checkpoint_of)
    producer = OrderedProducer(settings, errors, patience=lease_seconds)
    processor = Processor(source, states, continuity, producer, changes_partitions)
    dataframe.sink(processor)
    repartitioner = Repartitioner(
        config, source, settings, errors, states.consumer, producer, partitions
    )
    # The input that is read in one turn is split among the partitions, and small batches cost more
    # for each event. So the more partitions there are, the longer input is gathered.
    turn_seconds = min(max(0.5, partitions / 25), 5)
    states.between_records(
        Chores(states, processor, repartitioner, turn_seconds, config.evaluation_interval)
    )
    log.info("working on %s, in the group %s", listed(source.topics), source.worker_group)
    with closing(producer), closing(repartitioner):
        app.run(collect=False)


def _let_it_raise(*_: object) -> bool:
    """An error callback for Quix, whose own would log a traceback first."""
    return False
