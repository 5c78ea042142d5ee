"""What the page draws, as plain data. The live page and the HTML report share it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from monitor.errors import one_of
from monitor.events.values import instant
from monitor.events.vocabulary import OTHER
from monitor.metrics import catalog, thresholds
from monitor.metrics.goals import Goals
from monitor.metrics.histogram import of_class
from monitor.metrics.report import json_value
from monitor.metrics.window_stats import WindowStats
from monitor.snapshot import ModelSnapshot, Snapshot
from monitor.views import alerting, headline
from monitor.views.headline import Focus
from monitor.views.recent import RecentSamples

PERIOD = "__period__"
"""The segment that stands for time in a report on a file."""
MAX_SEGMENT_VALUES = 100


@dataclass(frozen=True)
class PageData:
    """The page's data for one slice of one window."""

    snapshot: Snapshot
    model: ModelSnapshot
    version: str
    window: str
    segment: str | None = None
    value: str | None = None

    @classmethod
    def from_query(cls, snapshot: Snapshot, model: str, query: Mapping[str, str]) -> "PageData":
        """The view that a reader asks for: by default, the first window's busiest version."""
        found = snapshot.model(model)
        windows = found.config.windows
        window = one_of(query.get("window") or next(iter(windows)), windows, "window")
        if "version" in query:
            version = found.choose_version(query["version"])
        else:
            version = max(
                versions_of(found),
                key=lambda name: found.stats(name, window).prediction_counts.sum(),
            )
        return cls(snapshot, found, version, window, query.get("segment"), query.get("value"))

    @cached_property
    def report(self) -> dict[str, Any]:
        """The slice's report, as the HTTP API gives it."""
        return self.model.report(self.window, self.version, self.segment, self.value)

    @cached_property
    def _versions(self) -> dict[str, WindowStats]:
        chosen = (self.model.choose_slice(self.segment, self.value),)
        names = dict.fromkeys([*versions_of(self.model), self.version])
        return {name: self.model.stats(name, self.window, chosen) for name in names}

    @cached_property
    def _segments(self) -> dict[str, WindowStats]:
        return {
            segment: self.model.stats(self.version, self.window, list(codes.values()))
            for segment, codes in self.model.slices.items()
            if codes
        }

    def focus_of(self, name: str | None) -> Focus:
        """The class that a reader means: "" is the macro average, and None the default."""
        if name is None:
            positive = self.model.classes.positive
            return positive if positive in self.report["per_class"] else None
        return one_of(name, self.report["per_class"], "class") if name else None

    def to_dict(
        self, focuses: list[Focus], goals: Goals, recent: RecentSamples | None = None
    ) -> dict[str, Any]:
        """The page's JSON, with charts and tables for each class in `focuses`."""
        model = self.model
        return {
            "time": self.snapshot.time,
            "refresh_seconds": self.snapshot.config.evaluation_interval,
            "alerts": alerting.states(self.snapshot),
            "models": list(self.snapshot.config.models),
            "versions": list(self._versions),
            "retired_versions": model.summary()["retired_versions"],
            "windows": list(model.config.windows),
            "window": model.config.windows[self.window].model_dump(),
            "last_prediction": model.activity.last_prediction,
            "last_outcome": model.activity.last_outcome,
            "report": self.report,
            "focuses": [self._focus_data(focus, goals, recent) for focus in focuses],
        }

    def _focus_data(
        self, focus: Focus, goals: Goals, recent: RecentSamples | None
    ) -> dict[str, Any]:
        stats = self._versions[self.version]
        limits = alerting.limits(self.snapshot, self.model, self.version, self.window, focus)
        return {
            "class": focus,
            "threshold": self.model.config.threshold_of(scored := self._score_class(focus)),
            "over_time": self._sampled(focus, recent) if recent else self._periods(focus),
            "limits": list(limits),
            "segments": self._worst_segments(focus),
            "versions": [
                {"version": name, **headline.rows(own, focus)[0], "roc_auc": _roc_auc(own, focus)}
                for name, own in self._versions.items()
            ],
            "scores": thresholds.figures(stats, replace(goals, for_class=scored)),
        }

    def _score_class(self, focus: Focus) -> str | None:
        """Whose scores to show: the focus's, the positive class's, or else the weakest class's."""
        figures = self.report["per_class"]
        ranked = (name for name in figures if figures[name]["roc_auc"] is not None)
        weakest = min(ranked, key=lambda name: figures[name]["f1"], default=None)
        choices = (focus, self.model.classes.positive, weakest)
        return next((n for n in choices if n and of_class(self._versions[self.version], n)), None)

    def _sampled(self, focus: Focus, recent: RecentSamples) -> dict[str, Any]:
        times, past = recent.of(self.model, self.version, self.window, focus)
        now = headline.for_focus(self.model.stats(self.version, self.window), focus)
        return headline.chart([*times, self.model.time], np.concatenate([past, now]), "time")

    def _periods(self, focus: Focus) -> dict[str, Any] | None:
        if PERIOD not in self._segments:
            return None
        rows = {start: i for i, start in enumerate(self.model.slices[PERIOD]) if start != OTHER}
        by_row = all(start.isdigit() for start in rows)
        x = np.array([float(start) if by_row else instant(start) for start in rows])
        figures = headline.for_focus(self._segments[PERIOD], focus)[list(rows.values())][
            x.argsort()
        ]
        x.sort()
        # A period with no rows has no slice, and the line must break there too.
        steps = np.diff(x)
        gaps = np.flatnonzero(steps > 1.5 * steps.min(initial=np.inf)) + 1
        x = np.insert(x, gaps, (x[gaps - 1] + x[gaps]) / 2)
        figures = np.insert(figures, gaps, np.nan, axis=0)
        return headline.chart(x.tolist(), figures, "row" if by_row else "time")

    def _worst_segments(self, focus: Focus) -> list[dict[str, Any]]:
        """The values that have pairs. Of very many, those that are worst by any of the figures."""
        result = []
        for segment, stats in self._segments.items():
            if segment == PERIOD:
                continue
            values, used = list(self.model.slices[segment]), np.flatnonzero(stats.pairs)
            order = headline.for_focus(stats, focus)[used, :, 0].argsort(axis=0, kind="stable")
            worst = used[np.unique(order[: MAX_SEGMENT_VALUES + 1])]
            for index, row in zip(worst, headline.rows(stats, focus, worst), strict=True):
                result.append({"segment": segment, "value": values[index], **row})
        return result


def versions_of(model: ModelSnapshot) -> list[str]:
    """The live versions or, once all have retired, those."""
    seen = [name for name, version in model.versions.items() if version.last_seen is not None]
    return [name for name in seen if model.versions[name].live] or seen or [""]


def _roc_auc(stats: WindowStats, focus: Focus) -> float | None:
    metric = catalog.find("roc_auc", for_class=True, average=None if focus else "macro")
    place = stats.classes.index(focus) if focus else 0
    return None if place is None else json_value(metric, metric.formula(stats).flat[place])
