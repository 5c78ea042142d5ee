"""The first answer to each idempotency key."""

import msgspec

from monitor.events.row_errors import Receipt
from monitor.storage.rocks import Database

KEPT_FOR = 86400.0
_RECEIPT = b"i"
_QUEUE = b"receipts"
_MAX_A_STEP = 20_000


def recall(database: Database, key: bytes) -> Receipt | None:
    """The answer that a key was given."""
    stored = database.note(_RECEIPT + key)
    return None if stored is None else msgspec.msgpack.decode(stored, type=Receipt)


def remember(database: Database, key: bytes, receipt: Receipt, now: float) -> None:
    """Keep an answer, as part of the next commit."""
    database.set_note(_RECEIPT + key, msgspec.msgpack.encode(receipt))
    database.enqueue(_QUEUE, now, key)


def expire(database: Database, now: float) -> None:
    """Forget old answers."""
    for _ in range(_MAX_A_STEP):
        time = database.earliest(_QUEUE)
        if time is None or time + KEPT_FOR > now:
            return
        database.set_note(_RECEIPT + database.dequeue(_QUEUE), None)
