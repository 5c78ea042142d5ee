"""Every key of data format 3. Values are MessagePack, by `codec`.

Each constant is a whole key or the first bytes of a family of keys. "By model" means that the
model's name follows those bytes.

A change to a key or a stored type needs a new format number and a step in `migrations`.
"""

import struct

FORMAT = 3

METADATA_FAMILY = "notes"

# In both column families.
COMMIT = b"\xff\xffc"
"""A commit's marker, followed by its number. See `commits`."""

# The column family of ids. An id's key is `of(model)` and the id, and its value the join's `Entry`.
# It begins with the length of the model's name, which is never 0xffff, so it cannot clash with the
# keys below.
STREAM_COUNT = b"\xff\xffn"
"""How many streams of workers' changes have been seen."""
STREAM = b"\xff\xffs"
"""By stream: how far its changes have been applied."""
REFUSED = b"\xff\xffr"
"""By stream, model and prediction: how it is still counted after a limit refused its change."""
SQL_COUNTED = b"\xff\xffq"
"""By a hash of source, model, version and id: a prediction that a SQL source has counted."""

# The column family of metadata.
FORMAT_NUMBER = b"f"
ENGINE = b"e"
"""The clock, and the rows that named no known model."""
DISCOVERED = b"d"
"""The names of the models that events have brought, which the config does not declare."""
MODEL = b"m"
VOCABULARY = b"v"
PLACES = b"t"
"""By model: how much traffic each segment value has had, and which have given up their places."""
CHUNK = b"k"
"""One immutable part of an aggregator's state: see `chunk`."""
QUEUE = b"q"
"""By queue and time: ids to expire or assume, and receipts to forget."""
RECEIPT = b"i"
"""By idempotency key: the answer that the request got."""
ALERT_STATUS, REJECTED_ROWS, KNOWN_CLASSES = b"a[", b"ar", b"ac"
LISTENING = b"al"
"""Since when the monitor has been taking events, for the rules on silence."""
INCIDENT = b"ai"
"""By serial number: one firing of an alert."""
PENDING_NOTIFICATION, FIRING_NOTIFICATION, NOTIFICATION_SERIAL = b"no", b"nf", b"ns"
PENDING_REQUEST, PENDING_BODY = b"pr", b"pb"
"""A large request that is being counted in pieces."""
KAFKA_OFFSETS = b"o"
"""By consumer group: the offsets that have been counted."""
SQL_POSITION = b"S"
"""By source and cursor column: where the next scan starts.

With a number after that: a chunk of the checksums of rows that have already been read.
"""
ORDER, ORDER_BODY, ORDER_RESULT = b"wo", b"wb", b"wr"
"""By consumer group and id: a retract or forget that workers must carry out, and their result."""
SCRUB = b"z"
"""Exists for as long as the database's files may still hold text that a user had forgotten."""

# The names of queues. The first two exist once for each model, and come after `of(model)`.
HORIZON_QUEUE, ASSUME_QUEUE, RECEIPT_QUEUE = b"h", b"a", b"receipts"

# Numbers in keys are big-endian and unsigned, so that they sort as bytes.
_PART, _ZERO = struct.Struct(">QQ"), 1 << 63


def of(name: str) -> bytes:
    """A name as part of a key. Its length comes first, so it is never a prefix of another name."""
    key = name.encode()
    return len(key).to_bytes(2) + key


def aggregator(model: str, name: str, version: int | None = None) -> bytes:
    """The start of the keys of an aggregator's chunks: for one version, or for all."""
    return CHUNK + of(model) + of(name) + (b"" if version is None else version.to_bytes(4))


def chunk(prefix: bytes, number: int, serial: int = 0) -> bytes:
    """The key of one part of a chunk. `prefix` is that of one version's aggregator."""
    return prefix + _PART.pack(number + _ZERO, serial)


def chunk_numbers(key: bytes) -> tuple[int, int]:
    """The `number` and `serial` at the end of a chunk's key."""
    number, serial = _PART.unpack(key[-_PART.size :])
    return number - _ZERO, serial
