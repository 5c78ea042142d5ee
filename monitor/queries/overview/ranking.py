"""Ranks the models by how much they need attention, and says why in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, get_args
from urllib.parse import urlencode

from monitor.events.values import iso
from monitor.queries.alert_status import AlertStatus
from monitor.queries.analysis.wording import plain
from monitor.queries.overview.quality import Quality
from monitor.queries.snapshot import ModelSnapshot, Snapshot

Cause = Literal["firing", "fallen", "withheld", "cannot_judge", "silent"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
"""Why a model may need attention, most urgent first."""


class Reason(NamedTuple):
    """One reason to look at a model. `query` opens the live page where it shows."""

    cause: Cause
    text: str
    query: str


@dataclass(frozen=True)
class Standing:
    """A model's line in the overview."""

    model: ModelSnapshot
    quality: Quality
    reasons: list[Reason]
    """Most urgent first. With none, the model needs no attention."""

    def to_dict(self, page: str | None) -> dict[str, Any]:
        """The standing as JSON. `page` is the address of the live page, for the links."""
        model, quality = self.model, self.quality
        last_prediction, last_outcome = model.activity.last_prediction, model.activity.last_outcome
        return {
            "name": model.name,
            "labels": model.config.labels,
            "positive": model.classes.positive,
            "status": self.reasons[0].cause if self.reasons else "ok",
            "attention": [
                {"cause": cause, "text": text, "url": page and f"{page}/?{query}"}
                for cause, text, query in self.reasons
            ],
            "headline": {
                "version": quality.version,
                "window": quality.window,
                "pairs": quality.pairs,
                "figures": {name: asdict(figure) for name, figure in quality.figures.items()},
            },
            "last_prediction": None if last_prediction is None else iso(last_prediction),
            "last_outcome": None if last_outcome is None else iso(last_outcome),
        }


def rank(snapshot: Snapshot, qualities: Mapping[str, Quality]) -> list[Standing]:
    """Every model: first by its most urgent reason, then by the size of its fall, then by name."""
    alerts: defaultdict[str, list[AlertStatus]] = defaultdict(list)
    for alert in snapshot.alerts:
        alerts[alert.slice["model"]].append(alert)
    standings = [
        Standing(model, qualities[name], list(_reasons(model, qualities[name], alerts[name])))
        for name, model in snapshot.models.items()
    ]

    def urgency(standing: Standing) -> tuple[int, float, str]:
        fall, reasons = standing.quality.fall, standing.reasons
        level = CAUSES.index(reasons[0].cause) if reasons else len(CAUSES)
        return level, fall.after - fall.before if fall else 0, standing.model.name

    return sorted(standings, key=urgency)


def _reasons(
    model: ModelSnapshot, quality: Quality, alerts: Sequence[AlertStatus]
) -> Iterator[Reason]:
    """At most one reason for each cause, in the order of `CAUSES`."""

    def query(view: Mapping[str, str] = {}) -> str:
        return urlencode({"model": model.name, **view})

    if firing := [alert for alert in alerts if alert.state == "firing"]:
        first = min(firing, key=lambda alert: (not alert.explanation, alert.since))
        verb = "is" if len({alert.name for alert in firing}) == 1 else "are"
        text = f"{_names(firing)} {verb} firing. {first.explanation or first.description or ''}"
        yield Reason("firing", text.strip(), first.page_query)
    if quality.fall:
        yield Reason("fallen", quality.fall.text, query(quality.fall.view))
    if quality.withheld:
        text, view = quality.withheld
        yield Reason("withheld", text, query(view))
    # A rule that only lacks cases gives no reason, and needs nobody.
    if blocked := [alert for alert in alerts if alert.state == "no_data" and alert.reason]:
        # If a figure is withheld, the reason has just been given.
        text = f"{_names(blocked)} cannot judge. {'' if quality.withheld else blocked[0].reason}"
        yield Reason("cannot_judge", text.strip(), blocked[0].page_query)
    elif problem := quality.problem or _why_no_figures(model, quality):
        yield Reason("cannot_judge", problem, query())
    if silence := _silence(model):
        yield Reason("silent", silence, query())


def _names(alerts: Sequence[AlertStatus]) -> str:
    *others, last = map(plain, dict.fromkeys(alert.name for alert in alerts))
    return f"{', '.join(others)} and {last}" if others else last


def _why_no_figures(model: ModelSnapshot, quality: Quality) -> str | None:
    """Why a model that has been sent rows has no figures, if it has none."""
    activity = model.activity
    if not any(activity.events.values()):
        return "Every row was rejected." if any(activity.rejected.values()) else None
    return None if quality.window else "No window holds a prediction that has an outcome."


def _silence(model: ModelSnapshot) -> str | None:
    """A sentence, if the model has had no events."""
    activity = model.activity
    if not any((*activity.events.values(), *activity.rejected.values())):
        return "No event has arrived yet."
    return None
