"""The live page's data: a window or a range of history, as an address names it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monitor.alerts.incidents import Incident
from monitor.core.caching import cached_property
from monitor.core.errors import one_of
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts.tiers import DAY
from monitor.events.values import instant, iso
from monitor.events.vocabulary import OVERALL
from monitor.metrics.catalog import refusal
from monitor.metrics.goals import Goals
from monitor.metrics.window_stats import WindowStats
from monitor.output.page import alerting
from monitor.output.page.chart import Area, Chart, Line
from monitor.output.page.findings import MAX_COMPARED, Findings
from monitor.output.page.headline import RATES, Focus, estimate_of
from monitor.output.page.incident_period import Period, period_of
from monitor.output.page.page_data import MARGIN, PageData, Search, TimeSeries, points_for
from monitor.output.page.ticks import time_text
from monitor.queries import compare, examples, explain, reports, series
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.wording import slice_name
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot, Snapshot

_MAX_EXAMPLES = 100
# Versions whose last predictions came this close together are taken to run side by side.
_TOGETHER = 2.0


@dataclass(frozen=True)
class LivePage(PageData):
    """The page that a URL's query asks for. If `window` is None, it shows a range of history."""

    snapshot: Snapshot
    incidents: Sequence[Incident]
    """The model's incidents, newest first."""
    query: Mapping[str, str]
    incident_period: Period | None = None
    """The period of the resolved incident that the query names, which overrides any other."""

    @classmethod
    def from_query(
        cls, snapshot: Snapshot, incidents: Sequence[Incident], name: str, query: Mapping[str, str]
    ) -> "LivePage":
        """The page for the model `name`. By default it shows the current version's first window."""
        model = snapshot.model(name)
        windows = model.config.windows
        window = one_of(query.get("window") or next(iter(windows)), windows, "window")
        version = query["version"] if "version" in query else _current_version(model, window)
        incidents = [incident for incident in incidents if incident.alert.slice["model"] == name]
        linked, period = alerting.linked_incident(incidents, query), None
        if linked and linked.end is not None and model.config.history:
            period = period_of(linked, incidents, alerting.rule_of(linked.alert, snapshot), model)
        # A firing alert's link has its window for the figures, and `from` for the charts.
        ranged = period or "to" in query or ("from" in query and "window" not in query)
        chosen = model.choose_version(version), Goals.read(query), None if ranged else window
        return cls(model, *chosen, snapshot, incidents, query, period)

    @cached_property
    def _slice(self) -> tuple[str | None, str | None]:
        return self.query.get("segment"), self.query.get("value")

    @cached_property
    def slice_code(self) -> int:
        return self.model.choose_slice(*self._slice)

    @cached_property
    def focus(self) -> Focus:
        """The class that is asked for. A macro average, as a metric, means none."""
        macro = self.query.get("metric", "").startswith("macro_")
        return self.focus_of("" if macro else self.query.get("class"))

    @cached_property
    def metric(self) -> str:
        """The metric to rank and explain by.

        An alert's link may name a count, which cannot be ranked or explained. Recall stands in.
        """
        name = (self.query.get("metric") or "recall").removeprefix("macro_")
        return "recall" if refusal(self.measure(name, self.focus).metric) else name

    @cached_property
    def span(self) -> Range:
        """What the charts cover: the range, or else the window or incident with its past."""
        whole = Range(self.model, self.version)
        if self.incident_period:
            around = self.incident_period.with_context()
            return replace(whole, asked_start=around.start, asked_end=around.end)
        if self.window is None or "from" in self.query:
            start, end = (self.query.get(key) or None for key in ("from", "to"))
            return replace(whole, asked_start=start, asked_end=end)
        spec = self.model.config.windows[self.window]
        reach = spec.offset + (max(DAY, 10 * spec.duration) if spec.duration else 7 * DAY)
        if spec.lifetime or whole.start >= self.model.time - reach:
            return whole
        recent = replace(whole, asked_start=self.model.time - reach)
        return recent if _pairs(recent, OVERALL) else whole

    @cached_property
    def _range(self) -> Range:
        """What the figures cover, if they are not of a window."""
        if self.incident_period:
            return Range(self.model, self.version, *self.incident_period)
        return self.span

    @cached_property
    def _period(self) -> Period | None:
        """When the figures' predictions were made. None for a window that goes by anything else."""
        if self.window is None:
            return Period(self._range.start, self._range.end)
        if not self.model.config.windows[self.window].holds_predictions:
            return None
        contents = self.model.versions[self.version].window(self.window)
        if contents.start is None or contents.end is None:
            return None
        return Period(contents.start, contents.end)

    @cached_property
    def report(self) -> dict[str, Any]:
        if self.window is None:
            return reports.range_report(self._range, *self._slice)
        return reports.report(self.model, self.window, self.version, *self._slice)

    def stats(self, version: str, codes: Sequence[int], scores: bool) -> WindowStats:
        if self.window is not None:
            return super().stats(version, codes, scores)
        span = self._range if version == self.version else replace(self._range, version=version)
        if len(codes) == 1:  # which spares reading the other slices from the store
            return span.total(codes[0], scores)
        (whole,) = span.buckets([span.start, span.end], scores)
        contents = Contents((whole.counts,), whole.start, whole.end)
        return self.model.stats_of(contents, version, codes)

    def time_series(self, scores: bool) -> TimeSeries | None:
        if not self.model.config.history or not (pairs := _pairs(self.span, self.slice_code)):
            return None
        step = series.step_for(self.span, scores, points_for(pairs))
        edges = series.edges_of(self.span, step)
        stats = self.span.stats(edges, self.slice_code, scores)
        return TimeSeries(np.array(edges[:-1], float), np.array(edges[1:], float), stats)

    def chart(self, measure: Measure, time_series: TimeSeries) -> Chart:
        where = alerting.ChartScope(self.model, self.version, self.window, *self._slice)
        areas = list(alerting.areas(self.incidents, where, measure))
        if self._period and (self.window or self.incident_period):
            areas.append(Area("window", "the period of the figures", *self._period))
        levels = list(alerting.levels(self.snapshot, where, measure))
        chart = super().chart(measure, time_series)
        lines = [self._without_withheld(line, measure, time_series) for line in chart.lines]
        return replace(chart, lines=lines, levels=levels, areas=areas)

    def _without_withheld(self, line: Line, measure: Measure, time_series: TimeSeries) -> Line:
        """While the window's figure is withheld, replace its points by the range it may lie in.

        History is checked for doubts only as a whole, so its points would not show a recent one.
        """
        stats = self.overall
        _, low, high, withheld = estimate_of(measure, stats)
        if self.window is None or not withheld[0]:
            return line
        if span := self._period:
            inside = (time_series.ends > span[0]) & (time_series.starts < span[1])
        else:
            pairs_after = time_series.stats.pairs.sum() - time_series.stats.pairs.cumsum()
            inside = pairs_after < stats.pairs[0]
        inside &= ~np.isnan(line.values)
        ends = line.interval or (line.values * np.nan,) * 2
        interval = np.where(inside, low[0], ends[0]), np.where(inside, high[0], ends[1])
        return line._replace(values=np.where(inside, np.nan, line.values), interval=interval)

    def data(self) -> dict[str, Any]:
        """The page's JSON."""
        model, window = self.model, self.window
        return self.to_dict([self.focus], list(dict.fromkeys([*RATES, self.metric]))) | {
            "time": self.snapshot.time,
            "refresh_seconds": self.snapshot.config.evaluation_interval,
            "alerts": alerting.states(self.snapshot),
            "incidents": alerting.past(self.incidents),
            "linked_incident": alerting.about_link(self.incidents, self.query),
            "unrouted": self.snapshot.unrouted,
            "models": list(self.snapshot.config.models),
            "retired_versions": model.summary()["retired_versions"],
            "version_seen": model.versions[self.version].last_seen is not None,
            "windows": list(model.config.windows),
            "window": window and model.config.windows[window].model_dump(),
            "metric": self.metric,
            "charted": model.config.history and [iso(self.span.start), iso(self.span.end)],
            "last_prediction": model.activity.last_prediction,
            "last_outcome": model.activity.last_outcome,
            "lifetime_pairs": int(self._lifetime.pairs[0]),
            "examples": self._examples(),
            "sample_event": _sample_event(model),
        }

    def findings(self) -> dict[str, Any]:
        """What changed, the verdicts between versions, and the news of every version in use."""
        pages = {
            name: self if name == self.version else replace(self, version=name)
            for name in dict.fromkeys([*self.model.current_versions, self.version])
        }
        others = [
            name for name, page in pages.items() if page is not self and page.overall.pairs[0]
        ]
        findings = Findings(pages, self.focus)
        news = findings.news([self.version, *others[-MAX_COMPARED:]], self.metric)
        return findings.of(self.version, self.metric) | {"news": list(map(vars, news))}

    def searches(self, measure: Measure) -> Iterator[Search]:
        """The charts' time, then a longer time, and then the chosen slice alone.

        A fall that began before the charts do looks level in them, and so may a small slice's.
        """

        def search(span: Range, within: int = OVERALL) -> Search:
            buckets = explain.buckets_of(span, measure.metric.scored)
            data = explain.FallSearch.of(self.model, self.version, buckets, measure, within)
            where = "all segments" if within == OVERALL else "that slice"
            when = f"from {time_text(span.start)} to {time_text(span.end)} UTC"
            return Search(data, f"This looks at {where}, {when}.", since=self.span.start)

        yield search(span := self.span)
        reach = max(10 * (span.end - span.start), 7 * DAY)
        if (earlier := max(span.end - reach, self.lifespan[0])) < span.start:
            yield search(span := replace(span, asked_start=earlier))
        segment, value = self._slice
        if segment is not None:
            prefix = f"Within {slice_name(segment, value)}: "
            yield search(span, self.slice_code)._replace(prefix=prefix)

    def compare_with(
        self, baseline: "LivePage", metric: str | None, class_name: str | None
    ) -> dict[str, Any]:
        asked = (self.window and self._period) or (self._range.asked_start, self._range.asked_end)
        old, new = (Range(self.model, page.version, *asked) for page in (baseline, self))
        return compare.answer(old, new, metric, class_name, MARGIN)

    @cached_property
    def lifespan(self) -> tuple[float, float]:
        whole = Range(self.model, self.version)
        return whole.start, whole.end

    @property
    def is_baseline(self) -> bool:
        config = self.snapshot.config
        rules = (rule for rule in config.alerts if config.model_of(rule) == self.model.name)
        return any(rule.worse_than == self.version for rule in rules)

    @property
    def _lifetime(self) -> WindowStats:
        counts = self.model.versions[self.version].lifetime
        return self.model.stats_of(counts, self.version, (self.slice_code,))

    def _examples(self) -> list[dict[str, Any]] | None:
        """The period's examples in the cell that the query names. None if the model keeps none."""
        cell = self.query.get("actual"), self.query.get("predicted")
        if not self.model.config.examples:
            return None
        if not {*cell} <= {*self.report["classes"]}:
            return []
        kept = examples.examples(self.model, *cell, self.version, *self._slice)
        if period := self._period:
            kept = [row for row in kept if period.start <= instant(row["timestamp"]) < period.end]
        return kept[:_MAX_EXAMPLES]


def _pairs(span: Range, code: int) -> float:
    return float(span.total(code, scores=False).pairs[0])


def _current_version(model: ModelSnapshot, window: str) -> str:
    """The version that predicted last or, if several run side by side, the busiest of them."""
    last = {name: model.versions[name].last_predicted or 0 for name in model.current_versions}
    running = [name for name, time in last.items() if time >= max(last.values()) - _TOGETHER]

    def traffic(name: str) -> list[float]:
        """Its predictions in the last hour, day and month by timestamp, and in the window."""
        ages = ("1h", "1d", "30d") if model.config.history else ()
        spans = (Range(model, name, age) for age in ages)
        stats = [span.total(OVERALL, scores=False) for span in spans]
        return [
            period.whole.prediction_counts.sum() for period in (*stats, model.stats(name, window))
        ]

    return max(running, key=traffic) if len(running) > 1 else running[0]


def _sample_event(model: ModelSnapshot) -> dict[str, Any]:
    """An event for a new user to try, with the model's field names and one of its classes."""
    name = model.classes.positive or next(iter(model.classes.names), "your_class")
    keys = (model.config.fields.get(key, key) for key in ("prediction", "actual"))
    return dict.fromkeys(filter(None, keys), [name] if model.config.multilabel else name)
