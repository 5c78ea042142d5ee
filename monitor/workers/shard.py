"""The second step: the join for one partition of the keyed topic."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from monitor.config.schema import Limits
from monitor.counts.changes import Changes
from monitor.engine import coding
from monitor.engine.joining import joined
from monitor.join import payload
from monitor.join.joiner import Joiner
from monitor.join.matcher import Assumption, Matcher
from monitor.join.store import model_prefix
from monitor.sources.kafka import report_loss
from monitor.workers import change_message, repartition_messages, store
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
_HEAD, _SEEN = b"h", b"s"
_MAX_IDS = 10_000
# `serve` applies the config's limit. A value must reach it by name from every partition.
_SEGMENT_VALUES = 10_000


class _Head(Struct, array_like=True):
    began: float
    clock: float = 0.0
    offset: int = -1
    mark: int = 0
    published: Position | None = None


class Shard:
    """Everything that lasts is in the state. `overdue` says that a tick left some ids to settle."""

    def __init__(self, group: str, topic: str, partition: int) -> None:
        self._group, self._topic, self._partition = group, topic, partition
        self._head: _Head | None = None
        self._words: dict[str, StoredVocabulary] = {}
        self.overdue = False

    def take(self, parcel: RepartitionMessage, offset: int, state: State) -> list[ChangeMessage]:
        """Apply the parcel at an offset of the partition."""
        head = store.read(state, _HEAD, _Head) or _Head(parcel.now)
        if head != self._head:  # a checkpoint was dropped, or another worker had the partition
            self._words.clear()
        missed = offset - head.offset - 1 if head.offset >= 0 else 0
        head.clock, head.offset = max(head.clock, parcel.now), offset
        step = _Step(Stream(self._group, self._partition, head.began), head, state, self._words)
        if missed > 0:
            report_loss((self._topic, self._partition), offset - missed, missed)
            step.publish("", topic=self._topic, lost=missed)
        self.overdue = False
        if isinstance(parcel, Tick):
            for name, terms in parcel.models.items():
                self.overdue |= step.sweep(name, terms)
        elif (start := _unseen_from(parcel, state)) < len(parcel.offsets):
            if isinstance(parcel, Events):
                step.sweep(parcel.model, parcel.terms)
                step.join(parcel, start)
            elif isinstance(parcel, Loss):
                step.publish("", topic=parcel.topic, lost=parcel.records)
            else:
                rejected = dict(Counter(parcel.codes[start:]))
                step.publish(parcel.model, topic=parcel.topic, rejected=rejected)
        store.write(state, _HEAD, head)
        self._head = head
        return step.bulletins


def _unseen_from(parcel: Routed, state: State) -> int:
    """The first row that is not a repeat. A router that restarts sends some records again."""
    origin = [type(parcel).__name__, parcel.model, parcel.topic, parcel.partition]
    key = _SEEN + msgspec.msgpack.encode(origin)
    seen = store.read(state, key) or 0
    store.write(state, key, max(seen, parcel.offsets[-1] + 1))
    return bisect_left(parcel.offsets, seen)


class _Step:
    """The work of one parcel."""

    def __init__(
        self, stream: Stream, head: _Head, state: State, words: dict[str, StoredVocabulary]
    ) -> None:
        self._stream, self._head, self._state, self._words = stream, head, state, words
        self._first_mark = head.mark
        self.bulletins: list[ChangeMessage] = []

    def _joiner(self, model: str, terms: Terms) -> Joiner:
        if model not in self._words:
            self._words[model] = StoredVocabulary(model, self._state)
        words, assumption = self._words[model], None
        if terms.assume:
            assumption = Assumption(words.vocabulary.class_code(terms.assume[0]), terms.assume[1])
            words.save(self._state)
        return Joiner(StateStore(self._state), model_prefix(model), terms.horizon, assumption)

    def sweep(self, model: str, terms: Terms) -> bool:
        """Settle ids that have fallen due. Returns whether more are left."""
        head, joiner = self._head, self._joiner(model, terms)
        if joiner.next_due() > head.clock:
            return False
        rule = joiner.rule()
        head.mark = joiner.sweep(rule, head.clock, head.mark, _MAX_IDS)
        if rule.moves or rule.tally:
            self._publish_join(model, rule, payload.unpack(rule.moves) if rule.moves else None)
        return joiner.next_due() <= head.clock

    def join(self, parcel: Events, start: int) -> None:
        """Apply a parcel's events from `start` on."""
        head, terms, batch = self._head, parcel.terms, parcel.batch(start)
        joiner, words = self._joiner(parcel.model, terms), self._words[parcel.model]
        limits = Limits.model_construct(classes=terms.classes, segment_values=_SEGMENT_VALUES)
        rows = coding.code(
            batch, words.vocabulary, limits, words.admit_version, terms.scores, head.mark
        )
        words.save(self._state)
        head.mark += 2 * len(rows)
        rule = joiner.rule()
        changes, events = joined(batch, rows, joiner, rule, head.clock)
        if rejected := dict(batch.row_errors.by_code()):
            row = int(batch.row_errors.rejected()[0])
            where = parcel.topic, parcel.partition, parcel.offsets[start + row]
            text = "%d records are past a limit, the first at %s[%d] offset %d: %s"
            log.warning(text, sum(rejected.values()), *where, batch.row_errors.fault(row))
        self._publish_join(
            parcel.model, rule, changes, topic=parcel.topic, events=events, rejected=rejected
        )

    def _publish_join(
        self, model: str, rule: Matcher, changes: Changes | None, topic: str = "", **totals: Any
    ) -> None:
        delays = np.array(rule.delays, "<f8")
        totals["tally"] = dict(rule.tally)
        for piece in self._pieces(model, changes, delays):
            self.publish(model, topic=topic, **piece, **totals)
            totals = {}

    def _pieces(self, model: str, changes: Changes | None, delays: Any) -> Iterator[dict[str, Any]]:
        def build(part: slice) -> dict[str, Any]:
            piece: dict[str, Any] = {"delays": delays[part].tobytes()}
            if changes is not None and len(rows := changes.take(part)):
                piece["widths"], piece["columns"] = change_message.pack(rows)
                piece |= {"rows": len(rows), **self._words[model].used_by(rows)}
            return piece

        return repartition_messages.fitted(build, 0, max(len(delays), len(changes or ())))

    def publish(self, model: str, **fields: Any) -> None:
        """Add a bulletin."""
        head = self._head
        position, previous = (head.offset, len(self.bulletins)), head.published
        marks = self._first_mark, head.mark
        self.bulletins.append(
            ChangeMessage(self._stream, position, previous, head.clock, *marks, model, **fields)
        )
        head.published, self._first_mark = position, head.mark
