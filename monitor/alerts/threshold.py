"""Rules that compare a window's figure with a limit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.config.alerts import AlertConfig
from monitor.events.vocabulary import OVERALL
from monitor.snapshot import ModelSnapshot


@dataclass(frozen=True)
class Reading:
    """What a rule sees on one slice. With too little data it is neither bad nor recovered."""

    slice: dict[str, str]
    value: float | None = None
    enough: bool = False
    bad: bool = False
    recovered: bool = False


def read(rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[Reading]:
    """Judge each slice of one version."""
    metric = rule.measured
    labels = {"model": model.name, "version": version, "window": rule.window}
    values = model.slices[rule.segment] if rule.segment else {}
    slices = [labels | {"segment": rule.segment or "", "value": value} for value in values]
    if rule.segment and not slices:
        yield Reading(labels | {"segment": rule.segment})
        return
    evidence = model.evidence(version, rule.window, list(values.values()) or [OVERALL])
    value = metric.formula(evidence)
    low, high = metric.interval(evidence) if rule.confidence and metric.interval else (value, value)
    figures = np.stack([value, low, high, metric.support(evidence)], axis=-1)
    slices = slices or [labels]
    if metric.per_class:
        name = model.config.class_named(rule.class_) or model.classes.positive
        slices = [labels | {"class": name or ""} for labels in slices]
        if (column := evidence.classes.index(name)) is None:
            yield from map(Reading, slices)
            return
        figures = figures[:, column]
    on_volume = metric.unit == "count" and metric.better == "neither"
    least = int(not on_volume) if rule.min_support is None else rule.min_support
    for labels, (figure, lowest, highest, support) in zip(slices, figures.tolist(), strict=True):
        if math.isnan(figure) or support < least:
            yield Reading(labels, None if math.isnan(figure) else figure)
        else:
            yield _judge(rule, labels, figure, lowest, highest)


def _judge(
    rule: AlertConfig, labels: dict[str, str], value: float, low: float, high: float
) -> Reading:
    floor = -math.inf if rule.below is None else rule.below
    ceiling = math.inf if rule.above is None else rule.above
    bad = high < floor or low > ceiling
    if rule.resolve_at is not None:
        floor, ceiling = (
            (floor, rule.resolve_at) if rule.below is None else (rule.resolve_at, ceiling)
        )
    # Recovery goes by the figure, not its interval, which widens when the data merely thins out.
    return Reading(labels, value, True, bad, recovered=floor <= value <= ceiling)
