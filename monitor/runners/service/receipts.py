"""The receipt that each idempotency key was first given, so that a repeat counts nothing."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from monitor.core.storage.codec import decode, encode
from monitor.core.storage.keys import RECEIPT, RECEIPT_QUEUE
from monitor.core.storage.rocks import Database
from monitor.events.row_errors import Receipt

KEPT_FOR = 86400.0
_LASTING = b"\0"
"""The prefix of the stored key of a file's or a backfill's batch, which may come again much later.

No other key begins with it, since an HTTP header cannot hold this byte.
"""
FILE_BATCH = _LASTING + b"file:"
"""The prefix of the stored key of a batch that `evalmon send` sent."""
_LASTING_KEPT_FOR = 400 * KEPT_FOR
_MAX_EXPIRED_AT_ONCE = 20_000


def stored_key(key: bytes, backfill: bool, token_models: Sequence[str]) -> bytes:
    """What a request's `Idempotency-Key` is stored as.

    Tokens that are limited to different models have separate keys, so that one team's `batch-1`
    cannot pass for another's. A file's key comes from its content, and needs no such care.
    """
    if (_LASTING + key).startswith(FILE_BATCH):
        return _LASTING + key
    team = ",".join(token_models).encode() + b"\n" if token_models else b""
    return _LASTING * backfill + team + key


def former_backfill_key(query_string: bytes, body: bytes) -> bytes:
    """The key of a backfill's batch in data that was stored before keys named the whole file.

    These are hashes, so they cannot be migrated in advance.
    """
    return _LASTING + sha256(query_string + b" " + body).hexdigest().encode() + b"-1"


def recall(database: Database, key: bytes) -> Receipt | None:
    """The receipt that a key was given, if it is still kept."""
    stored = database.metadata(RECEIPT + key)
    first: Receipt | None = None if stored is None else decode(stored, Receipt)
    return first and replace(first, repeated=key.startswith(_LASTING))


def remember(database: Database, key: bytes, receipt: Receipt, now: float) -> None:
    """Keep a key's receipt, as part of the next commit."""
    if key.startswith(_LASTING):
        if not receipt.accepted:
            return  # so that it can be sent again once the config is mended
        # There is one queue, which expires keys after KEPT_FOR, so these are dated forward.
        now += _LASTING_KEPT_FOR - KEPT_FOR
    database.set_metadata({RECEIPT + key: encode(receipt)})
    database.enqueue(RECEIPT_QUEUE, now, key)


def expire(database: Database, now: float) -> None:
    """Delete the receipts that have been kept long enough, a limited number in each call."""
    for _ in range(_MAX_EXPIRED_AT_ONCE):
        time = database.earliest(RECEIPT_QUEUE)
        if time is None or time + KEPT_FOR > now:
            return
        database.set_metadata({RECEIPT + database.dequeue(RECEIPT_QUEUE): None})
