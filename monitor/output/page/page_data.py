"""What the page draws, as plain data. The live page and the saved report share it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from monitor.core.caching import cached_property
from monitor.core.errors import one_of
from monitor.events.vocabulary import OVERALL
from monitor.metrics import thresholds
from monitor.metrics.goals import Goals
from monitor.metrics.histogram import of_class
from monitor.metrics.json_numbers import defined
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import WindowStats
from monitor.output.page import headline
from monitor.output.page.chart import Axis, Chart, Line
from monitor.output.page.headline import RATES, Focus
from monitor.output.text.withheld import hides_scores
from monitor.queries.analysis.measure import Measure
from monitor.queries.figures import sections
from monitor.queries.snapshot import ModelSnapshot


class TimeSeries(NamedTuple):
    """One slice over time: `stats` has a row for each span."""

    starts: Floats
    ends: Floats
    stats: WindowStats
    axis: Axis = "time"


def points_for(pairs: float) -> int:
    """How many points a chart of so many pairs may have, before it shows mostly noise."""
    return int(min(max(pairs // 300, 24), 100))


@dataclass(frozen=True)
class PageData(ABC):
    """The page's data for one slice of one version. A subclass says where counts come from."""

    model: ModelSnapshot
    version: str
    goals: Goals
    window: str | None
    """The window that the figures are of. A subclass that leaves it None overrides `stats`."""

    @property
    @abstractmethod
    def report(self) -> dict[str, Any]:
        """The slice's report, as the HTTP API gives it."""

    def stats(self, version: str, codes: Sequence[int], scores: bool) -> WindowStats:
        """Some slices of any version, in the page's period. `scores` says if scores are needed."""
        assert self.window is not None
        return self.model.stats(version, self.window, codes)

    @property
    def slice_code(self) -> int:
        """The slice that the page is about."""
        return OVERALL

    @abstractmethod
    def course(self, scores: bool) -> TimeSeries | None:
        """The slice over time, if that is known."""

    @cached_property
    def _versions(self) -> dict[str, WindowStats]:
        names = dict.fromkeys([*self.model.current_versions, self.version])
        return {name: self.stats(name, (self.slice_code,), scores=True) for name in names}

    @cached_property
    def _memo(self) -> dict[bool, tuple[TimeSeries | None, WindowStats]]:
        return {}

    def _details(self, scores: bool) -> tuple[TimeSeries | None, WindowStats]:
        """The course, and the whole followed by every segment's values."""
        if scores not in self._memo:
            codes = [OVERALL, *self.model.slice_codes.values()]
            self._memo[scores] = self.course(scores), self.stats(self.version, codes, scores)
        return self._memo[scores]

    def focus_of(self, name: str | None) -> Focus:
        """The class that a reader means: "" is the macro average, and None the default."""
        classes = self._versions[self.version].classes
        if name is None:
            return classes.positive if classes.positive in classes.names else None
        return one_of(name, classes.names, "class") if name else None

    def measure(self, metric: str, focus: Focus) -> Measure:
        """A metric as the page takes it for a focus."""
        return headline.measure_of(metric, focus, self._versions[self.version].classes)

    def chart(self, measure: Measure, course: TimeSeries) -> Chart:
        """A figure over time."""
        values, low, high, _ = headline.estimate_of(measure, course.stats)
        interval = None if np.isnan(low).all() else (low, high)
        line = Line("", course.starts, course.ends, values, interval)
        return Chart(f"{headline.title_of(measure)} over time", [line], axis=course.axis)

    def to_dict(self, focuses: Sequence[Focus], metrics: Sequence[str] = RATES) -> dict[str, Any]:
        """The page's JSON, with the charts and tables of each metric for each focus."""
        return {
            "versions": [
                {"name": name, "pairs": int(own.pairs[0])} for name, own in self._versions.items()
            ],
            "report": self.report,
            "focuses": [
                {
                    "class": focus,
                    "figures": {name: self._figure(self.measure(name, focus)) for name in metrics},
                    "scores": self._scores(focus),
                }
                for focus in focuses
            ],
        }

    def _figure(self, measure: Measure) -> dict[str, Any]:
        stats, metric = self._versions[self.version], measure.metric
        course, slices = self._details(metric.scored)
        place = stats.classes.index(measure.class_name) if metric.per_class else 0
        names = list(self.model.slice_codes)
        (figure,) = headline.rows(measure, stats)
        withheld = figure["withheld"]
        return figure | {
            "title": headline.title_of(measure),
            "unit": metric.unit,
            "usual": sections(self.report, metric)[place or 0].get(f"{metric.name}_usual"),
            "counted": None if withheld else defined(measure.values(stats.counted)[0][0]),
            "causes": headline.causes(measure, stats) if withheld else [],
            "chart": course and self.chart(measure, course).html(),
            "segments": headline.ranked(measure, slices, names),
            "versions": [headline.rows(measure, own)[0] for own in self._versions.values()],
        }

    def _scores(self, focus: Focus) -> dict[str, Any]:
        """Thresholds and curves of the focus, of the positive class, or else of the weakest."""
        stats, figures = self._versions[self.version], self.report["per_class"]
        if hides_scores(self.report):
            return {"withheld": True}
        ranked = (name for name in figures if figures[name]["roc_auc"] is not None)
        weakest = min(ranked, key=lambda name: figures[name]["f1"] or 0, default=None)
        choices = (focus, self.model.classes.positive, weakest)
        name = next((name for name in choices if name and of_class(stats, name)), None)
        own = name and thresholds.row_at(stats, name, self.model.config.threshold_of(name))
        return thresholds.figures(stats, replace(self.goals, for_class=name)) | {"configured": own}
