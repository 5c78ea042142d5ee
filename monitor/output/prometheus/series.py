"""A snapshot as Prometheus series."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from monitor.core.version import VERSION
from monitor.counting.counts.activity import DELAY_BOUNDS, Activity
from monitor.metrics.catalog import CATALOG, TOP_K
from monitor.metrics.margins import Floats
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Classes, WindowStats, stacked
from monitor.metrics.withholding import estimate, reasons
from monitor.output.prometheus import names
from monitor.output.prometheus.estimate import in_doubt, left_out, window_sizes
from monitor.output.prometheus.names import Family
from monitor.queries.alert_status import AlertStatus
from monitor.queries.snapshot import ModelSnapshot, Snapshot
from monitor.queries.warnings import CHECKS, warnings_of
from monitor.queries.warnings.scope import Scope

Labels = tuple[str, ...]
"""The values of a series' labels, in the order of its family's label names."""


class _Exported(NamedTuple):
    """A catalog metric, with the families of its figure and of its lower and upper bounds."""

    metric: Metric
    family: Family
    bounds: list[Family]


_FAMILIES = [
    _Exported(
        metric,
        names.family(metric),
        [names.family(metric, bound="lower"), names.family(metric, bound="upper")],
    )
    for metric in (*CATALOG, *TOP_K)
]
_FROM_SCORES = [each for each in _FAMILIES if each.metric.scored and not each.metric.k]
_FROM_COUNTS = [each for each in _FAMILIES if not each.metric.scored and not each.metric.k]
_SEGMENT_FAMILIES = [
    (metric, names.family(metric, segment=True))
    for metric in (*CATALOG, *TOP_K)
    if metric.by_segment
]
# With more classes than this, stacking the cells of all the windows takes too much memory.
_MAX_STACKED_CLASSES = 20
# The most slices times classes to compute at once. A formula makes arrays of that size even for a
# figure that is not per class.
_MAX_CELLS = 1 << 18


class Block(NamedTuple):
    """Some series of one family: the labels of each, and its value.

    `suffix` is added to the family's name, as `_bucket` is for a histogram's buckets.
    """

    labels: Sequence[Labels]
    values: Sequence[float]
    suffix: str = ""


class Series:
    """The series of a scrape, in blocks by family.

    A series whose value is NaN is not exported. A histogram's bucket has one more label than its
    family, which is `le`.
    """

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
        """How many series there are, counting those whose value is NaN."""
        return sum(len(block.labels) for blocks in self.blocks.values() for block in blocks)

    def samples(self, family: Family) -> Iterator[tuple[str, Labels, float]]:
        """The name, label values and figure of each series of a family."""
        for labels, values, suffix in self.blocks[family]:
            pairs = zip(labels, values, strict=True)
            name = family.name + suffix
            # Only NaN is not equal to itself.
            yield from ((name, row, value) for row, value in pairs if value == value)


def series_of(snapshot: Snapshot) -> Series:
    """Everything that a snapshot exports."""
    series = Series()
    for _ in add_in_steps(series, snapshot):
        pass
    return series


def add_in_steps(series: Series, snapshot: Snapshot, reserved: int = 0) -> Iterator[None]:
    """Add a snapshot's series to `series`. This yields after each window, so that a caller can
    pause.

    The series that are already there count towards `limits.series`, and so do `reserved` more.
    """
    series.add(names.BUILD, (VERSION,), 1)
    series.add(names.CLOCK_JUMPS, (), snapshot.clock.jumps)
    series.add(names.CLOCK_DOUBTED, (), snapshot.clock.now - snapshot.clock.steady)
    for model in snapshot.models.values():
        _add_activity(series, model.name, model.activity)
    for reason, rows in {"unknown_model": 0, **snapshot.unrouted}.items():
        series.add(names.REJECTED, ("", reason), rows)
    for alert in snapshot.alerts:
        _add_alert(series, alert)
    limits = snapshot.config.limits
    reserved += len(CHECKS) * len(snapshot.models)  # room for every warning of every model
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
        yield from _add_windows(series, snapshot.models[name], kept, limits.confusion_classes)


def _add_alert(series: Series, alert: AlertStatus) -> None:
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


def _add_windows(
    series: Series, model: ModelSnapshot, kept: set[str], max_classes: int
) -> Iterator[None]:
    """Add the series of each live version's windows. `kept` has the levels of detail to add."""
    to_stack: dict[Classes, dict[Labels, WindowStats]] = defaultdict(dict)
    warning_codes: set[str] = set()
    top_k = [each for each in _FAMILIES if each.metric.k in model.config.top_k]
    for version, window in product(model.live_versions, model.config.windows):
        stats, labels = model.stats(version, window), (model.name, version, window)
        classes = stats.classes.names
        doubted = [metric for metric in CATALOG if in_doubt(metric, stats.doubts)]
        # Stacking keeps only the counts, so it cannot take an adjustment, an amount or a doubt.
        can_stack = not (stats.adjusted_by or stats.has_amount or doubted)
        _add_figures(series, [*_FROM_SCORES, *top_k], [labels], stats, kept)
        if len(classes) > _MAX_STACKED_CLASSES or not can_stack:
            _add_figures(series, _FROM_COUNTS, [labels], stats, kept)
        else:
            # `stats` now holds its scores unpacked, so a fresh one is kept, to save memory.
            to_stack[stats.classes][labels] = model.stats(version, window)
        if "confusion" in kept and len(classes) <= max_classes and not stats.multilabel:
            cells = [(*labels, *cell) for cell in product(classes, repeat=2)]
            series.add_many(names.CONFUSION, cells, stats.matrix().astype(float))
        series.add(names.WARMING, labels, model.warming(version, window))
        for adjustment in stats.adjusted_by:
            series.add(names.ADJUSTED, (*labels, adjustment), 1)
        for code in sorted({doubt.code for metric in doubted for doubt in reasons(metric, stats)}):
            series.add(names.WITHHELD, (*labels, code), 1)
        warning_codes.update(
            warning["code"] for warning in warnings_of(Scope(stats, model, version, window))
        )
        yield
        if "segments" in kept:
            yield from _add_segments(series, model, labels, len(classes), "segment_classes" in kept)
    for code in sorted(warning_codes):
        series.add(names.WARNING, (model.name, code), 1)
    # A formula costs about the same for many rows as for one, so windows that have the same classes
    # are computed together. That matters because ingest waits while a scrape is computed.
    for windows in to_stack.values():
        _add_figures(series, _FROM_COUNTS, list(windows), stacked(list(windows.values())), kept)


