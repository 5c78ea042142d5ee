"""What the page draws, as plain data. The live page and the saved report share it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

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
from monitor.queries.explain import FallSearch
from monitor.queries.figures import sections
from monitor.queries.snapshot import ModelSnapshot

MARGIN = 0.01
"""The difference between versions that the page takes as too small to matter."""


class Search(NamedTuple):
    """Some of a version's counts, in which to search for a fall."""

    data: FallSearch
    scope: str = ""
    """A sentence that says what was searched, where the page does not show that."""
    prefix: str = ""
    """Words to go before the finding, such as "Within country=DE: "."""
    since: float = -math.inf
    """A fall that had recovered by this time is no concern of the page."""


class TimeSeries(NamedTuple):
    """One slice over time: `stats` has a row for each span."""

    starts: Floats
    ends: Floats
    stats: WindowStats
    axis: Axis = "time"


def points_for(pairs: float) -> int:
    """How many points a chart of so many pairs can have before it shows mostly noise."""
    return int(min(max(pairs // 300, 24), 100))


def _with_causes(measure: Measure, stats: WindowStats) -> dict[str, Any]:
    """The figure of one slice, with the reasons why it is withheld if it is."""
    (figure,) = headline.rows(measure, stats)
    return figure | {"causes": headline.causes(measure, stats) if figure["withheld"] else []}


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
    def time_series(self, scores: bool) -> TimeSeries | None:
        """The slice over time, if that is known."""

    @abstractmethod
    def searches(self, measure: Measure) -> Iterator[Search]:
        """Where to search for a fall. Each place is tried only if none before it showed one."""

    @abstractmethod
    def compare_with(
        self, baseline: Self, metric: str | None, class_name: str | None
    ) -> dict[str, Any]:
        """The verdict on this version against another, as JSON."""

    @property
    @abstractmethod
    def lifespan(self) -> tuple[float, float]:
        """Roughly when the version made its first and its last prediction."""

    @property
    def is_baseline(self) -> bool:
        """Whether the config names this version as the one that others must match."""
        return False

    @cached_property
    def overall(self) -> WindowStats:
        """The slice's stats in the page's period."""
        return self.stats(self.version, (self.slice_code,), scores=True)

    @cached_property
    def _versions(self) -> dict[str, WindowStats]:
        names = dict.fromkeys([*self.model.current_versions, self.version])
        code = self.slice_code
        return {
            name: self.overall if name == self.version else self.stats(name, (code,), scores=True)
            for name in names
        }

    @cached_property
    def _details_by_scores(self) -> dict[bool, tuple[TimeSeries | None, WindowStats]]:
        return {}

    def _details(self, scores: bool) -> tuple[TimeSeries | None, WindowStats]:
        """The slice over time, and stats with a row for the whole and then each segment value."""
        if scores not in self._details_by_scores:
            codes = [OVERALL, *self.model.slice_codes.values()]
            self._details_by_scores[scores] = (
                self.time_series(scores),
                self.stats(self.version, codes, scores),
            )
        return self._details_by_scores[scores]

    def focus_of(self, name: str | None) -> Focus:
        """The class that a reader means: "" is the macro average, and None the default."""
        classes = self.overall.classes
        if name is None:
            return classes.positive if classes.positive in classes.names else None
        return one_of(name, classes.names, "class") if name else None

    def measure(self, metric: str, focus: Focus) -> Measure:
        """The metric for the class in focus or, with no class in focus, its macro average."""
        return headline.measure_of(metric, focus, self.overall.classes)

    def chart(self, measure: Measure, time_series: TimeSeries) -> Chart:
        """A figure over time."""
        values, low, high, _ = headline.estimate_of(measure, time_series.stats)
        interval = None if np.isnan(low).all() else (low, high)
        line = Line("", time_series.starts, time_series.ends, values, interval)
        return Chart(f"{headline.title_of(measure)} over time", [line], axis=time_series.axis)

    def to_dict(self, focuses: Sequence[Focus], metrics: Sequence[str] = RATES) -> dict[str, Any]:
        """The page's JSON, with the charts and tables of each metric for each focus."""
        return {
            "versions": [
                {"name": name, "pairs": int(stats.pairs[0])}
                for name, stats in self._versions.items()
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
        """All that the page shows of one figure: value, chart, segments and versions."""
        stats, metric = self.overall, measure.metric
        time_series, slices = self._details(metric.scored)
        place = stats.classes.index(measure.class_name) if metric.per_class else 0
        names = list(self.model.slice_codes)
        versions = {name: _with_causes(measure, each) for name, each in self._versions.items()}
        figure = versions[self.version]
        return figure | {
            "title": headline.title_of(measure),
            "unit": metric.unit,
            "usual": sections(self.report, metric)[place or 0].get(f"{metric.name}_usual"),
            "counted": None if figure["withheld"] else defined(measure.values(stats.counted)[0][0]),
            "chart": time_series and self.chart(measure, time_series).html(),
            "segments": headline.ranked(measure, slices, names),
            "versions": list(versions.values()),
        }

    def _scores(self, focus: Focus) -> dict[str, Any]:
        """The thresholds and curves of one class.

        It is the first of these to have scores: the class in focus, the positive one, the weakest.
        """
        stats, figures = self.overall, self.report["per_class"]
        if hides_scores(self.report):
            return {"withheld": True}
        ranked = (name for name in figures if figures[name]["roc_auc"] is not None)
        weakest = min(ranked, key=lambda name: figures[name]["f1"] or 0, default=None)
        choices = (focus, self.model.classes.positive, weakest)
        name = next((name for name in choices if name and of_class(stats, name)), None)
        configured = name and thresholds.row_at(stats, name, self.model.config.threshold_of(name))
        return thresholds.figures(stats, replace(self.goals, for_class=name)) | {
            "configured": configured
        }
