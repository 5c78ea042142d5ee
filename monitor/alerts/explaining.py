"""Explains a firing alert: when the fall began, and in which slice.

The work reads only a snapshot, so it can be done on any thread.
"""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.alerts import finding
from monitor.alerts.detectors.sequential import window_offset
from monitor.alerts.finding import Finding, SliceFigure
from monitor.alerts.result import RuleResult
from monitor.config.sections.alerts import AlertConfig
from monitor.core.errors import EvalmonError
from monitor.counting.counts import cells
from monitor.counting.counts.tiers import DAY
from monitor.events.values import iso
from monitor.events.vocabulary import OVERALL
from monitor.metrics.catalog import refusal
from monitor.queries.analysis import wording
from monitor.queries.analysis.explain import explain_against
from monitor.queries.analysis.explanation import Explanation, describe
from monitor.queries.analysis.measure import Measure
from monitor.queries.explain import explain, narrowed
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot

log = logging.getLogger("evalmon")
# The search for the onset covers `_LOOK_BACK` times as many cases as the alert rests on, and at
# least `_MIN_CASES`.
_LOOK_BACK, _MIN_CASES = 20, 5000
# The lengths of time, in seconds, that the search may cover: from a minute to over a year.
_SPANS = [60 * 2 ** (step / 3) for step in range(60)]
# The search covers at least this many seconds. If history has no more, windows are tried as well.
_SHORT_HISTORY = 3600

PageView = dict[str, str]
"""The query parameters that make the live page show an explanation."""


class ExplainedAlert(NamedTuple):
    """An alert's text with its explanation, and the page view that its link opens."""

    finding: Finding
    view: PageView


def explainable(rule: AlertConfig, model: ModelSnapshot) -> bool:
    """Whether a rule watches for a fall of a kind that can be traced to a time and a slice."""
    return (rule.sequential or rule.kind in ("threshold", "shift")) and not refusal(
        rule.catalog_metric
    )