def _add_figures(
    series: Series,
    exported: list[_Exported],
    rows: list[Labels],
    stats: WindowStats,
    kept: set[str],
) -> None:
    """Add the figures and bounds of some metrics. `rows` has the labels of each row of `stats`."""
    classes, columns = stats.classes.names, slice(None)
    if "classes" not in kept and len(classes) > 2:
        positive = stats.classes.positive_index
        columns = slice(0) if positive is None else slice(positive, positive + 1)
    by_class = [(*row, name) for row in rows for name in classes[columns]]
    for metric, family, bounds in exported:
        labels, selection = (by_class, columns) if metric.per_class else (rows, slice(None))
        if metric.k:
            labels = [(*row, str(metric.k)) for row in rows]
        elif not labels or not metric.applies_to(stats):
            continue
        series.add_many(family, labels, metric.formula(stats)[..., selection])
        if metric.interval and names.has_bounds(metric):
            ends = metric.interval(stats)
        elif in_doubt(metric, stats.doubts):
            _, low, high, withheld = estimate(metric, stats)
            ends = np.where(withheld, low, np.nan), np.where(withheld, high, np.nan)
        else:
            continue
        for bound, values in zip(bounds, ends, strict=True):
            series.add_many(bound, labels, values[..., selection])


def _add_segments(
    series: Series, model: ModelSnapshot, window_labels: Labels, classes: int, per_class: bool
) -> Iterator[None]:
    """Add one window's figures for each segment value, a limited number of values at a time."""
    _, version, window = window_labels
    codes = model.slice_codes
    all_values, step = list(codes), _MAX_CELLS // max(classes, 1)
    for start in range(0, len(all_values), step):
        values = all_values[start : start + step]
        stats = model.stats(version, window, [codes[value] for value in values])
        class_names = stats.classes.names if per_class else ()
        overall = [(*window_labels, *value) for value in values]
        by_class = [(*window_labels, name, *value) for value in values for name in class_names]
        for metric, family in _SEGMENT_FAMILIES:
            if metric.k in model.config.top_k:
                series.add_many(
                    family, [(*row, str(metric.k)) for row in overall], metric.formula(stats)
                )
            elif metric.k:
                continue
            elif (labels := by_class if metric.per_class else overall) and metric.applies_to(stats):
                series.add_many(family, labels, metric.formula(stats))
        yield


def _add_activity(series: Series, model: str, activity: Activity) -> None:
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
