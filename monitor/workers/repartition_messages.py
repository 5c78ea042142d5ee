"""The records of the keyed topic.

A parcel holds everything that its result depends on, the time and the config included. So a shard
is a pure function of its partition, and a replay gives the same changes at the same offsets.
"""

from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from monitor.config.schema import Config
from monitor.events import columns
from monitor.events.batch import Batch
from monitor.events.columns import Coded
from monitor.events.row_errors import RowErrors

# Half of what brokers accept by default.
MAX_BYTES = 500_000
Names = list[str | None]
T = TypeVar("T")
encode = msgspec.msgpack.Encoder().encode


class Terms(Struct, frozen=True, array_like=True):
    """The part of a model's config that the join follows."""

    horizon: float
    assume: tuple[str, float] | None
    scores: bool
    classes: int

    @classmethod
    def of(cls, config: Config, name: str) -> Self:
        """A model's terms."""
        model, assumed = config.models[name], None
        if assume := model.outcomes.assume:
            assumed = (model.class_named(assume.class_) or assume.class_, assume.after)
        return cls(model.outcomes.horizon, assumed, model.scores, config.limits.classes)


class Tick(Struct, tag="tick/1"):
    """Moves a partition's clock, so that ids fall due with no traffic."""

    now: float
    models: dict[str, Terms]


class Routed(Struct):
    """Something about records of one input partition. `offsets` rise."""

    now: float
    model: str
    topic: str
    partition: int
    offsets: list[int]


class Rejects(Routed, tag="rejects/1"):
    """Poison records, with the code of each one's fault."""

    codes: list[str]


class Loss(Routed, tag="loss/1"):
    """Records that retention removed, from the one offset on."""

    records: int


class Events(Routed, tag="events/1"):
    """Valid events, by column. NaN is an absent score."""

    terms: Terms
    ids: Names
    time: list[float]
    version: Names
    predicted: Names
    actual: Names
    score: list[float] | None
    class_scores: dict[str, list[float]]
    segments: dict[str, Names]

    def batch(self, start: int) -> Batch:
        """The rows from `start` on."""
        rows = len(self.offsets) - start
        row_errors = RowErrors(rows)

        def coded(names: Names) -> Coded:
            return columns.categories(names[start:], rows, lambda name: name, row_errors)

        return Batch(
            ids=self.ids[start:],
            time=np.array(self.time[start:]),
            version=coded(self.version),
            predicted=coded(self.predicted),
            actual=coded(self.actual),
            score=None if self.score is None else np.array(self.score[start:]),
            class_scores={name: np.array(own[start:]) for name, own in self.class_scores.items()},
            segments={name: coded(own) for name, own in self.segments.items()},
            row_errors=row_errors,
        )


def columns_of(batch: Batch, rows: Any) -> dict[str, Any]:
    """Some rows of a batch, as the columns of `Events`."""

    def names(column: Coded) -> Names:
        return [column.names[code] for code in column.codes[rows].tolist()]

    return {
        "ids": [batch.ids[row] for row in rows.tolist()] if batch.ids else [None] * len(rows),
        "time": batch.time[rows].tolist(),
        "version": names(batch.version),
        "predicted": names(batch.predicted),
        "actual": names(batch.actual),
        "score": None if batch.score is None else batch.score[rows].tolist(),
        "class_scores": {name: own[rows].tolist() for name, own in batch.class_scores.items()},
        "segments": {name: names(own) for name, own in batch.segments.items()},
    }


RepartitionMessage = Tick | Rejects | Loss | Events
decode = msgspec.msgpack.Decoder(RepartitionMessage).decode


def fitted(build: Callable[[slice], T], start: int, stop: int) -> Iterator[T]:
    """What `build` makes of a range of rows, halved until each piece fits in a record."""
    piece = build(slice(start, stop))
    if stop - start > 1 and len(encode(piece)) > MAX_BYTES:
        middle = (start + stop) // 2
        yield from fitted(build, start, middle)
        yield from fitted(build, middle, stop)
    else:
        yield piece
