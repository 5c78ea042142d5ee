"""Since when, and where: an alert's explanation, worked out from a snapshot on any thread."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from monitor.alerts import finding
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
# The onset is looked for over this many times the alert's cases, and over at least this many.
_LOOK_BACK, _MIN_CASES = 20, 5000
_SPANS = [60 * 2 ** (step / 3) for step in range(60)]
# A history of under this many seconds is short. The onset is looked for over at least as long.
_SHORT_HISTORY = 3600


def explainable(rule: AlertConfig, model: ModelSnapshot) -> bool:
    """Whether a rule is about a fall that `explain` can place."""
    return (rule.sequential or rule.kind in ("threshold", "shift")) and not refusal(rule.measured)


@dataclass(frozen=True)
class ExplanationRequest:
    """A firing alert, with all that it takes to explain it."""

    rule: AlertConfig
    result: RuleResult
    model: ModelSnapshot
    fired: float = math.inf
    """When the alert began to fire. It is explained again later, and then of the same fall."""

    def answer(self) -> tuple[Finding, dict[str, str]] | None:
        """The finding with its explanation, and what the page's address needs to show that."""
        try:
            return self._answer()
        except Exception:
            log.exception("alert %r could not be explained", self.rule.name)
            return None

    def _answer(self) -> tuple[Finding, dict[str, str]] | None:
        labels, chosen = self.result.slice, None
        for explanation, view in self._explanations():
            if self._worsening(explanation) > 0:
                chosen = explanation, view
                break
            if chosen is None and explanation.finding == "none":
                chosen = explanation, view
        if chosen is None:
            return None
        found, view = chosen
        text = describe(found, reference="against the earlier cases")
        if "value" in labels:
            text = f"Within {wording.slice_name(labels['segment'], labels['value'])}: {text}"
        named: tuple[SliceFigure, ...] = ()
        if (own := found.named) and own.value is not None:
            named = (SliceFigure(own.segment, own.value, own.after or 0, own.cases),)
            view |= {"segment": own.segment, "value": own.value}
        words = finding.explain(self.rule, self.result, self.model, True, text)
        return replace(words, segments=named), view

    @property
    def _noticed(self) -> float:
        """The time of the newest predictions that the rule had seen when it fired."""
        window = self.rule.window
        offset = self.model.config.windows[window].offset if window else 0
        return min(self.fired, self.model.time) - offset

    def _worsening(self, fall: Explanation) -> float:
        """How much worse the whole's figure got. Only such a fall can have fired the alert."""
        if fall.finding == "none" or fall.before is None or fall.after is None:
            return 0
        return (fall.before - fall.after) * (1 if self.rule.measured.better == "higher" else -1)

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
            # History grows coarser with age, so the words that were found before are better.
            if span.end - self._noticed > max(DAY, self._noticed - span.start):
                return
            view = {"from": iso(span.start)}
            window = rule.window
            if window and not model.config.windows[window].holds_predictions:
                window = None
            ask = partial(
                explain,
                metric=measure.metric.key,
                class_name=name,
                within=code,
                window=window,
                noticed=self._noticed,
            )
            fall = ask(span)
            # A fall that had recovered before the alert's cases began did not fire it.
            if fall.recovered is None or fall.recovered > began:
                yield self._last_step(fall, began, span, ask), view
            with suppress(EvalmonError):
                yield ask(span, since=iso(began)), view
            if span.end - span.start > _SHORT_HISTORY:
                return
        own = model.versions[version]
        for window in [rule.window] if rule.window else model.config.windows:
            now, ever = (narrowed(c.counts, code) for c in (own.window(window), own.lifetime))
            segments = {} if rule.segment else model.slices
            with suppress(EvalmonError):
                rest = [cells.total([ever, -now])]
                yield explain_against(rest, now, measure, like, segments, model.config.crosses), {}

    def _last_step(
        self, fall: Explanation, began: int, span: Range, ask: Callable[[Range], Explanation]
    ) -> Explanation:
        """An older fall that stands may be followed by the one that fired the alert. Give that."""
        if fall.onset is None or fall.onset >= began or fall.recovered is not None:
            return fall
        with suppress(EvalmonError):
            later = ask(replace(span, asked_start=iso(fall.onset)))
            first_step = self._worsening(replace(fall, after=later.before))
            in_time = later.recovered is None and (later.onset or 0) <= self._noticed
            if in_time and self._worsening(later) > max(first_step / 2, 0):
                return replace(later, earlier=fall.earlier)
        return fall

    def _range(self, measure: Measure, code: int) -> tuple[Range, int]:
        """Enough history to show what was usual, and about when in it the alert's cases begin."""
        model, window = self.model, self.rule.window
        offset = model.config.windows[window].offset if window else 0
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
        wanted = max(_LOOK_BACK * self.result.cases, _MIN_CASES), self.result.cases
        start, began = (edges[max(0, len(cases) - 1 - int(cases.searchsorted(n)))] for n in wanted)
        start = max(whole.start, min(start, tiers.floor(end - _SHORT_HISTORY)))
        return replace(whole, asked_start=iso(start)), began
