"""What `explain` answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from monitor.analysis import wording
from monitor.events.values import iso

FindingKind = Literal["slice", "mix", "everywhere", "none", "withheld"]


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
class Withheld:
    """The range that a withheld figure lies in, and by each warning's code, why it is withheld."""

    low: float | None
    high: float | None
    reasons: Mapping[str, str]


@dataclass(frozen=True)
class Explanation:
    """When a figure got worse, and where."""

    metric: str
    class_name: str | None
    finding: FindingKind
    before: float | None = None
    after: float | None = None
    """If a search finds nothing, these two are of the first and the second half of the buckets."""
    onset: float | None = None
    searched: bool = False
    """Whether the onset was looked for, and so is only near the truth."""
    slices: tuple[SliceChange, ...] = ()
    """The one that is named, if any, and then the others by extra errors."""
    confusions: tuple[Confusion, ...] | None = None
    """Those that grew, within the named slice if the finding is `slice`. None for two classes."""
    extra_errors: int = 0
    error_name: str = "errors"
    """What an error is for this metric, in the plural: misses, false positives or errors."""
    recovered: float | None = None
    """When the fall ended. It is None for a fall that still stands."""
    earlier: tuple["Explanation", ...] = ()
    """Other falls, which have recovered, oldest first."""
    withheld: Withheld | None = None

    @property
    def named(self) -> SliceChange | None:
        """The slice that holds the fall, if one does."""
        return self.slices[0] if self.finding == "slice" else None

    @property
    def warnings(self) -> list[dict[str, str]]:
        """Why the figure is withheld, if it is, as a report's warnings say it."""
        reasons = self.withheld.reasons if self.withheld else {}
        return [{"code": code, "message": message} for code, message in reasons.items()]

    def to_dict(self) -> dict[str, Any]:
        """As JSON has it."""
        shown = ("segment", "value", "before", "after", "cases", "extra_errors")
        result: dict[str, Any] = {
            "metric": self.metric,
            "class": self.class_name,
            "before": self.before,
            "after": self.after,
            **self._period(),
            "finding": self.finding,
            "slices": [{key: getattr(own, key) for key in shown} for own in self.slices],
            "earlier": [fall._in_brief() for fall in self.earlier],
            "summary": wording.describe(self),
        }
        if self.withheld:
            result["interval"] = [self.withheld.low, self.withheld.high]
        if self.confusions is not None:
            result["confusions"] = [dict(vars(confusion)) for confusion in self.confusions]
        return result

    def _period(self) -> dict[str, str | None]:
        times = {"onset": self.onset, "recovered": self.recovered}
        return {key: None if time is None else iso(time) for key, time in times.items()}

    def _in_brief(self) -> dict[str, Any]:
        """The period of a fall, with the figures of the slice that holds it or else the whole's."""
        named = self.named
        where = {"segment": named and named.segment, "value": named and named.value}
        fallen = named or self
        return self._period() | where | {"before": fallen.before, "after": fallen.after}
