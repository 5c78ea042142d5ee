"""Restricting two versions in files to the same cases, so that they are compared fairly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.counting.counts.changes import NO_ANSWER
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.window_stats import Classes, Doubt, WindowStats
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.scope import Scope
from monitor.queries.warnings.unanswered import unanswered
from monitor.runners.files.cases import Cases

# With a smaller part of its cases in common, a version is taken to have had traffic of its own.
_MIN_SHARED = 0.1


def on_same_cases(both: Sequence[Cases], classes: Sequence[Classes]) -> Sequence[Cases] | None:
    """The baseline and the candidate on the same cases. None if each had traffic of its own.

    A case that only one of them has, from a time when both ran, is one that the other left blank.
    Their changes must have the same slice codes, and `classes` the same names.
    """
    first, second = both
    baseline = first.take(np.isin(first.keys, second.keys))
    candidate = second.take(np.isin(second.keys, first.keys))
    if baseline.count < max(1, _MIN_SHARED * min(first.count, second.count)):
        return None
    # A candidate may have scored the cases long afterwards, so the baseline's times stand.
    candidate = candidate.at(baseline.changes.time[baseline.last_changes(candidate.keys)])
    if first.version.model.config.unanswered == "skip":
        blank = np.union1d(baseline.blank_keys, candidate.blank_keys)
        return [cases.take(~np.isin(cases.keys, blank)) for cases in (baseline, candidate)]
    if classes[0].label_set:  # a multilabel model has no blank predictions
        return baseline, candidate
    times, unshared = baseline.changes.time, [lacked_by(second, first), lacked_by(first, second)]
    unshared[1] = unshared[1].at(unshared[1].changes.time.clip(times.min(), times.max()))
    return (
        baseline.plus(unshared[0]).plus(_left_blank(unshared[1], classes[1], classes[0])),
        candidate.plus(unshared[1]).plus(_left_blank(unshared[0], classes[0], classes[1])),
    )


def lacked_by(version: Cases, other: Cases) -> Cases:
    """The other version's cases that `version` lacks, from the time in which it was running."""
    times, is_shared = other.changes.time, np.isin(other.keys, version.keys)
    outside = (times < times[is_shared].min()) | (times > times[is_shared].max())
    return other.take(~is_shared & ~outside)


def _left_blank(cases: Cases, classes: Classes, target: Classes) -> Cases:
    """The same cases with no answer, in the class codes of `target`."""
    changes = cases.changes
    codes = np.arange(max(FIRST_CLASS, *classes.codes) + 1)
    codes[list(classes.codes)] = target.codes
    blank = replace(
        changes,
        actual=codes[changes.actual],
        predicted=np.full_like(changes.predicted, NO_ANSWER),
        bin=0 * changes.bin,
        class_bins=0 * changes.class_bins,
    )
    return replace(cases, changes=blank)


def doubt_about_gaps(version: Cases, other: Cases, compared: WindowStats) -> Doubt | None:
    """The doubt that a version's blank and missing rows leave, given its stats as compared."""
    model = version.version.model
    if not compared.multilabel:
        return unanswered(Scope(compared, model, version.version.name))
    missing = lacked_by(version, other).count
    if model.config.unanswered == "skip" or missing <= TOLERANCE * other.count:
        return None
    return Doubt(
        "unanswered",
        f"It has no row for {missing:,} of the other version's {other.count:,} cases. To compare "
        "only the cases that both have, add --unanswered skip.",
    )
