"""An explanation in a few sentences. They say where a fall is, and never what caused it."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from monitor.errors import quoted

if TYPE_CHECKING:
    from monitor.analysis.explanation import Confusion, Explanation, SliceChange

_NAMES = {
    "f1": "F1",
    "fbeta": "F-beta",
    "mcc": "MCC",
    "roc_auc": "ROC AUC",
    "brier_score": "Brier score",
}
# When the whole fell, a slice with less of that fall than this is not where it is.
MIN_PART = 0.1
_MAX_CONFUSIONS = 3
_MAX_PLAIN_CHARACTERS = 60


def describe(explanation: "Explanation", reference: str = "against the reference") -> str:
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


def subject(metric: str, class_name: str | None) -> str:
    """The figure's name, such as "Recall of fraud" or "Macro F1"."""
    name = metric
    for key, spelling in _NAMES.items():
        name = name.replace(key, spelling)
    name = name[0].upper() + name[1:].replace("_", " ")
    return name if class_name is None else f"{name} of {plain(class_name)}"


def slice_name(segment: str, value: str | None) -> str:
    """Such as `country=US`."""
    if value is None:
        return f"cases with no {plain(segment)}"
    return f"{plain(segment)}={plain(value)}"


def figures(before: float | None, after: float | None, least: int = 2) -> tuple[str, str]:
    """Two figures, with as many decimals as it takes to tell them apart, up to four."""
    for decimals in range(least, 5):
        first, second = ("n/a" if v is None else f"{v:.{decimals}f}" for v in (before, after))
        if first != second or before == after:
            break
    return first, second


def plain(name: str) -> str:
    """A user's name for something as it is or, if it is long or unprintable, quoted."""
    return name if name.isprintable() and len(name) <= _MAX_PLAIN_CHARACTERS else quoted(name)


def _when(explanation: "Explanation", reference: str) -> str:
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


def _dip(dip: "Explanation") -> str:
    fallen = dip.named or dip
    name = slice_name(dip.named.segment, dip.named.value) if dip.named else "all cases"
    return f"{name} at {figures(fallen.before, fallen.after)[1]}, {_when(dip, '')}"


def _what(explanation: "Explanation", when: str) -> str:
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


def _where(explanation: "Explanation") -> str:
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


def _part(named: "SliceChange", explanation: "Explanation") -> str:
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


def _confusion(own: "Confusion") -> str:
    before, after = figures(own.before, own.after)
    return f"{plain(own.actual)} taken for {plain(own.predicted)}, {before} to {after}"
