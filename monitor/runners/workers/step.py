"""What a shard does with one record of the keyed topic, and the messages that it publishes."""

import logging
import math
from typing import Any

import numpy as np
from msgspec import Struct

from monitor.config.schema import Limits
from monitor.core.clock import MAX_STEP, SystemClock, UnconfirmedJump
from monitor.counting.counts.changes import RETRACTION
from monitor.counting.join.joined import Joined
from monitor.counting.join.joiner import Joiner, assumption_of
from monitor.counting.join.other_versions import OtherVersions
from monitor.engine.encode import encode_batch
from monitor.engine.joining import join
from monitor.runners.workers import store
from monitor.runners.workers.messages import repartition_messages
from monitor.runners.workers.messages.change_message import ChangeMessage, Position, Reply, Stream
from monitor.runners.workers.messages.repartition_messages import Events, Forget, Retract, Terms
from monitor.runners.workers.store import State, StateStore
from monitor.runners.workers.stored_vocabulary import StoredVocabulary

log = logging.getLogger("evalmon")
_REPLY, _GENERATION, _TO_PURGE = b"r", b"g", b"p"
_MAX_IDS = 10_000
# `serve` applies the config's limit. A value must reach it by name from every partition.
_SEGMENT_VALUES = 10_000


class Progress(Struct, array_like=True):
    """How far a partition has been joined.

    `began` is the time of its first record, and `offset` is the offset of its last. `sequence` is
    the next sequence number, and `published` is the position of its last change message. `clock`,
    `steady` and `doubt` are the stored fields of its `SystemClock`.
    """

    began: float
    clock: float = 0.0
    offset: int = -1
    sequence: int = 0
    published: Position | None = None
    steady: float | None = None
    doubt: UnconfirmedJump | None = None

    def moved(self, now: float) -> SystemClock:
        """Move the stored clock to a record's time, and return it.

        The clock depends on the records alone, so a replay sees the same times.
        """
        clock = SystemClock(self.clock or -math.inf)
        clock.steady, clock.doubt = self.steady or self.clock, self.doubt
        # Routers take turns, so their times are a little out of order. 0 is no time at all.
        clock.move(self.clock if not now or 0 < self.clock - now <= MAX_STEP else now)
        self.clock, self.steady, self.doubt = clock.now, clock.steady, clock.doubt
        return clock


class Step:
    """The work of one record of the keyed topic."""

    def __init__(
        self,
        stream: Stream,
        progress: Progress,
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
        ids = StateStore(self._state)
        return Joiner(
            ids,
            self._id_space(model),
            terms.horizon,
            assumption,
            terms.keep_ids,
            hidden,
            terms.precedence,
        )

    def _generation(self, model: str) -> int:
        """How many times everything of a model has been forgotten."""
        return store.read(self._state, _GENERATION + model.encode()) or 0

    def _id_space(self, model: str) -> str:
        """The name that a model's ids are stored under."""
        return f"{model}\0{generation}" if (generation := self._generation(model)) else model

    def has_ids(self, model: str, terms: Terms) -> bool:
        """Whether any id of a model has yet to be settled."""
        return self._joiner(model, terms).next_due() < math.inf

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

    def obey(self, order: Retract | Forget) -> None:
        """Carry out a piece of an order and reply. One that comes again gets the same reply."""
        key = _REPLY + f"{order.id}/{order.piece}".encode()
        if (reply := store.read(self._state, key, Reply)) is None:
            reply = Reply(order.id, order.piece, order.pieces)
            if isinstance(order, Retract):
                reply.ids, reply.predictions = self._retract(order)
            else:
                self._forget(order)
            store.write(self._state, key, reply)
        self.publish("", reply=reply)

    def _retract(self, order: Retract) -> tuple[int, int]:
        joiner = self._joiner(order.model, order.terms)
        joined, ids = joiner.retract(order.ids, self._clock, order.dry_run)
        if ids and not order.dry_run:
            self._publish_joined(order.model, joined)
        names = self._vocabularies[order.model]
        return ids, names.count_remembered(joined.changes) if joined.changes else 0

    def _forget(self, order: Forget) -> None:
        state, model = self._state, order.model
        self._joiner(model, order.terms)  # loads the vocabulary
        self._vocabularies.pop(model).forget(order, state)
        if order.everything:
            # There may be too many ids for one checkpoint, so they are left for `purge`.
            abandoned = [*(store.read(state, _TO_PURGE) or ()), self._id_space(model)]
            store.write(state, _TO_PURGE, abandoned)
            store.write(state, _GENERATION + model.encode(), self._generation(model) + 1)
            self.publish(model, afresh=True)
        self._ask_for_scrub()

    def purge(self) -> bool:
        """Delete some ids of models that were forgotten whole. Returns whether more are left."""
        if not (abandoned := store.read(self._state, _TO_PURGE)):
            return False
        # With no horizon, every id is due and is deleted. What that changes is not published.
        joiner = Joiner(StateStore(self._state), abandoned[0], -math.inf, None)
        joiner.sweep(self._clock, 0, _MAX_IDS)
        if joiner.next_due() == math.inf:
            store.write(self._state, _TO_PURGE, abandoned := abandoned[1:])
            self._ask_for_scrub()
        return bool(abandoned)

    def _ask_for_scrub(self) -> None:
        store.write(self._state, store.SCRUBS, (store.read(self._state, store.SCRUBS) or 0) + 1)

    def _publish_joined(self, model: str, joined: Joined, topic: str = "") -> None:
        """Publish a join's result, in as many messages as its size needs."""
        changes, delays = joined.changes, np.array(joined.delays, "<f8")
        # A message ends after a +1 or a retraction, so that no prediction's move is cut in two.
        last_rows = (changes.sign > 0) | (changes.cause == RETRACTION) if changes else []
        ends = np.append(0, np.flatnonzero(last_rows) + 1)

        def build(part: slice) -> dict[str, Any]:
            piece: dict[str, Any] = {"delays": delays[part].tobytes()}
            span = ends.take([part.start, part.stop], mode="clip")
            if changes and (rows := changes.take(slice(*span))):
                piece |= {"changes": rows, **self._vocabularies[model].used_by(rows)}
            return piece

        class_name = self._vocabularies[model].class_name
        held = [(arrived, class_name(code), change) for arrived, code, change in joined.held]
        totals: dict[str, Any] = {
            "events": joined.events,
            "rejected": joined.rejected,
            "totals": joined.totals,
            "held": [(arrived, name, change) for arrived, name, change in held if name is not None],
        }
        for piece in repartition_messages.fitted(build, 0, max(len(delays), len(ends) - 1)):
            self.publish(model, topic=topic, **piece, **totals)
            totals = {}

    def publish(self, model: str, **fields: Any) -> None:
        """Add a `ChangeMessage` with these fields to `messages`, at the stream's next position."""
        progress = self._progress
        position, previous = (progress.offset, len(self.messages)), progress.published
        sequences = self._first_sequence, progress.sequence
        self.messages.append(
            ChangeMessage(
                self._stream, position, previous, progress.clock, *sequences, model, **fields
            )
        )
        progress.published, self._first_sequence = position, progress.sequence
