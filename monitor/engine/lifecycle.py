"""An admin's actions: retire a version, accept a new normal, retract ids, and forget counts.

Each action checks all its input before it changes anything. So the caller's next commit stores the
whole action, and after an `InputError` nothing has changed.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from monitor.alerts.detectors.sequential import SequentialRule, window_offset
from monitor.alerts.detectors.trial_reader import detector_key
from monitor.config.sections.alerts import AlertConfig
from monitor.core.errors import InputError, LimitError, one_of, quoted
from monitor.counting.counts import cells
from monitor.counting.counts.forgotten import Forgotten
from monitor.engine.engine import Engine
from monitor.engine.model import Model
from monitor.events import values
from monitor.events.vocabulary import OVERALL
from monitor.queries.alert_status import AlertStatus
from monitor.queries.snapshot import rule_key

MAX_IDS = 1_000_000
_ANY_LENGTH = 1 << 16
Answer = dict[str, Any]
"""What the user is told of an action, as JSON: a `summary` in words, and its figures."""


def retire(engine: Engine, name: str | None, version: object, dry_run: bool = False) -> Answer:
    """Take a version out of the scrape and the rules, until it predicts again."""
    model = _model(engine, name)
    version = one_of(str(version), model.vocabulary.versions, "version")
    code, live = model.vocabulary.versions[version], model.snapshot().live_versions
    if live == [version] == [""]:
        raise InputError("the unnamed version cannot retire while no other version is live")
    firing = engine.alerts.resolve(model.name, [{"version": version}], engine.now, dry_run)
    if not dry_run:
        model.retire(code)
    what = f"version {quoted(version)}{'' if version in live else ', which was not live'}"
    return _answer("retire", what, model.name, dry_run, alerts=firing)


def accept(
    engine: Engine,
    name: str | None,
    alert: str,
    labels: Mapping[str, object],
    dry_run: bool = False,
) -> Answer:
    """Make the present level the new normal of a `baseline` rule, in the slices with `labels`.

    A label that is None matches any value. If the rule fires in some of those slices, the others
    keep their baselines.
    """
    model, config = _model(engine, name), engine.config
    rules = {rule.name: rule for rule in config.alerts if config.model_of(rule) == model.name}
    if rules[alert := one_of(alert, rules, "alert")].falls_below != "baseline":
        raise InputError(f"{quoted(alert)} has no baseline: change its limit in the config")
    judged = [
        status
        for status in engine.alerts.statuses
        if status.slice["model"] == model.name
        and status.name in rules
        and status.slice.get("version") in model.vocabulary.versions
    ]
    chosen = [status for status in judged if status.name == alert]
    for label, given in labels.items():
        if given is not None:
            known = dict.fromkeys(status.slice[label] for status in chosen if label in status.slice)
            wanted = one_of(_category(given, label), known, label)
            chosen = [status for status in chosen if status.slice.get(label) == wanted]
    if not chosen:
        raise InputError(f"{quoted(alert)} has had no cases, so there is no level to accept")
    chosen = [status for status in chosen if status.state in ("firing", "pending")] or chosen
    # The segments that this rule covers have fallen with it, and would otherwise page one by one.
    versions = {status.slice["version"] for status in chosen}
    covered = [
        status
        for status in judged
        if rules[status.name].covered_by == alert and status.slice["version"] in versions
    ]
    if not dry_run:
        for status in chosen + covered:
            _accept_level(engine, model, rules[status.name], status, asked=status.name == alert)
        engine.alerts.accept(chosen + covered, engine.now)
    firing = sum(status.state == "firing" for status in chosen + covered)
    what = f"the present level as normal for {quoted(alert)}"
    return _answer("accept", what, model.name, dry_run, alerts=firing)


def _accept_level(
    engine: Engine, model: Model, rule: AlertConfig, status: AlertStatus, asked: bool
) -> None:
    """Start the detector behind one alert afresh."""
    names, labels = model.vocabulary, status.slice
    slice_code = names.slices.get((labels.get("segment", ""), labels.get("value", "")), OVERALL)
    class_code = names.classes.get(labels["class"], 0) if rule.each_class(model.config) else 0
    detectors = model.versions.aggregator(names.versions[labels["version"]], rule_key(rule.name))
    assert isinstance(detectors, SequentialRule)
    fell = status.state in ("firing", "pending")
    since = (status.since if fell else engine.now) - window_offset(rule, model.config)
    # A covered detector that has not found the fall yet has trials from both before and after it.
    detectors.accept(detector_key(slice_code, class_code), since, from_recent=asked or fell)


@dataclass
class Retraction:
    """The distinct ids of a request, and how many ids and predictions have been found for them."""

    model: str
    wanted: list[str]
    dry_run: bool
    ids: int
    predictions: int

    def answer(self) -> Answer:
        """What the user is told."""
        unknown = max(0, len(self.wanted) - self.ids)
        figures = {"ids": self.ids, "unknown_ids": unknown, "predictions": self.predictions}
        return _answer("retract", _number(self.ids, "id"), self.model, self.dry_run, **figures)


def retract(
    engine: Engine, name: str | None, ids: Iterable[object], dry_run: bool = False
) -> Answer:
    """Take ids out of the join, and their predictions out of every count."""
    return retract_here(engine, name, ids, dry_run).answer()


def retract_here(
    engine: Engine, name: str | None, ids: Iterable[object], dry_run: bool
) -> Retraction:
    """Retract the ids that this process holds. Workers may hold others."""
    model = _model(engine, name)
    wanted = _identifiers(ids, engine.config.limits.text_bytes)
    joined, found = model.joiner.retract(wanted, engine.clock, dry_run)
    predictions = len(model.remembered(joined.changes)) if joined.changes else 0
    if not dry_run:
        model.count(joined)
    return Retraction(model.name, wanted, dry_run, found, predictions)


@dataclass(frozen=True)
class Target:
    """What to forget: a version, a segment's value or every value, a class, or all."""

    version: object = None
    segment: str | None = None
    value: object = None
    every_value: bool = False
    class_: object = None
    all: bool = False


