"""A snapshot as Prometheus series."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from monitor.core.version import VERSION
from monitor.counting.counts.activity import DELAY_BOUNDS, Activity
from monitor.metrics.catalog import CATALOG
from monitor.metrics.margins import Floats
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Classes, WindowStats, stacked
from monitor.metrics.withholding import estimate, reasons
from monitor.output.prometheus import names
from monitor.output.prometheus.estimate import in_doubt, left_out, window_sizes
from monitor.output.prometheus.names import Family
from monitor.queries.snapshot import ModelSnapshot, Snapshot
from monitor.queries.warnings import CHECKS, warnings_of
from monitor.queries.warnings.scope import Scope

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
# Formulas use arrays of slices by classes, even for a figure that is not per class.
_MAX_CELLS = 1 << 18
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
        """Add one series, if it has a value."""
        if value is not None:
            self.blocks[family].append(Block([labels], [float(value)], suffix))

    def add_many(self, family: Family, labels: Sequence[Labels], values: Floats) -> None:
        """Add a series for each element of an array."""
        self.blocks[family].append(Block(labels, values.ravel().tolist()))

    def size(self) -> int:
        """How many series there are, with those that are NaN."""
        return sum(len(block.labels) for blocks in self.blocks.values() for block in blocks)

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


def filling(series: Series, snapshot: Snapshot, reserved: int = 0) -> Iterator[None]:
    """Add a snapshot's series, a window at each step.

    What `series` already has counts towards `limits.series`, and so do `reserved` more.
    """
    series.add(names.BUILD, (VERSION,), 1)
    series.add(names.CLOCK_JUMPS, (), snapshot.clock.jumps)
    series.add(names.CLOCK_DOUBTED, (), snapshot.clock.now - snapshot.clock.steady)
    for model in snapshot.models.values():
        _activity(series, model.name, model.activity)
    for reason, rows in {"unknown_model": 0, **snapshot.unrouted}.items():
        series.add(names.REJECTED, ("", reason), rows)
    for alert in snapshot.alerts:
        labels = (alert.name, *(alert.slice.get(name, "") for name in names.ALERT_LABELS[1:]))
        series.add(names.ALERT_FIRING, labels, alert.state == "firing")
        series.add(names.ALERT_STATE, (*labels, alert.state), 1)
        if alert.explanation:
            series.add(names.ALERT_INFO, (*labels, alert.explanation, alert.page_query), 1)
        series.add(names.ALERT_VALUE, labels, alert.value)
        series.add(names.ALERT_EVIDENCE, labels, alert.evidence)
        series.add(names.ALERT_DESIGN_EFFECT, labels, alert.design_effect)
        series.add(names.ALERT_FLOOR, labels, alert.floor)
        if alert.interval:
            series.add(names.ALERT_LOWER, labels, alert.interval[0])
            series.add(names.ALERT_UPPER, labels, alert.interval[1])
    limits = snapshot.config.limits
    reserved += len(CHECKS) * len(snapshot.models)
    sizes: dict[str, Counter[str]] = {name: Counter() for name in snapshot.models}
    for name, model in snapshot.models.items():
        slices = sum(map(len, model.slices.values()))
        for version, window in product(model.live_versions, model.config.windows):
            stats = model.stats(version, window)
            shape = len(stats.classes.names), slices, len(stats.adjusted_by), stats.doubts
            sizes[name].update(window_sizes(model.config, limits, *shape))
            yield
    for name, dropped in left_out(sizes, limits.series - reserved - series.size()).items():
        for detail, size in dropped.items():
            series.add(names.SERIES_LEFT_OUT, (name, detail), size)
        kept = {detail for detail, size in dropped.items() if not size}
        yield from _windows(series, snapshot.models[name], kept, limits.confusion_classes)


def _windows(
    series: Series, model: ModelSnapshot, kept: set[str], max_classes: int
) -> Iterator[None]:
    alike: dict[Classes, dict[Labels, WindowStats]] = defaultdict(dict)
    warned: set[str] = set()
    for version, window in product(model.live_versions, model.config.windows):
        stats, where = model.stats(version, window), (model.name, version, window)
        classes = stats.classes.names
        doubted = [metric for metric in CATALOG if in_doubt(metric, stats.doubts)]
        # Stacked windows keep nothing but their counts: no adjustment, amount or doubt.
        is_plain = not (stats.adjusted_by or stats.has_amount or doubted)
        if len(classes) > _MAX_STACKED or not is_plain:
            _figures(series, _FAMILIES, [where], stats, kept)
        else:
            _figures(series, _SCORED, [where], stats, kept)
            alike[stats.classes][where] = model.stats(version, window)  # none of it unpacked
        if "confusion" in kept and len(classes) <= max_classes and not stats.multilabel:
            cells = [(*where, *cell) for cell in product(classes, repeat=2)]
            series.add_many(names.CONFUSION, cells, stats.matrix().astype(float))
        series.add(names.WARMING, where, model.warming(version, window))
        for adjustment in stats.adjusted_by:
            series.add(names.ADJUSTED, (*where, adjustment), 1)
        for code in sorted({doubt.code for metric in doubted for doubt in reasons(metric, stats)}):
            series.add(names.WITHHELD, (*where, code), 1)
        warned.update(found["code"] for found in warnings_of(Scope(stats, model, version, window)))
        yield
        if "segments" in kept:
            yield from _segments(series, model, where, len(classes), "segment_classes" in kept)
    for code in sorted(warned):
        series.add(names.WARNING, (model.name, code), 1)
    # A formula costs the same for many rows as for one, and a scrape's time is taken from ingest.
    for windows in alike.values():
        _figures(series, _COUNTED, list(windows), stacked(list(windows.values())), kept)


def _figures(
    series: Series, exported: Exported, rows: list[Labels], stats: WindowStats, kept: set[str]
) -> None:
    classes, columns = stats.classes.names, slice(None)
    if "classes" not in kept and len(classes) > 2:
        positive = stats.classes.positive_index
        columns = slice(0) if positive is None else slice(positive, positive + 1)
    by_class = [(*row, name) for row in rows for name in classes[columns]]
    for metric, family, bounds in exported:
        labels, wanted = (by_class, columns) if metric.per_class else (rows, slice(None))
        if not labels or not metric.applies_to(stats):
            continue
        series.add_many(family, labels, metric.formula(stats)[..., wanted])
        if metric.interval and names.has_bounds(metric):
            ends = metric.interval(stats)
        elif in_doubt(metric, stats.doubts):
            _, low, high, withheld = estimate(metric, stats)
            ends = np.where(withheld, low, np.nan), np.where(withheld, high, np.nan)
        else:
            continue
        for bound, values in zip(bounds, ends, strict=True):
            series.add_many(bound, labels, values[..., wanted])


def _segments(
    series: Series, model: ModelSnapshot, where: Labels, classes: int, per_class: bool
) -> Iterator[None]:
    codes = model.slice_codes
    every, step = list(codes), _MAX_CELLS // max(classes, 1)
    for start in range(0, len(every), step):
        values = every[start : start + step]
        stats = model.stats(where[1], where[2], [codes[value] for value in values])
        shown = stats.classes.names if per_class else ()
        overall = [(*where, *value) for value in values]
        by_class = [(*where, name, *value) for value in values for name in shown]
        for metric, family in _SEGMENT_FAMILIES:
            if (labels := by_class if metric.per_class else overall) and metric.applies_to(stats):
                series.add_many(family, labels, metric.formula(stats))
        yield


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
