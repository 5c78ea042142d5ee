"""`retract` and `forget` with workers, as `serve` sees them.

The workers hold the ids and the names, so `serve` stores an order for them, in the same commit as
its own part of the work. It sends the order through the keyed topic, in pieces, and sends again
the pieces that have no reply. A kill at any moment therefore leaves all of the work or none.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from monitor.config.schema import Config
from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.store import Store, ask_for_scrub, under
from monitor.engine.lifecycle import Selection
from monitor.events.fields.booleans import spelling
from monitor.runners.workers.messages.change_message import ChangeMessage, Reply
from monitor.runners.workers.messages.repartition_messages import (
    Forget,
    Retract,
    Terms,
    fitted,
    partitions_of,
)

Order = Forget | Retract


class Progress(Struct):
    """Which pieces of an order have a reply, and the sums of those replies."""

    forget: Forget | None
    """The order itself, unless it is a retraction, which is too large to read for each batch."""
    replied: set[int] = set()
    ids: int = 0
    predictions: int = 0


def groups_with_workers(config: Config) -> list[str]:
    """The groups of the Kafka sources that hand their join to workers."""
    return [s.kafka.group for s in config.sources if s.kafka and s.kafka.changes_topic]


def retraction(config: Config, model: str, ids: list[str], dry_run: bool) -> Retract:
    """The order to retract some distinct ids, of which there is at least one."""
    terms = Terms.of(config, model)
    return Retract(id=str(time.time_ns()), model=model, terms=terms, ids=ids, dry_run=dry_run)


def erasure(config: Config, selection: Selection) -> Forget:
    """The order to forget a selection."""
    model = selection.model
    # A model that has left the config can only be forgotten whole, which needs no terms.
    terms = Terms.of(config, model) if model in config.models else Terms(0, None, False, 0)
    return Forget(
        id=str(time.time_ns()),
        model=model,
        terms=terms,
        everything=selection.everything,
        versions=selection.versions,
        classes=selection.classes,
        segment=selection.segment,
        value=selection.value,
        counted_as_other=selection.value is not None and not selection.slices,
    )


class Orders:
    """The unfinished orders of one group of workers, by id."""

    def __init__(self, store: Store, group: str) -> None:
        self._store, self._group = store, keys.of(group)
        stored = under(store, keys.ORDER + self._group)
        self._unfinished: dict[str, Progress] = {
            order_id.decode(): decode(progress, Progress) for order_id, progress in stored.items()
        }

    def _key(self, kind: bytes, order_id: str) -> bytes:
        return kind + self._group + order_id.encode()

    def place(self, order: Order) -> None:
        """Store a new order, which the group's source then sends."""
        progress = self._unfinished[order.id] = Progress(
            order if isinstance(order, Forget) else None
        )
        self._store.set_metadata(
            {
                self._key(keys.ORDER, order.id): encode(progress),
                self._key(keys.ORDER_BODY, order.id): encode(order),
            }
        )

    def __iter__(self) -> Iterator[str]:
        """The ids of the orders, oldest first."""
        return iter(self._unfinished)

    def unanswered(self, order_id: str, partitions: int) -> list[tuple[int, Order]]:
        """An order's pieces that have no reply, each with its partition of the keyed topic."""
        stored = self._store.metadata(self._key(keys.ORDER_BODY, order_id))
        order = decode(stored or b"", Order)
        pieces: list[tuple[int, Order]]
        if isinstance(order, Forget):
            pieces = [(partition, order) for partition in range(partitions)]
        else:
            pieces = list(_split(order, partitions))
        return [
            (partition, replace(piece, piece=number, pieces=len(pieces)))
            for number, (partition, piece) in enumerate(pieces)
            if number not in self._unfinished[order_id].replied
        ]

    def note_reply(self, reply: Reply) -> None:
        """Add a worker's reply. The last one replaces the order with its result."""
        progress = self._unfinished.get(reply.order)
        if progress is None or reply.piece in progress.replied:
            return
        progress.replied.add(reply.piece)
        progress.ids += reply.ids
        progress.predictions += reply.predictions
        key = partial(self._key, order_id=reply.order)
        if len(progress.replied) < reply.pieces:
            self._store.set_metadata({key(keys.ORDER): encode(progress)})
            return
        del self._unfinished[reply.order]
        result = encode(replace(progress, forget=None, replied=set()))
        self._store.set_metadata(
            {key(keys.ORDER): None, key(keys.ORDER_BODY): None, key(keys.ORDER_RESULT): result}
        )
        if progress.forget:  # the order had the forgotten names
            ask_for_scrub(self._store)

    def take_result(self, order_id: str) -> Progress | None:
        """Remove and return what the workers found, once all of them have replied."""
        key = self._key(keys.ORDER_RESULT, order_id)
        if (stored := self._store.metadata(key)) is None:
            return None
        self._store.set_metadata({key: None})
        result: Progress = decode(stored, Progress)
        return result

    def without_forgotten(self, message: ChangeMessage) -> ChangeMessage:
        """Remove from a message the names that `serve` has forgotten but its worker still has."""
        for progress in self._unfinished.values():
            order = progress.forget
            waiting = message.stream.partition not in progress.replied
            if order and order.model == message.model and waiting:
                message = _without(order, message)
        return message


def _without(order: Forget, message: ChangeMessage) -> ChangeMessage:
    if order.everything:
        return replace(
            message, changes=None, events={}, rejected={}, totals={}, delays=b"", held=[]
        )

    def class_name(name: str | None) -> str | None:
        spelt = name if not name or order.terms.declares_classes else spelling(name, order.classes)
        return None if spelt in order.classes else name

    return replace(
        message,
        held=[(at, name, change) for at, name, change in message.held if class_name(name)],
        classes={code: class_name(name) for code, name in message.classes.items()},
        versions={
            code: None if name in order.versions else name
            for code, name in message.versions.items()
        },
        slices={code: order.slice_after(name) for code, name in message.slices.items()},
    )


def _split(order: Retract, partitions: int) -> Iterator[tuple[int, Retract]]:
    def build(ids: list[str], part: slice) -> Retract:
        return replace(order, ids=ids[part])

    by_partition = defaultdict(list)
    addresses = partitions_of(order.model, order.ids, partitions)
    for id_, partition in zip(order.ids, addresses, strict=True):
        by_partition[partition].append(id_)
    for partition, ids in by_partition.items():
        for piece in fitted(partial(build, ids), 0, len(ids)):
            yield partition, piece
