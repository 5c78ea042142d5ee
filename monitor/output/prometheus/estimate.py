"""How many series a model exports, by level of detail, and which levels fit `limits.series`.

The sizes assume that every figure is defined, so no figure has to be computed. A size grows only
while a window is adjusted, which adds its adjusted counts, or while it has a doubt, which may add
the ranges of withheld figures.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from monitor.config.schema import Config, Limits
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.metrics.catalog import CATALOG, TOP_K
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Doubt
from monitor.output.prometheus import names

# The levels of detail, from the coarsest to the finest. Series that belong to none of them are
# counted as "overall", and are never left out.
DETAILS = ("classes", "segments", "confusion", "segment_classes")


def window_sizes(
    model: ModelConfig,
    limits: Limits,
    classes: int,
    slices: int,
    adjustments: int,
    doubts: Sequence[Doubt] = (),
) -> Counter[str]:
    """How many series one window of one version has, at each level of detail.

    `slices` is the number of values of all the model's segments together.
    """
    # The series of the positive class are always kept, and so are those of both classes of two.
    always_kept = classes if classes <= 2 else int(model.positive_class is not None)
    has_matrix = classes <= limits.confusion_classes and not model.multilabel
    sizes = Counter(overall=1 + adjustments + len(doubts), confusion=classes**2 * has_matrix)
    for metric in filter(model.has, (*CATALOG, *TOP_K)):
        if metric.needs == "adjustment" and not adjustments:
            continue
        # A figure with bounds has three series. A withheld one has two: the ends of its range.
        per_figure = 3 if names.has_bounds(metric) else 2 if in_doubt(metric, doubts) else 1
        if metric.per_class:
            sizes["overall"] += per_figure * always_kept
            sizes["classes"] += per_figure * (classes - always_kept)
            sizes["segment_classes"] += metric.by_segment * slices * classes
        else:
            sizes["overall"] += per_figure
            sizes["segments"] += metric.by_segment * slices
    return sizes


def in_doubt(metric: Metric, doubts: Sequence[Doubt]) -> bool:
    """Whether any of these doubts could withhold a figure of the metric."""
    if not doubts or metric.unguarded is None:
        return False
    return any(doubt.concerns(metric.key, metric.scored) for doubt in doubts)


def _alert_size(rule: AlertConfig) -> int:
    """How many series a rule has on one slice: firing, state and value, and more by its kind."""
    if rule.worse_than:
        return 3 + 2  # the two ends of its interval
    explanation = rule.metric is not None
    return 3 + explanation + 3 * bool(rule.falls_below)  # evidence, floor and design effect


def series_per_version(
    config: Config, name: str, segment_values: int, classes: int | None = None
) -> int:
    """How many series one version's windows and alerts have.

    Unless `classes` is given, a model that learns its classes is taken to reach `limits.classes`.
    This works from the config alone, so it assumes that no figure is withheld or corrected for
    delay.
    """
    model, limits = config.models[name], config.limits
    classes = classes or len(model.classes or ()) or limits.classes
    adjustments = model.is_weighted + bool(model.outcomes.sampled_by)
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
    """For each model and level of detail, how many series to leave out so that at most `room`
    remain.

    A model keeps all of a level or none of it, and with a level it loses every finer one. Within a
    level the smallest models are given room first, so that one huge model cannot take the detail of
    the others.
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
