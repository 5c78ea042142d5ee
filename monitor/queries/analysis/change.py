"""Builds the `Explanation` of a figure's change between the two sides of a given boundary."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from monitor.core.errors import InputError
from monitor.metrics import withholding
from monitor.metrics.json_numbers import defined
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis import finding
from monitor.queries.analysis.contrast import MIN_CASES, Falls, LogOdds, falls, signed_root_g
from monitor.queries.analysis.explanation import Confusion, Explanation, SliceChange, Withheld
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.timeline import Slices, Timeline

MAX_SLICES_LISTED = 10
MAX_CONFUSIONS = 5
# The chance of listing any confusion that did not really grow.
_CONFUSION_ALPHA = 0.025


def explain_at(
    timeline: Timeline,
    measure: Measure,
    boundary: int,
    sides: tuple[str, str],
    judged: finding.Verdict | None = None,
) -> Explanation:
    """Compare the buckets before a boundary with those from it on.

    `judged` is the verdict at that boundary, if the caller already has it. `sides` names the two
    spans of time in the `InputError` that is raised when one of them has too few cases.
    """
    slices, stats = timeline.slices, timeline.split(boundary)
    if withheld := explain_withheld(measure, *reversed(stats)):
        return withheld
    before, after = map(measure.of, stats)
    cases = [int(span.cases[0]) if span.trials[0] else 0 for span in (before, after)]
    if min(cases) < MIN_CASES:
        raise InputError(
            f"{measure.metric.key} rests on {cases[0]:,} cases {sides[0]} and {cases[1]:,} "
            f"{sides[1]}: at least {MIN_CASES} are needed on each side"
            + (", with scores" if measure.metric.scored else "")
        )
    verdict, named_row, *_ = judged or finding.judge(timeline, measure, boundary, tried=1)
    evidence, grown = falls(before, after, slices), None
    if len(stats[0].classes.names) > 2:
        # Confusions are those within the named slice, unless it is new and so has no past.
        row = named_row if named_row and verdict == "slice" and not evidence.new[named_row] else 0
        earlier, later = (replace(span, slices=(row,)) for span in stats)
        grown = () if verdict == "none" else _grown_confusions(earlier, later, measure)
    extra = _extra_errors(before, after, evidence)
    return Explanation(
        metric=measure.metric.key,
        class_name=measure.class_name,
        finding=verdict,
        before=defined(before.value[0]),
        after=defined(after.value[0]),
        slices=_listed_slices(before, after, evidence, extra, slices, named_row),
        confusions=grown,
        extra_errors=round(extra[0]),
        error_name=measure.errors.noun,
    )


def explain_withheld(measure: Measure, *spans: WindowStats) -> Explanation | None:
    """The `withheld` answer, if the data cannot settle the overall figure in any of the spans.

    Returns None if the figure is known in all of them. The first slice of each span is the whole
    stream.
    """
    metric = measure.metric
    for stats in spans:
        column = stats.classes.index(measure.class_name)
        whole = (0, column) if metric.per_class else 0
        if metric.per_class and column is None:
            continue
        if doubts := withholding.reasons(metric, stats, whole):
            _, low, high, _ = withholding.estimate(metric, stats)
            reasons = {doubt.code: doubt.message for doubt in doubts}
            withheld = Withheld(defined(low[whole].item()), defined(high[whole].item()), reasons)
            return Explanation(metric.key, measure.class_name, "withheld", withheld=withheld)
    return None


def _extra_errors(before: Figures, after: Figures, evidence: Falls) -> Floats:
    """Each slice's errors after the boundary, less those expected at its earlier error rate.

    A new slice has no earlier rate, so the whole stream's is used.
    """
    rate = ratio(before.errors, before.size)
    extra = after.errors - np.where(evidence.new, rate[0], rate) * after.size
    return np.nan_to_num(extra) * (after.size > 0)


def _listed_slices(
    before: Figures,
    after: Figures,
    evidence: Falls,
    extra_errors: Floats,
    slices: Slices,
    named_row: int | None,
) -> tuple[SliceChange, ...]:
    """The slices to list: the one that the verdict names, and then the others by extra errors."""
    ranked = np.argsort(-extra_errors, kind="stable")
    rows = [row for row in ranked[evidence.testable[ranked]].tolist() if row not in (0, named_row)]
    shares = finding.shares(before, slices), finding.shares(after, slices)
    return tuple(
        SliceChange(
            *slices.names[row],
            before=defined(before.value[row]),
            after=defined(after.value[row]),
            cases=int(after.cases[row]),
            extra_errors=round(extra_errors[row]),
            share_before=float(shares[0][row]),
            share_after=float(shares[1][row]),
            new=bool(evidence.new[row]),
        )
        for row in (rows if named_row is None else [named_row, *rows])[:MAX_SLICES_LISTED]
    )


def _grown_confusions(
    before: WindowStats, after: WindowStats, measure: Measure
) -> tuple[Confusion, ...]:
    """The confusions that grew significantly, ordered by the extra errors that they caused.

    A confusion is an off-diagonal cell of the confusion matrix, as a share of its actual class.
    Only those that the measure counts as errors are considered. `before` and `after` hold one slice
    each.
    """
    names, matrices = before.classes.names, (before.matrix(), after.matrix())
    cases = [matrix.sum(axis=1) for matrix in matrices]
    actual, predicted = np.nonzero(matrices[1])
    wanted = (actual != predicted) & (np.minimum(*cases)[actual] >= MIN_CASES)
    if measure.metric.per_class:
        class_index, errors = before.classes.index(measure.class_name), measure.errors
        is_miss = (actual == class_index) & errors.of_actual
        is_false_positive = (predicted == class_index) & errors.of_predicted
        wanted &= is_miss | is_false_positive
    actual, predicted = actual[wanted], predicted[wanted]

    shares = [ratio(m[actual, predicted], m.sum(axis=1)[actual]) for m in matrices]
    growth = signed_root_g(
        *(LogOdds.of(1 - s, n[actual]) for s, n in zip(shares, cases, strict=True))
    )
    extra = (shares[1] - shares[0]) * after.support[0, actual]
    beyond_chance = growth > -NormalDist().inv_cdf(_CONFUSION_ALPHA / max(len(actual), 1))
    ranked = [i for i in np.argsort(-extra, kind="stable") if beyond_chance[i] and extra[i] > 0]
    return tuple(
        Confusion(
            names[actual[i]],
            names[predicted[i]],
            float(shares[0][i]),
            float(shares[1][i]),
            round(extra[i]),
        )
        for i in ranked[:MAX_CONFUSIONS]
    )
