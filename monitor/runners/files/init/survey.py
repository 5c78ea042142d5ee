"""What some logs show about a model, as the settings of a config."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from monitor.config.types import duration_text
from monitor.core.errors import listed, quoted
from monitor.core.figure_text import percent_text
from monitor.counting.counts.changes import AS_PREDICTED
from monitor.counting.counts.tiers import DAY
from monitor.queries.snapshot import ModelSnapshot
from monitor.queries.warnings import warnings_of
from monitor.queries.warnings.scope import Scope
from monitor.runners.files.init.config_text import Setting
from monitor.runners.files.init.segments import MAX_SEGMENTS, useful_segments
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.read import read
from monitor.runners.files.reading.recognition import apply
from monitor.runners.files.reading.recognition.columns import recognise
from monitor.runners.files.reading.recognition.questions import Answer, OpenQuestionsError, Question
from monitor.runners.files.reading.recognition.search import POSITIVE, Search
from monitor.runners.files.reading.source import Source

_GIVEN = "as you said"
# Where there is no score, a class with under this share of the outcomes is the one to watch.
_RARE = 0.35
_ASSUME_AFTER = 7 * DAY
# These keys are set only so that files are counted quickly.
_OF_REPORTS = ("windows", "history", "examples")


class Survey(NamedTuple):
    """The models that were found, and the settings that suit them all."""

    models: list[ModelSnapshot]
    settings: dict[str, Setting]


def survey(source: Source, options: ReportOptions) -> Survey:
    """Count the logs, and choose settings. What they cannot say is an `OpenQuestionsError`."""
    search = apply.search_of(source, options, ("timestamp", "id", POSITIVE))
    found = recognise(search)
    if any(question.blocks for question in found.questions):
        raise OpenQuestionsError(source.name, found.questions)
    for message in apply.unanswered(found):
        source.warn(message)
    # The trial of the rules says again what is wrong with any rows.
    quiet = replace(source, on_warning=lambda _: None, warnings=[])
    models = read(*apply.applied(found, quiet, options), []).models
    if questions := list(_questions_about_outcomes(models)):
        raise OpenQuestionsError(source.name, questions)
    settings = _given(options)
    fields = settings.pop("fields", Setting({})).value | _recognised_fields(search)
    chosen = {"fields": Setting(fields)} if fields else {}
    if len(models) == 1:
        chosen |= _classes(models[0])
    if found.positive:
        chosen["positive"] = Setting(found.positive, found.why_positive)
    if words := [word for word in models[0].config.ignore if word not in search.models[0].ignore]:
        ignored = [*search.models[0].ignore, *words]
        settings["ignore"] = Setting(ignored, "among numbers, these stand for no outcome yet")
    chosen |= _segments(search)
    if outcomes := _outcomes(models, settings.pop("outcomes", Setting({})).value):
        chosen["outcomes"] = Setting(outcomes)
    return Survey(models, chosen | settings)


def _given(options: ReportOptions) -> dict[str, Setting]:
    """The settings that the user's options make."""
    keys = options.base.all_settings[0].model_dump(exclude_unset=True, by_alias=True)
    keys["segments"] = [
        entry["name"] if len(entry) == 1 else entry for entry in keys.get("segments", ())
    ]
    settings = {
        key: Setting(value, _GIVEN)
        for key, value in keys.items()
        if key not in _OF_REPORTS and value not in ([], {})
    }
    for key in settings.keys() & {"fields", "outcomes"}:
        inner = {name: Setting(value or None, _GIVEN) for name, value in keys[key].items()}
        settings[key] = Setting(inner)
    return settings


def _recognised_fields(search: Search) -> dict[str, Setting]:
    fields = {}
    for name, columns in search.found.columns.items():
        if columns == [""]:
            fields[name] = Setting(None, "this column does not name a model")
        else:
            sample = next(c for c in search.held[name] if c.name == columns[0])
            reason = "its name and values fit"
            if name in ("prediction", "actual", "version", "model"):  # the rest may be personal
                reason += f": {sample.examples}"
            fields[name] = Setting(columns[0] if len(columns) == 1 else columns, reason)
    return fields


