"""Checks on counted files. A fault that would mislead is an error, and any other a warning."""

from collections.abc import Collection, Iterator
from itertools import compress

from monitor.core.errors import InputError, listed, quoted, suggestion
from monitor.events.fields.score_lists import SCORES
from monitor.events.fields.scores import is_confidence
from monitor.events.schema import FIELDS, SCORE_PREFIX
from monitor.events.table import Columns, fold
from monitor.events.vocabulary import OTHER
from monitor.formats import checks
from monitor.queries.snapshot import ModelSnapshot
from monitor.queries.warnings.missing_values import may_be_missing
from monitor.runners.files.reading.count import FileCounts
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.refusals import refuse_ambiguous


def chosen(counts: FileCounts, options: ReportOptions) -> list[ModelSnapshot]:
    """The models to report on: the one that was asked for, or all that have events."""
    snapshot = counts.snapshot()
    if options.model is not None:
        return [snapshot.model(options.model)]
    models = list(snapshot.models.values())
    return [m for m in models if any(m.activity.events.values())] or models[:1]


def check(
    counts: FileCounts, options: ReportOptions, models: list[ModelSnapshot], files: str
) -> list[str]:
    """Return the warnings. A missing column or class, or an ambiguous file, is an `InputError`."""
    if not counts.rejections.rows:
        raise InputError(f"{files}: there are no rows")
    if not counts.names or counts.rejections.by_code["bad_record"] == counts.rejections.rows:
        return []  # no row could be decoded, and the rows' own faults say why
    checks.require_mapped(counts.names, options.fields)
    warnings = []
    for model in models:
        fields = _fields(list(counts.names), options, model, files)
        if model.config.multilabel and "score" in fields:
            warnings.append("`score` is not used: a multilabel model reads `score_<class>`")
            fields.remove("score")
        if fields & {"prediction", "score"} == {"score"}:
            _check_decidable(model, counts.found.get(model.name) or ())
        if options.threshold is not None and "prediction" in fields:
            warnings.append("--threshold applies only to the rows that have no prediction")
        if "score" in fields and model.classes.positive is None and model.config.scores:
            warnings.append("the scores are not used: give --positive CLASS for their figures")
        if words := sorted({*model.config.ignore} - {*options.spec(model.name).ignore}):
            warnings.append(f"{listed(words)} is read as an outcome that has not come")
    if options.positive is not None:
        _check_positive(models)
    refuse_ambiguous(models, files)
    return list(dict.fromkeys(warnings))


def merged_values(model: ModelSnapshot, verb: str) -> Iterator[str]:
    """A warning for each segment with too many values. `verb` says what is done with the rest."""
    for segment, codes in model.slices.items():
        if OTHER in codes:
            yield (
                f"{quoted(segment)} has over {len(codes) - 1:,} values, and the rest are "
                f"{verb} together as {OTHER}: for a number, give --bins"
            )


def _fields(names: list[str], options: ReportOptions, model: ModelSnapshot, files: str) -> set[str]:
    """The fields that the columns hold. If a report needs more, raise `InputError`."""
    header, reader = Columns(dict.fromkeys(names, ())), options.reader(model.name)
    fields = {name for name in FIELDS if header.has(*reader.names_of(name))}
    asked = {entry if isinstance(entry, str) else entry["name"] for entry in options.segments}
    needed = [
        part.column
        for segment in reader.segments
        if segment.name in asked
        for part in segment.sources()
    ]
    wanted = {column: reader.names_of(column) for column in needed}
    wanted |= {column: [column] for column in reader.opt_in_columns.values()}
    for column, choices in wanted.items():
        if not header.has(*choices):
            hint = suggestion(column, names)
            raise InputError(f"{files}: there is no column {quoted(column)}: {hint}")
    by_class = (fold(name).startswith(SCORE_PREFIX) for name in (*names, *reader.fields))
    if not (fields & {"prediction", "score"} or any(by_class) or reader.fields.get(SCORES)):
        raise checks.missing("prediction", files, names)
    if "actual" not in fields and not model.config.outcomes.assume:
        raise checks.missing("actual", files, names)
    return fields


def _check_decidable(model: ModelSnapshot, found: Collection[str]) -> None:
    """In files with scores and no predictions, require that a score can decide the class."""
    need = "there is no column 'prediction', and a score stands in for one only"
    if is_confidence(model.config.score_is):
        raise InputError(f"{need} if it is no confidence: give --field prediction=COLUMN")
    if (
        not model.config.classes
        and len(found) > 2
        and (missing := sorted(filter(may_be_missing, found)))
    ):
        raise InputError(
            f"{need} with two classes, and those here are {listed(sorted(found))}: "
            f"if {quoted(missing[0])} stands for a missing value, give it to --ignore"
        )
    if not model.config.positive_class:
        choices = f", one of {listed(sorted(found))}" if found else ""
        raise InputError(f"{need} if its class is known: give --positive CLASS{choices}")
    if len(model.config.classes or ()) != 2:
        raise InputError(
            f"{need} with two classes, of which {quoted(model.config.positive_class)} is one. "
            f"The classes here are {listed(model.config.classes or sorted(found))}: "
            "check --positive, or declare `classes` in a config"
        )


def _check_positive(models: list[ModelSnapshot]) -> None:
    """Refuse a `--positive` that is probably misspelt, since no case has that class."""
    if any(model.config.classes for model in models):
        return
    positive = models[0].classes.positive or ""
    used = dict.fromkeys(name for model in models for name in _used(model))
    if positive not in used and len(used) > 1:
        hint = suggestion(positive, used)
        raise InputError(f"--positive: there is no class {quoted(positive)}: {hint}")


def _used(model: ModelSnapshot) -> Iterator[str]:
    for version in model.live_versions:
        stats = model.stats(version, model.config.first_window).counted
        yield from compress(stats.classes.names, (stats.support + stats.prediction_counts)[0])
