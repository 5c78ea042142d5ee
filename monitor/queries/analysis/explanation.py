"""What `explain` answers, as data and in sentences: where a fall is, and never its cause."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from monitor.events.values import iso
from monitor.queries.analysis.wording import figures, plain, slice_name, subject

FindingKind = Literal["slice", "mix", "everywhere", "none", "withheld"]
# When the whole fell, a slice with less of that fall than this is not where it is.
MIN_PART = 0.1
_MAX_CONFUSIONS = 3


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
            "summary": describe(self),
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


def describe(explanation: Explanation, reference: str = "against the reference") -> str:
    """Plain text, on one line. Times are in UTC. `reference` stands in where there is no onset."""
    if withheld := explanation.withheld:
        low, high = figures(withheld.low, withheld.high)
        extent = f"at {low} or above" if withheld.high is None else f"between {low} and {high}"
        reasons = (f"{text[0].upper()}{text[1:]}." for text in withheld.reasons.values())
        return (
            f"{subject(explanation.metric, explanation.class_name)} is withheld, so it is not "
            f"known whether it got worse. It lies {extent}. {' '.join(reasons)}"
        )
    parts = [_what(explanation, _when(explanation, reference)), _where(explanation)]
    if confusions := (explanation.confusions or ())[:_MAX_CONFUSIONS]:
        parts.append(f"More often confused: {'; '.join(map(_confusion, confusions))}.")
    if explanation.earlier:
        parts.append(f"Earlier, and since recovered: {'; '.join(map(_dip, explanation.earlier))}.")
    return " ".join(filter(None, parts))


def _when(explanation: Explanation, reference: str) -> str:
    if explanation.onset is None:
        halves = "from the first half of the time to the second"
        return halves if explanation.searched else reference
    start = f"from {'about ' * explanation.searched}{_moment(explanation.onset)}"
    if explanation.recovered is None:
        return start
    return f"{start} until {_moment(explanation.recovered)}"


def _moment(time: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment.day} {moment:%B %H:%M}"


def _dip(dip: Explanation) -> str:
    fallen = dip.named or dip
    name = slice_name(dip.named.segment, dip.named.value) if dip.named else "all cases"
    return f"{name} at {figures(fallen.before, fallen.after)[1]}, {_when(dip, '')}"


def _what(explanation: Explanation, when: str) -> str:
    name = subject(explanation.metric, explanation.class_name)
    before, after = figures(explanation.before, explanation.after)
    if explanation.finding == "none":
        return f"{name} is no worse than usual: {before} to {after}, {when}."
    if explanation.recovered is not None:
        when += ", when it recovered"
    if before == after:
        return f"{name} stayed at {after}, {when}."
    verb = "fell" if float(after) < float(before) else "rose"
    return f"{name} {verb} from {before} to {after}, {when}."


def _where(explanation: Explanation) -> str:
    if explanation.finding == "none" or not explanation.slices:
        return ""
    first = explanation.slices[0]
    name = slice_name(first.segment, first.value)
    before, after = figures(first.before, first.after)
    extra = _extra(first.extra_errors, explanation.error_name)
    if explanation.finding == "everywhere":
        most = f" The most are in {name}: {before} to {after}." if extra else ""
        total = _extra(explanation.extra_errors, explanation.error_name)
        return f"No slice stands out{total.replace(',', ':', 1)}.{most if total else ''}"
    if explanation.finding == "mix":
        shares = f"{first.share_before:.0%} to {first.share_after:.0%} of cases"
        return f"Traffic moved to {name}, which was already at {before}: from {shares}."
    change = f", which is new: {after}" if first.new else f": {before} to {after}"
    return f"{_part(first, explanation)} {name}{change}{extra}."


def _part(named: SliceChange, explanation: Explanation) -> str:
    """How much of the whole's extra errors are the slice's."""
    if min(named.extra_errors, explanation.extra_errors) <= 0:
        return "It got worse in"
    part = named.extra_errors / explanation.extra_errors
    if part > 1.25:
        return "The rest did better, but not"
    if part < MIN_PART:
        return "Overall that is no more than usual, but it got worse in"
    if part >= 0.85:
        return "Nearly all of it is"
    return "Most of it is" if part > 0.5 else f"About {part:.0%} of it is"


def _extra(errors: int, noun: str) -> str:
    return f", {errors:,} extra {noun}" if errors > 1 else ""


def _confusion(own: Confusion) -> str:
    before, after = figures(own.before, own.after)
    return f"{plain(own.actual)} taken for {plain(own.predicted)}, {before} to {after}"
