"""A model's state apart from its ids: what a store keeps, and gives back after a restart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from monitor.counts.windows import Part
from monitor.events.vocabulary import Vocabulary
from monitor.snapshot import Activity

# The window that every version has, of everything. No user's window can have this name.
LIFETIME = ""


class WindowRecord(Struct):
    """What a window counts and, if it began in mid-stream, from when."""

    shape: str
    first_marks: dict[int, int] = {}
    started: float | None = None


class ModelRecord(Struct):
    """The small, changing facts about a model."""

    activity: Activity
    windows: dict[str, WindowRecord] = {}
    next_marks: dict[int, int] = {}
    """For each source of events, a mark above all that it has sent."""
    last_seen: dict[int, float] = {}
    """By version code."""
    scored_class: str | None = None
    """The class whose probability the stored scores are."""


@dataclass
class StoredModel:
    """Everything stored of one model but its ids. `shelves` is by version code and window."""

    record: ModelRecord = field(default_factory=lambda: ModelRecord(Activity()))
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    shelves: Mapping[tuple[int, str], Mapping[int, Sequence[Part]]] = field(default_factory=dict)
    clock: float | None = None
    """The time that the shelves were last advanced to."""
