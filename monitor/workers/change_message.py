"""What a worker publishes: one model's changes, by column, and where in the log they came from."""

from collections.abc import Sequence
from itertools import groupby

import msgspec
import numpy as np
from msgspec import Struct

from monitor.counts.changes import Changes

# Little-endian whatever the machine. `slices` and `class_bins` have several values a row.
_TYPES = {
    "actual": "<i2",
    "before": "<i2",
    "predicted": "<i2",
    "bin": "<u2",
    "version": "<i4",
    "time": "<f8",
    "outcome_time": "<f8",
    "mark": "<i8",
    "matched": "<i8",
    "slices": "<u2",
    "class_bins": "<u2",
}
_SIZES = {name: np.dtype(kind).itemsize for name, kind in _TYPES.items()}
Position = tuple[int, int]  # an offset, and which of the bulletins that its record gave rise to


class Stream(Struct, frozen=True, array_like=True):
    """One partition's bulletins. `began` tells its state from any that it had before."""

    group: str
    partition: int
    began: float


class ChangeMessage(Struct, tag="changes/1", omit_defaults=True):
    """Codes and marks are the stream's own. The names of the codes in use come along."""

    stream: Stream
    position: Position
    previous: Position | None
    """The position of the bulletin before, so that a gap shows."""
    clock: float
    first_mark: int
    """No earlier bulletin has a prediction with this mark or a later one."""
    next_mark: int
    model: str
    """Empty for rows that named no known model."""
    rows: int = 0
    widths: dict[str, int] = {}
    columns: dict[str, bytes] = {}
    classes: dict[int, str] = {}
    versions: dict[int, str] = {}
    slices: dict[int, tuple[str, str]] = {}
    events: dict[str, int] = {}
    rejected: dict[str, int] = {}
    tally: dict[str, int] = {}
    delays: bytes = b""
    topic: str = ""
    """Where the events came from. Empty for what the clock caused."""
    lost: int = 0

    def __post_init__(self) -> None:
        for name, size in _SIZES.items():
            if len(self.columns.get(name, b"")) != self.rows * size * self.widths.get(name, 1):
                raise ValueError(f"the column {name} does not have {self.rows} rows")


decode = msgspec.msgpack.Decoder(ChangeMessage).decode


def pack(changes: Changes) -> tuple[dict[str, int], dict[str, bytes]]:
    """A bulletin's `widths` and `columns`."""
    arrays = {name: getattr(changes, name).astype(kind) for name, kind in _TYPES.items()}
    widths = {name: array.shape[1] for name, array in arrays.items() if array.ndim > 1}
    return widths, {name: array.tobytes() for name, array in arrays.items()}


def unpack(bulletins: Sequence[ChangeMessage]) -> Changes:
    """The rows of several bulletins, each of which has some."""
    parts = []
    for widths, alike in groupby(bulletins, lambda bulletin: bulletin.widths):
        run = list(alike)
        rows = sum(bulletin.rows for bulletin in run)
        arrays = {}
        for name, kind in _TYPES.items():
            flat = np.frombuffer(b"".join([bulletin.columns[name] for bulletin in run]), kind)
            arrays[name] = flat.reshape(rows, widths[name]) if name in widths else flat
        parts.append(Changes(**arrays))
    return parts[0] if len(parts) == 1 else Changes.concatenate(parts)
