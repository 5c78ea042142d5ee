"""A snapshot as Prometheus series."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from monitor import __version__
from monitor.export import names
from monitor.export.names import Family
from monitor.metrics.catalog import CATALOG
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Classes, Floats, WindowStats, stacked
from monitor.snapshot import DELAY_BOUNDS, Activity, ModelSnapshot, Snapshot

Labels = tuple[str, ...]
Exported = list[tuple[Metric, Family, list[Family]]]
_FAMILIES: Exported = [
    (metric, names.family(metric), [names.family(metric, bound=b) for b in ("lower", "upper")])
    for metric in CATALOG
]
_SCORED = [each for each in _FAMILIES if each[0].scored]
_COUNTED = [each for each in _FAMILIES if not each[0].scored]
# With more classes than this, the cells of all the windows together take too much memory.
_MAX_STACKED = 20
_SEGMENT_FAMILIES = [(m, names.family(m, segment=True)) for m in CATALOG if m.by_segment]


class Block(NamedTuple):
    """Label values with their figures. `suffix` says which part of a histogram they are."""

    labels: Sequence[Labels]
    values: Sequence[float]
    suffix: str = ""


class Series:
    """Blocks of series by family. NaN is left out. A histogram's bucket adds the label `le`."""

    def __init__(self) -> None:
        self.blocks: dict[Family, list[Block]] = defaultdict(list)

    def add(self, family: Family, labels: Labels, value: float | None, suffix: str = "") -> None:
        """Add one series."""
        figure = math.nan if value is None else float(value)
        self.blocks[family].append(Block([labels], [figure], suffix))

    def add_many(self, family: Family, labels: Sequence[Labels], values: Floats) -> None:
        """Add a series for each element of an array."""
        self.blocks[family].append(Block(labels, values.ravel().tolist()))

    def samples(self, family: Family) -> Iterator[tuple[str, Labels, float]]:
        """The name, label values and figure of each series of a family."""
        for labels, values, suffix in self.blocks[family]:
            pairs = zip(labels, values, strict=True)
            yield from ((family.name + suffix, *pair) for pair in pairs if pair[1] == pair[1])


def series_of(snapshot: Snapshot) -> Series:
    """Everything that a snapshot exports."""
    series = Series()
    for _ in filling(series, snapshot):
        pass
    return series


def filling(series: Series, snapshot: Snapshot) -> Iterator[None]:
    """Add a snapshot's series, a window at each step."""
    series.add(names.BUILD, (__version__,), 1)
    for model in snapshot.models.values():
        yield from _windows(series, model, snapshot.config.limits.confusion_classes)
        _activity(series, model.name, model.activity)
    for reason, rows in {"unknown_model": 0, **snapshot.unrouted}.items():
        series.add(names.REJECTED, ("", reason), rows)
    for alert in snapshot.alerts:
        labels = (alert.name, *(alert.slice.get(name, "") for name in names.ALERT_LABELS[1:]))
        series.add(names.ALERT_FIRING, labels, alert.state == "firing")
        series.add(names.ALERT_STATE, (*labels, alert.state), 1)
        series.add(names.ALERT_EVIDENCE, labels, alert.evidence)
        series.add(names.ALERT_DESIGN_EFFECT, labels, alert.design_effect)
        series.add(names.ALERT_FLOOR, labels, alert.floor)


def _windows(series: Series, model: ModelSnapshot, max_classes: int) -> Iterator[None]:
    alike: dict[Classes, dict[Labels, WindowStats]] = defaultdict(dict)
    for version, window in product(model.live_versions, model.config.windows):
        stats, where = model.stats(version, window), (model.name, version, window)
        if len(classes := stats.classes.names) > _MAX_STACKED:
            _figures(series, _FAMILIES, [where], stats)
        else:
            _figures(series, _SCORED, [where], stats)
            alike[stats.classes][where] = model.stats(version, window)  # none of it unpacked
        if len(classes) <= max_classes:
            cells = [(*where, *cell) for cell in product(classes, repeat=2)]
            series.add_many(names.CONFUSION, cells, stats.matrix().astype(float))
        series.add(names.WARMING, where, model.warming(version, window))
        _segments(series, model, version, window)
        yield
    # A formula costs the same for many rows as for one, and a scrape's time is taken from ingest.
    for windows in alike.values():
        _figures(series, _COUNTED, list(windows), stacked(list(windows.values())))


def _figures(series: Series, exported: Exported, rows: list[Labels], stats: WindowStats) -> None:
    by_class = [(*row, name) for row in rows for name in stats.classes.names]
    for metric, family, bounds in exported:
        labels: Sequence[Labels] = by_class if metric.per_class else rows
        series.add_many(family, labels, metric.formula(stats))
        if metric.interval and names.has_bounds(metric):
            for bound, values in zip(bounds, metric.interval(stats), strict=True):
                series.add_many(bound, labels, values)


def _segments(series: Series, model: ModelSnapshot, version: str, window: str) -> None:
    codes = {(s, v): code for s, values in model.slices.items() for v, code in values.items()}
    if not codes:
        return
    stats = model.stats(version, window, list(codes.values()))
    where = (model.name, version, window)
    overall = [(*where, *value) for value in codes]
    by_class = [(*where, name, *value) for value in codes for name in stats.classes.names]
    for metric, family in _SEGMENT_FAMILIES:
        series.add_many(family, by_class if metric.per_class else overall, metric.formula(stats))


def _activity(series: Series, model: str, activity: Activity) -> None:
    for kind, rows in activity.events.items():
        series.add(names.EVENTS, (model, kind), rows)
    for reason, rows in activity.rejected.items():
        series.add(names.REJECTED, (model, reason), rows)
    for kind in ("prediction", "outcome"):
        series.add(names.DUPLICATES, (model, kind), activity.join[f"duplicate_{kind}s"])
    for key, family in names.JOIN.items():
        series.add(family, (model,), activity.join[key])
    series.add(names.LAST_PREDICTION, (model,), activity.last_prediction)
    series.add(names.LAST_OUTCOME, (model,), activity.last_outcome)
    bounds = [*(f"{bound}.0" for bound in DELAY_BOUNDS), "+Inf"]
    for bound, count in zip(bounds, accumulate(activity.delays), strict=True):
        series.add(names.OUTCOME_DELAY, (model, bound), count, "_bucket")
    series.add(names.OUTCOME_DELAY, (model,), count, "_count")
    series.add(names.OUTCOME_DELAY, (model,), activity.delay_seconds, "_sum")