@dataclass(frozen=True)
class Selection:
    """What a target names in one model."""

    model: str
    words: str
    labels: list[Mapping[str, str]]
    """An alert is about the target if it has all of any one of these."""
    versions: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    slices: list[tuple[str, str]] = field(default_factory=list)
    segment: str | None = None
    value: str | None = None
    """The one value that was asked for, even if only workers know it by name."""
    everything: bool = False


def forget(engine: Engine, name: str | None, target: Target, dry_run: bool = False) -> Answer:
    """Delete counts, and the text that names them."""
    return forget_selection(engine, select(engine, name, target), dry_run)


def forget_selection(engine: Engine, chosen: Selection, dry_run: bool) -> Answer:
    """Delete what `select` has chosen."""
    model = engine.models[chosen.model]
    predictions = _predictions(model, chosen)
    firing = engine.alerts.resolve(model.name, chosen.labels, engine.now, dry_run)
    incidents = engine.alerts.forget(model.name, chosen.labels, dry_run)
    if not dry_run and chosen.everything:
        engine.start_afresh(model.name)
    elif not dry_run:
        model.forget(chosen.versions, chosen.classes, chosen.slices)
        model.configure(engine.config)  # a class that the config names gets a new code
    figures = {"predictions": predictions, "alerts": firing, "incidents": incidents}
    return _answer("forget", chosen.words, model.name, dry_run, **figures)


