"""What `explain` answers."""

from dataclasses import dataclass
from typing import Any, Literal

from monitor.analysis import wording
from monitor.events.values import iso

FindingKind = Literal["slice", "mix", "everywhere", "none"]


@dataclass(frozen=True)
class SliceChange:
    """One value of one segment. The value None stands for the cases that have none."""

    segment: str
    value: str | None
    before: float | None
    after: float | None
    cases: int
    """The cases that `after` rests on."""
    extra_errors: int
    """The errors since the onset, less those that the earlier rate would have made."""
    share_before: float
    share_after: float
    """These two are its share of the stream's cases."""
    new: bool
    """Whether it had hardly any traffic before. Its extra errors are then against the whole's."""


@dataclass(frozen=True)
class Confusion:
    """A wrong cell of the matrix. `before` and `after` are its shares of the actual class."""

    actual: str
    predicted: str
    before: float
    after: float
    extra_errors: int


@dataclass(frozen=True)
class Explanation:
    """When a figure got worse, and where."""

    metric: str
    class_name: str | None
    before: float | None
    after: float | None
    """If a search finds nothing, these two are of the first and the second half of the buckets."""
    onset: float | None
    searched: bool
    """Whether the onset was looked for, and so is only near the truth."""
    finding: FindingKind
    slices: tuple[SliceChange, ...]
    """The one that is named, if any, and then the others by extra errors."""
    confusions: tuple[Confusion, ...] | None
    """Those that grew, within the named slice if the finding is `slice`. None for two classes."""
    extra_errors: int
    error_name: str
    """What an error is for this metric, in the plural: misses, false positives or errors."""

    def to_dict(self) -> dict[str, Any]:
        """As JSON has it."""
        shown = ("segment", "value", "before", "after", "cases", "extra_errors")
        result = {
            "metric": self.metric,
            "class": self.class_name,
            "before": self.before,
            "after": self.after,
            "onset": None if self.onset is None else iso(self.onset),
            "finding": self.finding,
            "slices": [{key: getattr(own, key) for key in shown} for own in self.slices],
            "summary": wording.describe(self),
        }
        if self.confusions is None:
            return result
        return result | {"confusions": [dict(vars(confusion)) for confusion in self.confusions]}
