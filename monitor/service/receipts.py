"""The first answer to each idempotency key."""

from dataclasses import replace

from monitor.events.row_errors import Receipt
from monitor.storage.codec import decode, encode
from monitor.storage.keys import RECEIPT, RECEIPT_QUEUE
from monitor.storage.rocks import Database

KEPT_FOR = 86400.0
BACKFILL = b"\0"
"""Begins the key of a backfill's batch, which may be sent again much later. No header has it."""
_BACKFILL_KEPT_FOR = 400 * KEPT_FOR
_MAX_A_STEP = 20_000


def recall(database: Database, key: bytes) -> Receipt | None:
    """The answer that a key was given."""
    stored = database.metadata(RECEIPT + key)
    first: Receipt | None = None if stored is None else decode(stored, Receipt)
    return first and replace(first, repeated=key.startswith(BACKFILL))


def remember(database: Database, key: bytes, receipt: Receipt, now: float) -> None:
    """Keep an answer, as part of the next commit."""
    if key.startswith(BACKFILL):
        if not receipt.accepted:
            return  # so that it can be sent again once the config is mended
        now += _BACKFILL_KEPT_FOR - KEPT_FOR
    database.set_metadata({RECEIPT + key: encode(receipt)})
    database.enqueue(RECEIPT_QUEUE, now, key)


def expire(database: Database, now: float) -> None:
    """Forget old answers."""
    for _ in range(_MAX_A_STEP):
        time = database.earliest(RECEIPT_QUEUE)
        if time is None or time + KEPT_FOR > now:
            return
        database.set_metadata({RECEIPT + database.dequeue(RECEIPT_QUEUE): None})
