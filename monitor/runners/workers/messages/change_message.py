"""What a worker publishes: one model's changes, and where in its partition they came from."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct

from monitor.core.storage import codec
from monitor.counting.counts.changes import CORRECTION, EXPIRY, OUTCOME, PREDICTION, Changes
from monitor.events.vocabulary import EXPIRED, FIRST_CLASS, UNSEEN

Position = tuple[int, int]
"""The offset of a record of the keyed topic, and the index among the messages that it caused."""


class Stream(Struct, frozen=True, array_like=True):
    """Identifies the messages of one shard.

    `began` is the time of the shard's first record, so a shard whose state starts again has a new
    stream.
    """

    group: str
    partition: int
    began: float


class Reply(Struct, array_like=True):
    """Says that one piece of an order is done, and how many ids and predictions it retracted."""

    order: str
    piece: int
    pieces: int
    ids: int = 0
    predictions: int = 0


class ChangeMessage(Struct, tag="changes/2", omit_defaults=True):
    """Changes to one model's counts.

    Codes and sequence numbers have a meaning only within the stream, so each message carries the
    names of the codes that it uses.
    """

    stream: Stream
    position: Position
    previous: Position | None
    """The position of the message before, so that a gap shows."""
    clock: float
    first_sequence: int
    """No earlier message has a prediction with this sequence number or a later one."""
    next_sequence: int
    model: str
    """Empty for rows that named no known model."""
    changes: Changes | None = None
    classes: dict[int, str | None] = {}
    versions: dict[int, str | None] = {}
    slices: dict[int, tuple[str, str] | None] = {}
    """A name that has been forgotten is None."""
    events: dict[str, int] = {}
    rejected: dict[str, int] = {}
    totals: dict[str, int] = {}
    delays: bytes = b""
    held: list[tuple[float, str, int]] = []
    """`Joined.held`, with each class by name."""
    topic: str = ""
    """Where the events came from. Empty for what the clock caused."""
    lost: int = 0
    damaged: bool = False
    """Whether a worker has restored state that fails its checksum."""
    reply: Reply | None = None
    afresh: bool = False
    """Whether the model's ids and names were all deleted, so that its codes start again."""

    def __post_init__(self) -> None:
        if (changes := self.changes) is not None:
            arrays = [
                *(getattr(changes, name) for name in changes.arrays()),
                *changes.optional.values(),
            ]
            if len(set(map(len, arrays))) > 1:
                raise ValueError("the columns differ in length")


_RENAMED = {"first_sequence": "first_mark", "next_sequence": "next_mark", "totals": "tally"}


class _Format1(ChangeMessage, tag="changes/1", rename=_RENAMED):
    """The first release's message. It has one row for each move, with the class `before` it."""

    first_sequence: int
    next_sequence: int
    totals: dict[str, int] = {}
    rows: int = 0
    widths: dict[str, int] = {}
    columns: dict[str, bytes] = {}

    def __post_init__(self) -> None:
        if not self.rows:
            return
        types = dict.fromkeys(("actual", "before", "predicted"), "<i2") | {"version": "<i4"}
        types |= {"time": "<f8", "outcome_time": "<f8", "mark": "<i8", "matched": "<i8"}
        arrays: dict[str, Any] = {
            name: np.frombuffer(data, types.get(name, "<u2")).reshape(
                self.rows, *([self.widths[name]] if name in self.widths else [])
            )
            for name, data in self.columns.items()
        }
        before, arrays["sequence"] = arrays.pop("before"), arrays.pop("mark")
        causes = [before == UNSEEN, before >= FIRST_CLASS, arrays["actual"] == EXPIRED]
        arrays["cause"] = np.select(causes, [PREDICTION, CORRECTION, EXPIRY], OUTCOME)
        rows = np.arange(self.rows).repeat(1 + (before != UNSEEN))
        sign = np.where(np.diff(rows, append=-1), 1, -1)
        both = Changes(**arrays, sign=before, assumed=np.zeros(self.rows, bool)).take(rows)
        self.changes = replace(
            both, sign=sign, actual=np.where(sign > 0, both.actual, before[rows])
        )


decode = codec.decoder(ChangeMessage | _Format1).decode
