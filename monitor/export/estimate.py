"""How many series a config will export."""

from monitor.config.schema import Config
from monitor.export import names
from monitor.metrics.catalog import CATALOG


def series_per_version(config: Config, name: str, segment_values: int) -> int:
    """The series of one version's windows and alerts, if every figure is defined."""
    model = config.models[name]
    classes = len(model.classes or ()) or 2
    slices = segment_values * len(model.segments)
    window = 1 + (classes**2 if classes <= config.limits.confusion_classes else 0)
    for metric in CATALOG:
        if metric.scored and not model.scores:
            continue
        copies = 1 + 2 * names.has_bounds(metric) + slices * metric.by_segment
        window += copies * (classes if metric.per_class else 1)
    rules = [rule for rule in config.alerts if config.model_of(rule) == name]
    alerts = sum(max(segment_values, 1) if rule.segment else 1 for rule in rules)
    return window * len(model.windows) + 2 * alerts