def select(engine: Engine, name: str | None, target: Target, workers: bool = False) -> Selection:
    """Check a target, and find its names.

    `workers` know by name the segment values that this process counts as `__other__`. So with
    them, a value that is unknown here is no mistake.
    """
    kinds = (target.version, target.segment, target.class_, target.all or None)
    if sum(kind is not None for kind in kinds) != 1:
        raise InputError("forget one thing: a version, a segment and its value, a class, or all")
    if (target.value is not None) + target.every_value != (target.segment is not None):
        raise InputError("give a segment together with either its value or `every_value`")
    model = _model(engine, name)
    names, selection = model.vocabulary, partial(Selection, model.name)
    if target.all:
        return selection("everything", [{}], versions=list(names.versions), everything=True)
    if target.version is not None:
        version = one_of(str(target.version), names.versions, "version")
        return selection(f"version {quoted(version)}", [{"version": version}], versions=[version])
    if target.segment is None:
        if model.config.multilabel:
            raise InputError(
                "a multilabel model cannot forget one class, since its whole-row figures do not "
                "say which rows had it: retract those ids, or forget the version"
            )
        spelt = names.class_name(_category(target.class_, "class"))
        class_ = one_of(spelt, names.classes, "class")
        return selection(f"class {quoted(class_)}", [{"class": class_}], classes=[class_])
    known = dict.fromkeys([*model.config.segments, *(segment for segment, _ in names.slices)])
    segment = one_of(target.segment, known, "segment")
    values_here = [value for of_segment, value in names.slices if of_segment == segment]
    asked = None if target.every_value else _category(target.value, "value")
    if asked is not None and workers and asked not in values_here:
        values_here = []
    elif asked is not None:
        values_here = [asked := one_of(asked, values_here, f"{segment} value")]
    # The words go in the log, which must not keep what is being deleted.
    how_many = len(values_here) if asked is None else 1
    return selection(
        f"{_number(how_many, 'value')} of segment {quoted(segment)}",
        [{"segment": segment, "value": value} for value in values_here],
        slices=[(segment, value) for value in values_here],
        segment=segment,
        value=asked,
    )


def _predictions(model: Model, chosen: Selection) -> int:
    """How many predictions have ever been counted for a selection."""
    names, versions, total = model.vocabulary, model.snapshot().versions, 0
    gone = Forgotten([names.classes[name] for name in chosen.classes])
    slices = [names.slices[name] for name in chosen.slices] or [OVERALL]
    for version in chosen.versions or (names.versions if chosen.classes or chosen.slices else ()):
        counts = versions[version].lifetime.counts.plane(
            cells.PREDICTIONS, min(slices), max(slices)
        )
        wanted = np.isin(counts.slice, slices)
        if chosen.classes:
            wanted &= gone.has_class(counts.actual, counts.column)
        total += int(counts.count[wanted].sum())
    return total


def _model(engine: Engine, name: str | None) -> Model:
    return engine.models[one_of(name, engine.models, "model")]


def _category(value: object, kind: str) -> str:
    try:
        return values.category(value, kind, _ANY_LENGTH) or ""
    except values.RowError as error:
        raise InputError(str(error)) from None


def _identifiers(ids: Iterable[object], limit: int) -> list[str]:
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise InputError("`ids` must be a list of ids")
    found: dict[str, None] = {}
    for number, given in enumerate(ids, 1):
        if number > MAX_IDS:
            raise LimitError(f"one retraction takes at most {MAX_IDS:,} ids")
        try:
            id = values.identifier(given, limit)
        except values.RowError as error:
            raise InputError(f"id number {number}: {error}") from None
        if id is None:
            raise InputError(f"id number {number} is empty")
        found[id] = None
    return list(found)


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_DONE = {"retire": "Retired", "accept": "Accepted", "retract": "Retracted", "forget": "Forgot"}
_NOUNS = {"predictions": "prediction", "alerts": "firing alert", "incidents": "incident"}


def _answer(action: str, what: str, model: str, dry_run: bool, **figures: int) -> Answer:
    verb = f"Would {action}" if dry_run else _DONE[action]
    counted = ", ".join(_number(figures[key], _NOUNS[key]) for key in _NOUNS if key in figures)
    summary = f"{verb} {what} in model {quoted(model)}: {counted}."
    if unknown := figures.get("unknown_ids"):
        summary += f" Never sent, or past the horizon: {_number(unknown, 'id')}."
    return {"action": action, "model": model, "dry_run": dry_run, "summary": summary} | figures
