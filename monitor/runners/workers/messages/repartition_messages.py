"""The records of the keyed topic.

A record holds everything that its result depends on, the time and the config included. So a shard
is a pure function of its partition, and a replay gives the same changes at the same offsets.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Self, TypeVar
from zlib import crc32

import msgspec
from msgspec import Struct

from monitor.config.schema import Config
from monitor.core.storage import codec
from monitor.events.batch import Batch
from monitor.events.vocabulary import OTHER

# Half of what brokers accept by default.
MAX_BYTES = 500_000
Names = list[str | None]
T = TypeVar("T")
encode = codec.encode


class Terms(Struct, frozen=True, array_like=True):
    """The part of a model's config that the join follows."""

    horizon: float
    assume: tuple[str, float] | None
    scores: bool
    classes: int
    when_predicted: list[str] = []
    keep_ids: bool = False
    declares_classes: bool = False
    is_sampled: bool = False
    positive: str | None = None
    precedence: list[list[str]] = []

    @classmethod
    def of(cls, config: Config, name: str) -> Self:
        """The terms of a model, or of a pattern."""
        model, assumed, when_predicted = config.settings_of(name), None, []
        assert model
        if assumption := model.assumption:
            assumed, when_predicted = (
                (assumption.actual, assumption.after),
                assumption.when_predicted,
            )
        limit, declares = config.limits.classes, bool(model.classes)
        return cls(
            model.outcomes.horizon,
            assumed,
            model.scores,
            limit,
            when_predicted,
            model.keeps_ids,
            declares,
            bool(model.outcomes.sampled_by),
            model.positive_class,
            model.outcomes.ranks,
        )


class Tick(Struct, tag="tick/1"):
    """Moves a partition's clock, so that ids fall due with no traffic."""

    now: float
    models: dict[str, Terms]
    patterns: dict[str, Terms] = {}
    """The terms of the models that are not declared, which only the shards know by name."""


class _FromTopic(Struct, kw_only=True):
    topic_id: str = ""
    """Kafka's id of the input topic, if the brokers give one."""


class Routed(_FromTopic):
    """The base of the messages about one input partition's records, whose `offsets` ascend."""

    now: float
    model: str
    topic: str
    partition: int
    offsets: list[int]


class Rejects(Routed, tag="rejects/1"):
    """Poison records, with the code of each one's fault."""

    codes: list[str]
    unknown_actuals: list[bool] = []
    """For each, whether its true class is outside the declared ones."""


class Loss(Routed, tag="loss/1"):
    """Says that retention removed `records` input records, starting at the only offset given."""

    records: int


class Events(Routed, tag="events/1"):
    """Valid events, by column. NaN is an absent score."""

    terms: Terms
    id_texts: Names = msgspec.field(name="ids")
    time: list[float]
    version: Names
    predicted: Names
    actual: Names
    score: list[float] | None
    class_scores: dict[str, list[float]]
    segments: dict[str, Names]
    values: dict[str, list[float]] = {}
    ranking: dict[str, Names] | None = None

    def batch(self, start: int) -> Batch:
        """The rows from `start` on."""
        return Batch.from_lists(msgspec.structs.asdict(self)).take(slice(start, None))


class _Order(Struct, kw_only=True):
    """One piece of a request from `serve`. A shard carries it out once, however often it comes."""

    id: str
    model: str
    terms: Terms
    now: float = 0.0
    piece: int = 0
    pieces: int = 1


class Retract(_Order, tag="retract/1", kw_only=True):
    """Delete some ids, and take their predictions out of the counts."""

    ids: list[str]
    dry_run: bool = False


class Forget(_Order, tag="forget/1", kw_only=True):
    """Delete some names, or all of a model. Each partition gets one piece, numbered as it is."""

    everything: bool = False
    versions: list[str] = []
    classes: list[str] = []
    segment: str | None = None
    value: str | None = None
    """The segment's value, or None for all of them."""
    counted_as_other: bool = False
    """Whether the value had no place at `serve`, so that its predictions are in `__other__`."""

    def slice_after(self, name: tuple[str, str] | None) -> tuple[str, str] | None:
        """What a segment value is called once this is done. None if it counts no more."""
        if name is None or name[0] != self.segment or self.value not in (None, name[1]):
            return name
        return (name[0], OTHER) if self.counted_as_other else None


RepartitionMessage = Tick | Rejects | Loss | Events | Retract | Forget
decode = msgspec.msgpack.Decoder(RepartitionMessage).decode


def partitions_of(
    model: str, ids: Iterable[str | None], partitions: int, without_id: int = 0
) -> list[int]:
    """The partition of each id. Stored ids are found again by this hash, so it never changes."""
    seed = crc32(model.encode() + b"\0")
    return [crc32(id_.encode(), seed) % partitions if id_ else without_id for id_ in ids]


def fitted(build: Callable[[slice], T], start: int, stop: int) -> Iterator[T]:
    """Call `build` on a range of rows, halving the range until each result fits in a record."""
    piece = build(slice(start, stop))
    if stop - start > 1 and len(encode(piece)) > MAX_BYTES:
        middle = (start + stop) // 2
        yield from fitted(build, start, middle)
        yield from fitted(build, middle, stop)
    else:
        yield piece
