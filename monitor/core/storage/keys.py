"""Every key of data format 3. Values are MessagePack, by `codec`.

A change to a key or a stored type needs a new format number and a step in `migrations`.
"""

import struct

FORMAT = 3

METADATA_FAMILY = "notes"

# In both column families.
COMMIT = b"\xff\xffc"
"""By number: see `commits`."""

# The column family of ids. An id's key is `of(model)` and the id, and its value the join's `Entry`.
# No model's name is 65,535 bytes long, so no id's key begins like these.
STREAM_COUNT = b"\xff\xffn"
"""How many streams of workers' changes have been seen."""
STREAM = b"\xff\xffs"
"""By stream: how far its changes have been applied."""
REFUSED = b"\xff\xffr"
"""By stream, model and prediction: what is counted for it, where a limit refused a change."""
SQL_COUNTED = b"\xff\xffq"
"""By a hash of source, model, version and id: a prediction that a SQL source has counted."""

# The column family of metadata.
FORMAT_NUMBER = b"f"
ENGINE = b"e"
"""The clock, and the rows that named no known model."""
MODEL = b"m"
VOCABULARY = b"v"
PLACES = b"t"
"""By model: how much traffic each segment value has had, and which have given up their places."""
CHUNK = b"k"
"""One immutable part of an aggregator's state: see `chunk`."""
QUEUE = b"q"
"""By queue and time: ids to expire or assume, and receipts to forget."""
RECEIPT = b"i"
"""By idempotency key."""
ALERT_STATUS, REJECTED_ROWS, KNOWN_CLASSES = b"a[", b"ar", b"ac"
INCIDENT = b"ai"
"""By serial number."""
PENDING_NOTIFICATION, FIRING_NOTIFICATION, NOTIFICATION_SERIAL = b"no", b"nf", b"ns"
PENDING_REQUEST, PENDING_BODY = b"pr", b"pb"
"""A large request that is being counted in pieces."""
KAFKA_OFFSETS = b"o"
"""By consumer group."""
SQL_POSITION = b"S"
"""By source and cursor: the floor, and under it the chunks of checksums by number."""
ORDER, ORDER_BODY, ORDER_RESULT = b"wo", b"wb", b"wr"
"""By consumer group and id: a retract or forget that workers must carry out, and their result."""
SCRUB = b"z"
"""Is there while the files may still hold text that has been forgotten."""

# The names of queues. A model's follow `of(model)`.
HORIZON_QUEUE, ASSUME_QUEUE, RECEIPT_QUEUE = b"h", b"a", b"receipts"

# Numbers in keys are big-endian and unsigned, so that they sort as bytes.
_PART, _ZERO = struct.Struct(">QQ"), 1 << 63


def of(name: str) -> bytes:
    """A name as part of a key. It is never the start of another name's."""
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