@dataclass(frozen=True)
class ExplanationRequest:
    """A firing alert, with all that it takes to explain it."""

    rule: AlertConfig
    result: RuleResult
    model: ModelSnapshot
    fired: float = math.inf
    """When the alert began to fire. A later request for the alert then explains the same fall."""

    def answer(self) -> ExplainedAlert | None:
        """Explain the alert. Returns None if no explanation fits it, or after logging an error."""
        try:
            return self._answer()
        except Exception:
            log.exception("alert %r could not be explained", self.rule.name)
            return None

    def _answer(self) -> ExplainedAlert | None:
        """Use the first explanation that shows a worsening, or else the first with no fall."""
        labels, chosen = self.result.slice, None
        for explanation, view in self._explanations():
            if self._worsening(explanation) > 0:
                chosen = explanation, view
                break
            if chosen is None and explanation.finding == "none":
                chosen = explanation, view
        if chosen is None:
            return None
        fall, view = chosen
        text = describe(fall, reference="against the earlier cases")
        if "value" in labels:
            text = f"Within {wording.slice_name(labels['segment'], labels['value'])}: {text}"
        named: tuple[SliceFigure, ...] = ()
        if (worst := fall.named) and worst.value is not None:
            named = (SliceFigure(worst.segment, worst.value, worst.after or 0, worst.cases),)
            view |= {"segment": worst.segment, "value": worst.value}
        alert_text = finding.explain(self.rule, self.result, self.model, True, text)
        return ExplainedAlert(replace(alert_text, segments=named), view)

    @property
    def _noticed(self) -> float:
        """The time of the newest predictions that the rule had seen when it fired."""
        return min(self.fired, self.model.time) - window_offset(self.rule, self.model.config)

    def _worsening(self, fall: Explanation) -> float:
        """How much worse the overall figure got. Only a worsening can have fired the alert."""
        if fall.finding == "none" or fall.before is None or fall.after is None:
            return 0
        return (fall.before - fall.after) * (
            1 if self.rule.catalog_metric.better == "higher" else -1
        )

    def _explanations(self) -> Iterator[tuple[Explanation, PageView]]:
        """Possible explanations, the most trustworthy first.

        The first two come from history: one splits it at the likeliest onset, and one at the time
        when the alert's cases begin. Then each window is compared with all the earlier cases. A
        window can separate cases that share one bucket of history, but it cannot show how much the
        figure usually varies.
        """
        rule, model, labels = self.rule, self.model, self.result.slice
        version, class_name = labels["version"], labels.get("class") or None
        code = model.slices[rule.segment][labels["value"]] if rule.segment else OVERALL
        template_stats = model.empty_stats(version)
        measure = Measure.for_class(rule.catalog_metric, template_stats.classes, class_name)
        with suppress(EvalmonError):  # no history, or too little
            span, began = self._search_range(measure, code)
            # History grows coarser with age, so for an old alert the explanation that was found
            # earlier is better than a new one would be.
            if span.end - self._noticed > max(DAY, self._noticed - span.start):
                return
            view = {"from": iso(span.start)}
            window = rule.window
            if window and not model.config.windows[window].holds_predictions:
                window = None
            explain_range = partial(
                explain,
                metric=measure.metric.key,
                class_name=class_name,
                within=code,
                window=window,
                noticed=self._noticed,
            )
            fall = explain_range(span)
            # A fall that had recovered before the alert's cases began did not fire it.
            if fall.recovered is None or fall.recovered > began:
                yield self._latest_fall(fall, began, span, explain_range), view
            with suppress(EvalmonError):
                yield explain_range(span, since=iso(began)), view
            if span.end - span.start > _SHORT_HISTORY:
                return
        version_state = model.versions[version]
        for window in [rule.window] if rule.window else model.config.windows:
            in_window, lifetime = (
                narrowed(contents.counts, code)
                for contents in (version_state.window(window), version_state.lifetime)
            )
            segments = {} if rule.segment else model.slices
            with suppress(EvalmonError):
                earlier = [cells.total([lifetime, -in_window])]
                yield (
                    explain_against(
                        earlier, in_window, measure, template_stats, segments, model.config.crosses
                    ),
                    {},
                )

    def _latest_fall(
        self,
        fall: Explanation,
        began: int,
        span: Range,
        explain_range: Callable[[Range], Explanation],
    ) -> Explanation:
        """The fall that fired the alert: `fall` itself, or a second one after it.

        The search may find an older fall that never recovered, though it was a later one that fired
        the alert. So the time since that onset is searched again. A second fall is preferred if it
        still stands, began before the alert fired, and is more than half the size of the first.
        """
        if fall.onset is None or fall.onset >= began or fall.recovered is not None:
            return fall
        with suppress(EvalmonError):
            later = explain_range(replace(span, asked_start=iso(fall.onset)))
            first_drop = self._worsening(replace(fall, after=later.before))
            in_time = later.recovered is None and (later.onset or 0) <= self._noticed
            if in_time and self._worsening(later) > max(first_drop / 2, 0):
                return replace(later, earlier=fall.earlier)
        return fall

    def _search_range(self, measure: Measure, code: int) -> tuple[Range, int]:
        """The range of history to search, and roughly when in it the alert's cases begin.

        The range reaches back far enough to show what was usual before the fall.
        """
        model, offset = self.model, window_offset(self.rule, self.model.config)
        whole = Range(model, self.result.slice["version"], None, model.time - offset)
        tiers, end = whole.history.tiers, self._noticed
        starts = {max(whole.start, tiers.floor(end - span)) for span in _SPANS}
        edges = sorted({whole.start, *starts, max(whole.start, min(tiers.ceil(end), whole.end))})
        if len(edges) < 2:
            return whole, whole.start
        stats = whole.stats(edges, code, scores=False)
        cases = np.cumsum(
            stats.pairs[::-1] if measure.metric.scored else measure.of(stats).cases[::-1]
        )
        # `cases` counts back from the alert. Find the edge at which it reaches each wanted number.
        wanted = max(_LOOK_BACK * self.result.cases, _MIN_CASES), self.result.cases
        start, began = (edges[max(0, len(cases) - 1 - int(cases.searchsorted(n)))] for n in wanted)
        start = max(whole.start, min(start, tiers.floor(end - _SHORT_HISTORY)))
        return replace(whole, asked_start=iso(start)), began
