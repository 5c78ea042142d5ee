"""How many series a model exports, by level of detail, and which levels fit `limits.series`.

Sizes count every figure as defined, so they need no formula. They grow only while a window is
adjusted, which adds its adjusted counts, or in doubt, which may add the ranges of its figures.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from monitor.config.schema import Config, Limits
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.metrics.catalog import CATALOG
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Doubt
from monitor.output.prometheus import names

# From the coarsest to the finest. "overall" is no detail, and is never left out.
DETAILS = ("classes", "segments", "confusion", "segment_classes")


def window_sizes(
    model: ModelConfig,
    limits: Limits,
    classes: int,
    slices: int,
    adjustments: int,
    doubts: Sequence[Doubt] = (),
) -> Counter[str]:
    """The series of one window of one version. `slices` is the values of all its segments."""
    # The positive class's figures are a model's headline, as are both classes' where it has two.
    headline = classes if classes <= 2 else int(model.positive_class is not None)
    has_matrix = classes <= limits.confusion_classes and not model.multilabel
    sizes = Counter(overall=1 + adjustments + len(doubts), confusion=classes**2 * has_matrix)
    for metric in filter(model.has, CATALOG):
        if metric.needs == "adjustment" and not adjustments:
            continue
        # A withheld figure gives way to the two ends of its range.
        copies = 3 if names.has_bounds(metric) else 2 if in_doubt(metric, doubts) else 1
        if metric.per_class:
            sizes["overall"] += copies * headline
            sizes["classes"] += copies * (classes - headline)
            sizes["segment_classes"] += metric.by_segment * slices * classes
        else:
            sizes["overall"] += copies
            sizes["segments"] += metric.by_segment * slices
    return sizes


def in_doubt(metric: Metric, doubts: Sequence[Doubt]) -> bool:
    """Whether any of these doubts could withhold a figure of the metric."""
    if not doubts or metric.unguarded is None:
        return False
    return any(doubt.concerns(metric.key, metric.scored) for doubt in doubts)


def _alert_size(rule: AlertConfig) -> int:
    """The series of a rule on one slice: firing, state and value, and those of its kind."""
    if rule.worse_than:
        return 5  # the ends of its interval
    explanation = rule.metric is not None
    return 3 + explanation + 3 * bool(rule.falls_below)  # evidence, floor and design effect


def series_per_version(
    config: Config, name: str, segment_values: int, classes: int | None = None
) -> int:
    """The series of one version's windows and alerts. Learned classes may reach their limit.

    This knows only the config, so it takes it that no figure is withheld or corrected for delay.
    """
    model, limits = config.models[name], config.limits
    classes = classes or len(model.classes or ()) or limits.classes
    adjustments = bool(model.weight) + bool(model.outcomes.sampled_by)
    window = window_sizes(model, limits, classes, segment_values * len(model.segments), adjustments)
    alerts = sum(
        _alert_size(rule)
        * (max(segment_values, 1) if rule.segment else 1)
        * (classes if rule.each_class(model) or rule.kind == "new_class" else 1)
        for rule in config.alerts
        if config.model_of(rule) == name
    )
    return window.total() * len(model.windows) + alerts


def left_out(sizes: Mapping[str, Counter[str]], room: int) -> dict[str, dict[str, int]]:
    """For each model and detail, the series to leave out so that all windows fit in `room`.

    A model has all of a detail or none, and loses every finer one with it. Within a level the
    smallest models go in first, so that one huge model cannot take the detail of the others.
    """
    room -= sum(by_detail["overall"] + len(DETAILS) for by_detail in sizes.values())
    dropped = {name: dict.fromkeys(DETAILS, 0) for name in sizes}
    for detail in DETAILS:
        for size, name in sorted((by_detail[detail], name) for name, by_detail in sizes.items()):
            if size > room or any(dropped[name].values()):
                dropped[name][detail] = size
            else:
                room -= size
    return dropped
