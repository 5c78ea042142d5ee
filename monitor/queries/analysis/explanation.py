"""The result of `explain`, as data and in sentences.

It says when and where a figure fell. It never claims to know the cause.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from monitor.core.figure_text import percent_text
from monitor.events.values import iso
from monitor.queries.analysis.wording import figures, plain, slice_name, subject

FindingKind = Literal["slice", "mix", "everywhere", "none", "withheld"]
"""Where a fall lies.

- slice: one slice fell by more than the rest did.
- mix: traffic moved to a slice that was already weak.
- everywhere: the whole stream fell, and no slice stands out.
- none: there was no significant fall.
- withheld: the data cannot settle the figure, so nothing was tested.
"""
MIN_PART = 0.1
"""When the whole stream fell, a slice must account for this share of the fall to be named."""
_MAX_CONFUSIONS = 3


@dataclass(frozen=True)
class SliceChange:
    """The change in one value of a segment. The value None stands for the cases that have none."""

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
    """The slice's share of the stream's cases, before and after the onset."""
    new: bool
    """Whether it had hardly any traffic before. `extra_errors` then uses the overall rate."""


@dataclass(frozen=True)
class Confusion:
    """One class taken for another. `before` and `after` are shares of the actual class's cases."""

    actual: str
    predicted: str
    before: float
    after: float
    extra_errors: int


@dataclass(frozen=True)
class Withheld:
    """The range that a withheld figure lies in. `reasons` maps warning codes to messages."""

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
    """The overall figure before and after the onset. If a search finds no fall, they are the
    figures of the first and the second half of the buckets."""
    onset: float | None = None
    searched: bool = False
    """Whether the onset was estimated by a search, and so is approximate."""
    slices: tuple[SliceChange, ...] = ()
    """The slice that the finding names, if any, and then the others by their extra errors."""
    confusions: tuple[Confusion, ...] | None = None
    """The confusions that grew, within the named slice if there is one. None for two classes."""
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
        """Why the figure is withheld, if it is, in the form of a report's warnings."""
        reasons = self.withheld.reasons if self.withheld else {}
        return [{"code": code, "message": message} for code, message in reasons.items()]

    def to_dict(self) -> dict[str, Any]:
        """The explanation as JSON-ready data."""
        shown = ("segment", "value", "before", "after", "cases", "extra_errors")
        result: dict[str, Any] = {
            "metric": self.metric,
            "class": self.class_name,
            "before": self.before,
            "after": self.after,
            **self._period(),
            "finding": self.finding,
            "slices": [{key: getattr(change, key) for key in shown} for change in self.slices],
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
        """When a fall lasted, with the figures of the slice that holds it, or else overall ones."""
        named = self.named
        where = {"segment": named and named.segment, "value": named and named.value}
        fallen = named or self
        return self._period() | where | {"before": fallen.before, "after": fallen.after}


def describe(explanation: Explanation, reference: str = "against the reference") -> str:
    """The explanation as plain text on one line, with times in UTC.

    If there is no onset, the phrase `reference` says what the figure was compared with.
    """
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
        return f"{start} UTC"
    return f"{start} until {_moment(explanation.recovered)} UTC"


def _moment(time: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment.day} {moment:%B %Y %H:%M}"


def _dip(dip: Explanation) -> str:
    fallen = dip.named or dip
    name = slice_name(dip.named.segment, dip.named.value) if dip.named else "all cases"
    return f"{name} at {figures(fallen.before, fallen.after)[1]}, {_when(dip, '')}"


def _what(explanation: Explanation, when: str) -> str:
    """The sentence that says how the overall figure moved, and when."""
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
    """The sentence that says where the fall lies, or nothing if there is none to place."""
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
        shares = f"{percent_text(first.share_before, 0)} to {percent_text(first.share_after, 0)}"
        return f"Traffic moved to {name}, which was already at {before}: from {shares} of cases."
    change = f", which is new: {after}" if first.new else f": {before} to {after}"
    return f"{_part(first, explanation)} {name}{change}{extra}."


def _part(named: SliceChange, explanation: Explanation) -> str:
    """The opening words that say how many of all the extra errors are in the named slice."""
    if min(named.extra_errors, explanation.extra_errors) <= 0:
        return "It got worse in"
    part = named.extra_errors / explanation.extra_errors
    if part > 1.25:
        return "The rest did better, but not"
    if part < MIN_PART:
        return "Overall that is no more than usual, but it got worse in"
    if part >= 0.85:
        return "Nearly all of it is"
    return "Most of it is" if part > 0.5 else f"About {percent_text(part, 0)} of it is"


def _extra(errors: int, noun: str) -> str:
    return f", {errors:,} extra {noun}" if errors > 1 else ""


def _confusion(confusion: Confusion) -> str:
    before, after = figures(confusion.before, confusion.after)
    return f"{plain(confusion.actual)} taken for {plain(confusion.predicted)}, {before} to {after}"