def _classes(model: ModelSnapshot) -> dict[str, Setting]:
    """Two classes are declared, so that a score can choose between them. More are learned."""
    names, positive = list(model.classes.names), model.classes.positive
    if len(names) != 2 or model.config.multilabel:
        return {}
    settings = {"classes": Setting(names, "the only two in the files. Any other is rejected")}
    support = np.sum([model.lifetime(name).counted.support[0] for name in model.versions], axis=0)
    shares = dict(zip(names, support / max(1, support.sum()), strict=True))
    rarer = min(names, key=shares.__getitem__)
    if positive:
        settings["positive"] = Setting(positive, "alerts watch this class's recall and precision")
    elif 0 < shares[rarer] < _RARE:
        reason = f"only {percent_text(shares[rarer])} of outcomes, so accuracy would hide its fall"
        settings["positive"] = Setting(rarer, reason)
    return settings


def _segments(search: Search) -> dict[str, Setting]:
    if not (columns := useful_segments(search)):
        return {}
    chosen, others = columns[:MAX_SEGMENTS], columns[MAX_SEGMENTS:]
    reason = "each has few values, and each value is watched"
    reason += f". You could add {listed((c.name for c in others), 5)}" * bool(others)
    return {"segments": Setting([column.name for column in chosen], reason)}


def _outcomes(models: list[ModelSnapshot], given: dict[str, Setting]) -> dict[str, Setting]:
    """The user's settings of `outcomes` as a live model needs them, with a long enough horizon."""
    outcomes, config = dict(given), models[0].config.outcomes
    outcomes.pop("horizon", None)
    longest = max(model.activity.longest_delay for model in models)
    if config.settled_after:
        outcomes["settled_after"] = Setting(duration_text(config.settled_after), _GIVEN)
    if config.assume:
        after = config.settled_after or (longest if 0 < longest < math.inf else _ASSUME_AFTER)
        assume: dict[str, Any] = {"class": config.assume.class_, "after": duration_text(after)}
        outcomes["assume"] = Setting(assume, f"{_GIVEN}. Make `after` the longest that you wait")
    if not config.settled_after and longest > config.horizon:
        reason = "some outcomes come months after their prediction"
        outcomes["horizon"] = Setting(duration_text(min(longest, 365 * DAY)), reason)
    return outcomes


def _questions_about_outcomes(models: list[ModelSnapshot]) -> Iterator[Question]:
    """A question for each doubt that would have the live model's figures withheld."""
    config = models[0].config
    doubts = {
        warning["code"]: warning["message"]
        for model in models
        for version in model.versions
        for warning in warnings_of(Scope(model.stats(version, config.first_window), model, version))
    }
    outcomes = config.outcomes
    is_settled = config.weight or outcomes.assume or outcomes.sampled_by or outcomes.settled_after
    if "uneven_coverage" in doubts and not is_settled:
        evidence = doubts["uneven_coverage"].partition(" If ")[0]
        silent = [name for name in models[0].classes.names if name != models[0].classes.positive]
        answers = [
            Answer({}, {"sampled_by": "prediction"}, "a random sample of each predicted class"),
            Answer({}, {"assume": AS_PREDICTED}, "only errors are reported"),
            *[Answer({}, {"assume": name}, f"no outcome means {quoted(name)}") for name in silent],
            Answer({}, {"settled_after": "30d"}, "all do, within this time"),
        ]
        if len(silent) > 2:
            del answers[2:-1]
        yield Question(f"{evidence} Which predictions get an outcome?", answers)
    if "unanswered" in doubts and not config.unanswered:
        answers = [
            Answer({}, {"unanswered": "wrong"}, "as errors"),
            Answer({}, {"unanswered": "skip"}, "not at all"),
        ]
        yield Question("Some predictions are blank. How do those count?", answers)
