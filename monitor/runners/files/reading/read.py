"""The first step of `report`, `explain` and `compare`: count the rows, and check the result."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.files.reading import checks
from monitor.runners.files.reading.count import FileCounts, count
from monitor.runners.files.reading.missing_outcomes import words_for_no_outcome
from monitor.runners.files.reading.observers import Observer, TimeRange, TimeSpan, left_out
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.provenance import UNTIMED
from monitor.runners.files.reading.recognition.apply import recognised
from monitor.runners.files.reading.reviewed import with_review_weights, without_live_draw
from monitor.runners.files.reading.source import Source, report_rejections


class Reading(NamedTuple):
    """The result of counting a source."""

    counts: FileCounts
    models: list[ModelSnapshot]
    """The models to answer for: the one that was asked for, or else all that have events."""


def read(
    source: Source,
    options: ReportOptions,
    observers: Sequence[Observer],
    time_range: TimeRange | None = None,
) -> Reading:
    """Count a source's rows, or only the predictions in `time_range`, in an engine in memory.

    Rows that would give misleading figures raise `InputError`. Lesser faults become the source's
    warnings.
    """
    needs = ["timestamp"] if time_range else []
    source, options = recognised(source, without_live_draw(options), needs)
    chunks, now = partial(source.chunks, options.base), time.time()
    span, provenance = TimeSpan(), source.provenance
    observers = [*filter(None, [time_range]), span, *observers]
    counts = count(chunks, options, now, observers)
    if weighted := with_review_weights(options, counts.names):
        options, counts = weighted, count(chunks, weighted, now, observers)
    if words := words_for_no_outcome(counts):
        ignored = [*(options.model_keys.get("ignore") or ()), *words]
        model_keys = {**options.model_keys, "ignore": ignored}
        counts = count(chunks, replace(options, model_keys=model_keys), now, observers)
    models = checks.chosen(counts, options)
    warnings = checks.check(counts, options, models, source.name)
    report_rejections(counts.rejections, source.warn)
    for warning in warnings:
        source.warn(warning)
    if time_range:
        time_range.check()
        if time_range.untimed:
            source.warn(left_out(time_range.untimed))
            provenance.leave_out(time_range.untimed, UNTIMED, source.warnings[-1])
    provenance.add_reading(counts.rejections)
    provenance.models, provenance.period = [model.name for model in models], (span.first, span.last)
    return Reading(counts, models)
