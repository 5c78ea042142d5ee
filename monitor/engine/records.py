"""The small, changing facts about a model, which are stored whole with each commit."""

import math

from msgspec import Struct
from msgspec.structs import replace

from monitor.counting.counts.activity import Activity
from monitor.counting.counts.changes import Gap


class AggregatorRecord(Struct):
    """What an aggregator counts and, if it began in mid-stream, from when."""

    shape: str
    first_sequences: dict[int, int] = {}
    started: float | None = None
    filled: bool = False
    """Whether it was filled from history, and so goes on as history does."""
    key: str | None = None
    """The name that it is stored under, if that is not its own."""
    reach: float = math.inf
    """For how many seconds it holds a prediction."""
    gaps: list[Gap] = []
    """The predictions that it did not take, while it was set aside."""

    def counts_like(self, other: "AggregatorRecord") -> bool:
        """Whether both have counted the same predictions in the same way."""
        return replace(self, key=None) == replace(other, key=None)


class SetAside(Struct):
    """An aggregator that has left the config.

    It takes no new predictions, but it still takes the outcomes of those that it has.
    """

    name: str
    record: AggregatorRecord
    since: float
    next_sequences: dict[int, int]


class ModelRecord(Struct):
    """A model's state, apart from its ids, its vocabulary and its aggregators' chunks."""

    activity: Activity
    clock: float
    """The time that the aggregators in memory have been advanced to."""
    aggregators: dict[str, AggregatorRecord] = {}
    set_aside: dict[str, SetAside] = {}
    """By the name that each is stored under."""
    next_sequences: dict[int, int] = {}
    """For each source of events, a sequence number above all that it has sent."""
    last_seen: dict[int, float] = {}
    last_predicted: dict[int, float] = {}
    """Both by version code. An outcome counts as seeing its version."""
    retired: set[int] = set()
    """The versions that only a new prediction makes live again."""
    backfills: int = 0
    backfilled_at: float = -math.inf
    """How many batches of old events have come, and when the last did."""
    backfilled: dict[int, bool] = {}
    """The versions with no live event since a backfill, and whether each had one before it."""
    unloaded: dict[int, float] = {}
    """The versions that are only in the store, each with the time that it was advanced to."""
    scored_class: str | None = None
    """The class whose probability the stored scores are."""

    @property
    def stored_names(self) -> set[str]:
        """The names that its aggregators are stored under, with those that are set aside."""
        in_use = (record.key or name for name, record in self.aggregators.items())
        return {*self.set_aside, *in_use}
