"""The second step: the join for one partition of the keyed topic."""

import logging
import math
from bisect import bisect_left
from collections import Counter
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from monitor.clock import MAX_STEP, SystemClock, UnconfirmedJump
from monitor.config.schema import Limits
from monitor.engine.encode import encode_batch
from monitor.engine.joining import join
from monitor.join.joined import Joined
from monitor.join.joiner import Joiner, assumption_of
from monitor.join.other_versions import OtherVersions
from monitor.sources.kafka import report_loss
from monitor.workers import repartition_messages, store
from monitor.workers.change_message import ChangeMessage, Position, Stream
from monitor.workers.repartition_messages import (
    Events,
    Loss,
    RepartitionMessage,
    Routed,
    Terms,
    Tick,
)
from monitor.workers.store import State, StateStore
from monitor.workers.stored_vocabulary import StoredVocabulary

log = logging.getLogger("evalmon")
_PROGRESS, _SEEN, _SEEN_IN = b"h", b"s", b"S"
_MAX_IDS = 10_000
# `serve` applies the config's limit. A value must reach it by name from every partition.
_SEGMENT_VALUES = 10_000


class _ShardState(Struct, array_like=True):
    began: float
    clock: float = 0.0
    offset: int = -1
    sequence: int = 0
    published: Position | None = None
    steady: float | None = None
    doubt: UnconfirmedJump | None = None

    def moved(self, now: float) -> SystemClock:
        """The clock after a record's time, which makes it a pure function of the log."""
        clock = SystemClock(self.clock or -math.inf)
        clock.steady, clock.doubt = self.steady or self.clock, self.doubt
        # Routers take turns, so their times are a little out of order. 0 is no time at all.
        clock.move(self.clock if not now or 0 < self.clock - now <= MAX_STEP else now)
        self.clock, self.steady, self.doubt = clock.now, clock.steady, clock.doubt
        return clock


class Shard:
    """Everything that lasts is in the state. `overdue` says that a tick left some ids to settle."""

    def __init__(self, group: str, topic: str, partition: int) -> None:
        self._group, self._topic, self._partition = group, topic, partition
        self._progress: _ShardState | None = None
        self._vocabularies: dict[str, StoredVocabulary] = {}
        self.overdue = False

    def take(self, record: RepartitionMessage, offset: int, state: State) -> list[ChangeMessage]:
        """Apply the record at an offset of the partition."""
        progress = store.read(state, _PROGRESS, _ShardState) or _ShardState(record.now)
        if (
            progress != self._progress
        ):  # a checkpoint was dropped, or another worker had the partition
            self._vocabularies.clear()
        missed = offset - progress.offset - 1 if progress.offset >= 0 else 0
        progress.offset = offset
        step = _Step(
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
        if isinstance(record, Tick):
            for name, terms in record.models.items():
                self.overdue |= step.sweep(name, terms)
        elif (start := _unseen_from(record, state)) < len(record.offsets):
            if isinstance(record, Events):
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


def _unseen_from(record: Routed, state: State) -> int:
    """The first row that is not a repeat. A router that restarts sends some records again."""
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


class _Step:
    """The work of one record of the keyed topic."""

    def __init__(
        self,
        stream: Stream,
        progress: _ShardState,
        clock: SystemClock,
        state: State,
        vocabularies: dict[str, StoredVocabulary],
    ) -> None:
        self._stream, self._progress, self._clock, self._state = stream, progress, clock, state
        self._vocabularies, self._first_sequence = vocabularies, progress.sequence
        self.messages: list[ChangeMessage] = []

    def _joiner(self, model: str, terms: Terms) -> Joiner:
        if model not in self._vocabularies:
            self._vocabularies[model] = StoredVocabulary(model, self._state)
        names, assumption = self._vocabularies[model], None
        names.vocabulary.merges_booleans = not terms.declares_classes
        if terms.assume:
            assumption = assumption_of(names.vocabulary, *terms.assume, terms.when_predicted)
            names.save(self._state)
        hidden = OtherVersions(names.vocabulary, terms.positive) if terms.is_sampled else None
        state = StateStore(self._state)
        return Joiner(state, model, terms.horizon, assumption, terms.keep_ids, hidden)

    def sweep(self, model: str, terms: Terms) -> bool:
        """Settle ids that have fallen due. Returns whether more are left."""
        progress, joiner = self._progress, self._joiner(model, terms)
        if joiner.next_due() > self._clock.confirmed:
            return False
        due, progress.sequence = joiner.sweep(self._clock, progress.sequence, _MAX_IDS)
        if due.changes or due.totals:
            self._publish_joined(model, due)
        return joiner.next_due() <= self._clock.confirmed

    def join(self, record: Events, start: int) -> None:
        """Apply a record's events from `start` on."""
        progress, terms, batch = self._progress, record.terms, record.batch(start)
        joiner, names = self._joiner(record.model, terms), self._vocabularies[record.model]
        limits = Limits.model_construct(classes=terms.classes, segment_values=_SEGMENT_VALUES)
        rows = encode_batch(
            batch, names.vocabulary, limits, names.admit_version, terms.scores, progress.sequence
        )
        names.save(self._state)
        progress.sequence += 2 * len(rows)
        joined = join(batch, rows, joiner, self._clock)
        if joined.rejected:
            row = int(batch.row_errors.rejected()[0])
            where = record.topic, record.partition, record.offsets[start + row]
            text = "%d records are past a limit, the first at %s[%d] offset %d: %s"
            log.warning(text, sum(joined.rejected.values()), *where, batch.row_errors.fault(row))
        self._publish_joined(record.model, joined, record.topic)

    def _publish_joined(self, model: str, joined: Joined, topic: str = "") -> None:
        changes, delays = joined.changes, np.array(joined.delays, "<f8")
        # A message ends after a +1, so that no prediction's move is cut in two.
        ends = np.append(0, np.flatnonzero(changes.sign > 0) + 1 if changes else []).astype(int)

        def build(part: slice) -> dict[str, Any]:
            piece: dict[str, Any] = {"delays": delays[part].tobytes()}
            span = ends.take([part.start, part.stop], mode="clip")
            if changes and (own := changes.take(slice(*span))):
                piece |= {"changes": own, **self._vocabularies[model].used_by(own)}
            return piece

        class_name = self._vocabularies[model].class_name
        totals: dict[str, Any] = {
            "events": joined.events,
            "rejected": joined.rejected,
            "totals": joined.totals,
            "held": [(arrived, class_name(code), change) for arrived, code, change in joined.held],
        }
        for piece in repartition_messages.fitted(build, 0, max(len(delays), len(ends) - 1)):
            self.publish(model, topic=topic, **piece, **totals)
            totals = {}

    def publish(self, model: str, **fields: Any) -> None:
        """Add a message."""
        progress = self._progress
        position, previous = (progress.offset, len(self.messages)), progress.published
        sequences = self._first_sequence, progress.sequence
        self.messages.append(
            ChangeMessage(
                self._stream, position, previous, progress.clock, *sequences, model, **fields
            )
        )
        progress.published, self._first_sequence = position, progress.sequence
