"""The second step: the join for one partition of the keyed topic."""

import logging
from bisect import bisect_left
from collections import Counter

import msgspec

from monitor.config.patterns import closest
from monitor.runners.sources.kafka import report_loss
from monitor.runners.workers import store
from monitor.runners.workers.messages.change_message import ChangeMessage, Stream
from monitor.runners.workers.messages.repartition_messages import (
    Events,
    Forget,
    Loss,
    RepartitionMessage,
    Retract,
    Routed,
    Terms,
    Tick,
)
from monitor.runners.workers.step import Progress, Step
from monitor.runners.workers.store import State
from monitor.runners.workers.stored_vocabulary import StoredVocabulary

log = logging.getLogger("evalmon")
_PROGRESS, _SEEN, _SEEN_IN = b"h", b"s", b"S"
# The names of the models that may have ids in the partition.
_MODELS = b"M"


class Shard:
    """Joins one partition's records. All that must outlast a restart is kept in the `State`.

    `overdue` is true if the last record left due ids unsettled, so that another tick is needed.
    """

    def __init__(self, group: str, topic: str, partition: int) -> None:
        self._group, self._topic, self._partition = group, topic, partition
        self._progress: Progress | None = None
        self._vocabularies: dict[str, StoredVocabulary] = {}
        self.overdue = False

    def take(self, record: RepartitionMessage, offset: int, state: State) -> list[ChangeMessage]:
        """Apply the record at an offset of the partition."""
        progress = store.read(state, _PROGRESS, Progress) or Progress(record.now)
        if progress != self._progress:
            # A checkpoint was dropped, or another worker had the partition.
            self._vocabularies.clear()
        missed = offset - progress.offset - 1 if progress.offset >= 0 else 0
        progress.offset = offset
        step = Step(
            Stream(self._group, self._partition, progress.began),
            progress,
            progress.moved(record.now),
            state,
            self._vocabularies,
        )
        if missed > 0:
            report_loss((self._topic, self._partition), offset - missed, missed)
            step.publish("", topic=self._topic, lost=missed)
        self.overdue = False
        if isinstance(record, Retract | Forget):
            step.obey(record)
            self.overdue = step.purge()
        elif isinstance(record, Tick):
            self.overdue = step.purge()
            for name, terms in (record.models | _undeclared(record, step, state)).items():
                self.overdue |= step.sweep(name, terms)
        elif (start := _unseen_from(record, state)) < len(record.offsets):
            if isinstance(record, Events):
                if record.model not in (names := store.read(state, _MODELS) or []):
                    store.write(state, _MODELS, [*names, record.model])
                step.sweep(record.model, record.terms)
                step.join(record, start)
            elif isinstance(record, Loss):
                step.publish("", topic=record.topic, lost=record.records)
            else:
                rejected = dict(Counter(record.codes[start:]))
                totals = {"unknown_actuals": sum(record.unknown_actuals[start:])}
                step.publish(record.model, topic=record.topic, rejected=rejected, totals=totals)
        store.write(state, _PROGRESS, progress)
        self._progress = progress
        return step.messages


def _undeclared(tick: Tick, step: Step, state: State) -> dict[str, Terms]:
    """The terms of the undeclared models that have ids in the partition. The others are dropped."""
    names: list[str] = store.read(state, _MODELS) or []
    found = {
        name: tick.patterns[pattern]
        for name in names
        if name not in tick.models and (pattern := closest(tick.patterns, name))
    }
    if idle := {name for name, terms in found.items() if not step.has_ids(name, terms)}:
        store.write(state, _MODELS, [name for name in names if name not in idle])
    return {name: terms for name, terms in found.items() if name not in idle}


def next_offset(state: State) -> int:
    """The offset of the record that a partition's state needs next."""
    progress: Progress | None = store.read(state, _PROGRESS, Progress)
    return progress.offset + 1 if progress else 0


def _unseen_from(record: Routed, state: State) -> int:
    """Note a record's input offsets as seen, and return the index of its first new row.

    A router that restarts sends some rows again, and those come first.
    """
    origin = [type(record).__name__, record.model, record.topic, record.partition]
    key = msgspec.msgpack.encode(origin)
    seen, topic_id = store.read(state, _SEEN + key) or 0, store.read(state, _SEEN_IN + key)
    if record.topic_id and record.topic_id != topic_id:
        store.write(state, _SEEN_IN + key, record.topic_id)
        if topic_id:
            log.warning("%s[%d] was recreated: it is counted from its start", *origin[2:])
            seen = 0
    store.write(state, _SEEN + key, max(seen, record.offsets[-1] + 1))
    return bisect_left(record.offsets, seen)
