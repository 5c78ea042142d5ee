"""Undoing mistakes: retire a version, retract ids, and forget what has been counted.

Each action checks all that it is given before it changes anything, so the caller's next commit
stores the whole of it, and an `InputError` none.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monitor.counts import cells
from monitor.counts.forgotten import Forgotten
from monitor.engine.engine import Engine
from monitor.engine.model import Model
from monitor.errors import InputError, LimitError, one_of, quoted
from monitor.events import values
from monitor.events.vocabulary import OVERALL

MAX_IDS = 1_000_000
_ANY_LENGTH = 1 << 16
Answer = dict[str, Any]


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
    did = f"version {quoted(version)}{'' if version in live else ', which was not live'}"
    return _answer("retire", did, model, dry_run, alerts=firing)


def retract(
    engine: Engine, name: str | None, ids: Iterable[object], dry_run: bool = False
) -> Answer:
    """Take ids out of the join, and their predictions out of every count."""
    model = _model(engine, name)
    _refuse_with_workers(engine, "retract")
    wanted = _identifiers(ids, engine.config.limits.text_bytes)
    joined, found = model.joiner.retract(wanted, engine.clock, dry_run)
    predictions = len(model.remembered(joined.changes)) if joined.changes else 0
    if not dry_run:
        model.count(joined)
    figures = {"ids": found, "unknown_ids": len(wanted) - found, "predictions": predictions}
    return _answer("retract", _number(found, "id"), model, dry_run, **figures)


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
class _Selection:
    """What a target names in one model."""

    words: str
    labels: list[Mapping[str, str]]
    """An alert is about the target if it has all of any one of these."""
    versions: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    slices: list[tuple[str, str]] = field(default_factory=list)


def forget(engine: Engine, name: str | None, target: Target, dry_run: bool = False) -> Answer:
    """Delete counts, and the text that names them."""
    model = _model(engine, name)
    _refuse_with_workers(engine, "forget")
    chosen = _select(model, target)
    predictions = _predictions(model, chosen)
    firing = engine.alerts.resolve(model.name, chosen.labels, engine.now, dry_run)
    incidents = engine.alerts.forget(model.name, chosen.labels, dry_run)
    if not dry_run and target.all:
        engine.start_afresh(model.name)
    elif not dry_run:
        model.forget(chosen.versions, chosen.classes, chosen.slices)
        model.configure(engine.config)  # a class that the config names gets a new code
    figures = {"predictions": predictions, "alerts": firing, "incidents": incidents}
    return _answer("forget", chosen.words, model, dry_run, **figures)


def _select(model: Model, target: Target) -> _Selection:
    kinds = (target.version, target.segment, target.class_, target.all or None)
    if sum(kind is not None for kind in kinds) != 1:
        raise InputError("forget one thing: a version, a segment and its value, a class, or all")
    if (target.value is not None) + target.every_value != (target.segment is not None):
        raise InputError("give a segment together with either its value or `every_value`")
    names = model.vocabulary
    if target.all:
        return _Selection("everything", [{}], versions=list(names.versions))
    if target.version is not None:
        version = one_of(str(target.version), names.versions, "version")
        return _Selection(f"version {quoted(version)}", [{"version": version}], versions=[version])
    if target.segment is None:
        if model.config.multilabel:
            raise InputError(
                "a multilabel model cannot forget one class, since its whole-row figures do not "
                "say which rows had it: retract those ids, or forget the version"
            )
        own = one_of(names.class_name(_category(target.class_, "class")), names.classes, "class")
        return _Selection(f"class {quoted(own)}", [{"class": own}], classes=[own])
    known = dict.fromkeys([*model.config.segments, *(segment for segment, _ in names.slices)])
    segment = one_of(target.segment, known, "segment")
    found = [value for own, value in names.slices if own == segment]
    if not target.every_value:
        found = [one_of(_category(target.value, "value"), found, f"{segment} value")]
    # The words go in the log, which must not keep what is being deleted.
    return _Selection(
        f"{_number(len(found), 'value')} of segment {quoted(segment)}",
        [{"segment": segment, "value": value} for value in found],
        slices=[(segment, value) for value in found],
    )


def _predictions(model: Model, chosen: _Selection) -> int:
    """How many predictions the selection has, ever."""
    names, versions, total = model.vocabulary, model.snapshot().versions, 0
    gone = Forgotten([names.classes[own] for own in chosen.classes])
    slices = [names.slices[own] for own in chosen.slices] or [OVERALL]
    for version in chosen.versions or (names.versions if chosen.classes or chosen.slices else ()):
        found = versions[version].lifetime.counts.plane(cells.PREDICTIONS, min(slices), max(slices))
        wanted = np.isin(found.slice, slices)
        if chosen.classes:
            wanted &= gone.has_class(found.actual, found.column)
        total += int(found.count[wanted].sum())
    return total


def _model(engine: Engine, name: str | None) -> Model:
    return engine.models[one_of(name, engine.models, "model")]


def _refuse_with_workers(engine: Engine, action: str) -> None:
    if any(source.kafka and source.kafka.changes_topic for source in engine.config.sources):
        raise InputError(
            f"`{action}` does not work with workers (changes_topic), because they hold the ids and "
            "the names. Nothing was changed. `retire` works, and a renamed model starts afresh"
        )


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
            own = values.identifier(given, limit)
        except values.RowError as error:
            raise InputError(f"id number {number}: {error}") from None
        if own is None:
            raise InputError(f"id number {number} is empty")
        found[own] = None
    return list(found)


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_DONE = {"retire": "Retired", "retract": "Retracted", "forget": "Forgot"}
_NOUNS = {"predictions": "prediction", "alerts": "firing alert", "incidents": "incident"}


def _answer(action: str, what: str, model: Model, dry_run: bool, **figures: int) -> Answer:
    verb = f"Would {action}" if dry_run else _DONE[action]
    counted = ", ".join(_number(figures[key], _NOUNS[key]) for key in _NOUNS if key in figures)
    summary = f"{verb} {what} in model {quoted(model.name)}: {counted}."
    if unknown := figures.get("unknown_ids"):
        summary += f" Never sent, or past the horizon: {_number(unknown, 'id')}."
    return {"action": action, "model": model.name, "dry_run": dry_run, "summary": summary} | figures
