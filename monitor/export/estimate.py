"""How many series a model exports, by level of detail, and which levels fit `limits.series`.

Sizes count every figure as defined. They need no formula, and do not change with the traffic.
"""

from collections import Counter

from monitor.config.alerts import AlertConfig
from monitor.config.models import ModelConfig
from monitor.config.schema import Config, Limits
from monitor.export import names
from monitor.metrics.catalog import CATALOG, find
from monitor.snapshot import Snapshot

# From the coarsest to the finest. "overall" is no detail, and is never left out.
DETAILS = ("classes", "segments", "confusion", "segment_classes")
_ADJUSTMENTS = 3  # weight, sampling and delay


def window_sizes(model: ModelConfig, limits: Limits, classes: int, slices: int) -> Counter[str]:
    """The series of one window of one version. `slices` is the values of all its segments."""
    # The positive class's figures are a model's headline, as are both classes' where it has two.
    headline = classes if classes <= 2 else int(model.positive_class is not None)
    has_matrix = classes <= limits.confusion_classes and not model.multilabel
    sizes = Counter(overall=1, confusion=classes**2 * has_matrix)
    if model.has(find("adjusted_pairs")):
        sizes["overall"] += _ADJUSTMENTS
    for metric in filter(model.has, CATALOG):
        copies = 1 + 2 * names.has_bounds(metric)
        if metric.per_class:
            sizes["overall"] += copies * headline
            sizes["classes"] += copies * (classes - headline)
            sizes["segment_classes"] += metric.by_segment * slices * classes
        else:
            sizes["overall"] += copies
            sizes["segments"] += metric.by_segment * slices
    return sizes


def _alert_size(rule: AlertConfig) -> int:
    """The series of a rule on one slice: firing, state and value, and those of its kind."""
    if rule.worse_than:
        return 5  # the ends of its interval
    explanation = rule.metric is not None
    return 3 + explanation + 3 * bool(rule.falls_below)  # evidence, floor and design effect


def series_per_version(
    config: Config, name: str, segment_values: int, classes: int | None = None
) -> int:
    """The series of one version's windows and alerts. Learned classes may reach their limit."""
    model, limits = config.models[name], config.limits
    classes = classes or len(model.classes or ()) or limits.classes
    window = window_sizes(model, limits, classes, segment_values * len(model.segments))
    alerts = sum(
        _alert_size(rule)
        * (max(segment_values, 1) if rule.segment else 1)
        * (classes if rule.each_class(model) or rule.kind == "new_class" else 1)
        for rule in config.alerts
        if config.model_of(rule) == name
    )
    return window.total() * len(model.windows) + alerts


def left_out(snapshot: Snapshot, room: int) -> dict[str, dict[str, int]]:
    """For each model and detail, the series to leave out so that all windows fit in `room`.

    A model has all of a detail or none, and loses every finer one with it. Within a level the
    smallest models go in first, so that one huge model cannot take the detail of the others.
    """
    sizes: dict[str, Counter[str]] = {name: Counter() for name in snapshot.models}
    for name, model in snapshot.models.items():
        slices = sum(map(len, model.slices.values()))
        for version in model.live_versions:
            classes = len(model.stats(version, next(iter(model.config.windows))).classes.names)
            window = window_sizes(model.config, snapshot.config.limits, classes, slices)
            sizes[name].update({k: size * len(model.config.windows) for k, size in window.items()})
        room -= sizes[name]["overall"] + len(DETAILS)
    dropped = {name: dict.fromkeys(DETAILS, 0) for name in sizes}
    for detail in DETAILS:
        for size, name in sorted((own[detail], name) for name, own in sizes.items()):
            if size > room or any(dropped[name].values()):
                dropped[name][detail] = size
            else:
                room -= size
    return dropped
