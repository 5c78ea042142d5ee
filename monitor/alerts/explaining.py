"""Since when, and where: an alert's explanation, worked out from a snapshot on any thread."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from monitor.alerts import finding
from monitor.alerts.finding import Finding, SliceFigure
from monitor.alerts.result import RuleResult
from monitor.analysis import wording
from monitor.analysis.explain import explain_against
from monitor.analysis.explanation import Explanation
from monitor.analysis.measure import Measure
from monitor.config.alerts import AlertConfig
from monitor.counts import cells
from monitor.errors import EvalmonError
from monitor.events.values import iso
from monitor.events.vocabulary import OVERALL
from monitor.metrics.catalog import refusal
from monitor.queries.explain import explain, narrowed
from monitor.queries.ranges import Range
from monitor.snapshot import ModelSnapshot

log = logging.getLogger("evalmon")
# The onset is looked for over this many times the alert's cases, and over at least this many.
_LOOK_BACK, _MIN_CASES = 20, 5000
_SPANS = [60 * 2 ** (step / 3) for step in range(60)]
_SHORT_HISTORY = 3600


def explainable(rule: AlertConfig, model: ModelSnapshot) -> bool:
    """Whether a rule is about a fall that `explain` can place."""
    if not (rule.sequential or rule.kind in ("threshold", "shift")) or refusal(rule.measured):
        return False
    # History is not corrected for delay, so it would contradict such a window.
    return not (rule.window and model.config.windows[rule.window].adjust_for_delay)


@dataclass(frozen=True)
class ExplanationRequest:
    """A firing alert, with all that it takes to explain it."""

    rule: AlertConfig
    result: RuleResult
    model: ModelSnapshot

    def answer(self) -> tuple[Finding, dict[str, str]] | None:
        """The finding with its explanation, and what the page's address needs to show that."""
        try:
            return self._answer()
        except Exception:
            log.exception("alert %r could not be explained", self.rule.name)
            return None

    def _answer(self) -> tuple[Finding, dict[str, str]] | None:
        labels, chosen = self.result.slice, None
        for candidate in self._explanations():
            if chosen is None or candidate[0].finding != "none":
                chosen = candidate
            if chosen[0].finding != "none":
                break
        if chosen is None:
            return None
        found, view = chosen
        text = wording.describe(found, reference="against the earlier cases")
        if "value" in labels:
            text = f"Within {wording.slice_name(labels['segment'], labels['value'])}: {text}"
        named: tuple[SliceFigure, ...] = ()
        if found.finding == "slice" and (own := found.slices[0]).value is not None:
            named = (SliceFigure(own.segment, own.value, own.after or 0, own.cases),)
            view |= {"segment": own.segment, "value": own.value}
        words = finding.explain(self.rule, self.result, self.model, True, text)
        return replace(words, segments=named), view

    def _explanations(self) -> Iterator[tuple[Explanation, dict[str, str]]]:
        """From history: at the likeliest onset, then from where the alert's own cases begin.

        Windows come last. They can part the cases of one bucket, but do not show what is usual.
        """
        rule, model, labels = self.rule, self.model, self.result.slice
        version, name = labels["version"], labels.get("class") or None
        code = model.slices[rule.segment][labels["value"]] if rule.segment else OVERALL
        like = model.empty_stats(version)
        measure = Measure.for_class(rule.measured, like.classes, name)
        with suppress(EvalmonError):  # no history, or too little
            span, began = self._range(measure, code)
            view = {"from": iso(span.start)}
            yield explain(span, measure.metric.key, name, None, code), view
            with suppress(EvalmonError):
                yield explain(span, measure.metric.key, name, iso(began), code), view
            if span.end - span.start > _SHORT_HISTORY:
                return
        own = model.versions[version]
        for window in [rule.window] if rule.window else model.config.windows:
            now, ever = (narrowed(c.counts, code) for c in (own.window(window), own.lifetime))
            segments = {} if rule.segment else model.slices
            with suppress(EvalmonError):
                rest = [cells.total([ever, -now])]
                yield explain_against(rest, now, measure, like, segments, model.config.crosses), {}

    def _range(self, measure: Measure, code: int) -> tuple[Range, int]:
        """Enough history to show what was usual, and about when in it the alert's cases begin."""
        model, window = self.model, self.rule.window
        end = model.time - (model.config.windows[window].offset if window else 0)
        whole = Range(model, self.result.slice["version"], None, end)
        starts = {max(whole.start, whole.history.tiers.floor(end - span)) for span in _SPANS}
        edges = sorted({whole.start, *starts, whole.end})
        if len(edges) < 2:
            return whole, whole.start
        stats = whole.stats(edges, code, scores=False)
        cases = np.cumsum(
            stats.pairs[::-1] if measure.metric.scored else measure.of(stats).cases[::-1]
        )
        wanted = max(_LOOK_BACK * self.result.cases, _MIN_CASES), self.result.cases
        start, began = (edges[max(0, len(cases) - 1 - int(cases.searchsorted(n)))] for n in wanted)
        return replace(whole, asked_start=iso(start)), began
