"""The aggregators that each version of a model has. A new kind is registered here."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from monitor.alerts.detectors import sequential
from monitor.config.schema import Config
from monitor.counting.aggregators.aggregator import Aggregator
from monitor.counting.aggregators.cohorts import CohortCounter
from monitor.counting.aggregators.examples import Examples
from monitor.counting.aggregators.history import History
from monitor.counting.aggregators.last import LastWindow
from monitor.counting.aggregators.timed import TimeWindow
from monitor.counting.aggregators.windows import LifetimeWindow
from monitor.counting.counts.tiers import DAY, MAX_KEEP
from monitor.counting.review.weights import DrawnCohorts
from monitor.events.vocabulary import Vocabulary
from monitor.queries.snapshot import COHORTS, EXAMPLES, HISTORY, LIFETIME, rule_key, window_key

_RULES_SET_ASIDE_FOR = 30.0 * DAY


class AggregatorSpec(NamedTuple):
    """How to make one aggregator."""

    shape: str
    """What it counts. When this changes, its state is set aside and it starts afresh."""
    build: Callable[[float], Aggregator]
    """Makes an empty aggregator, given the present time."""
    reach: float = math.inf
    """For how many seconds it holds a prediction."""


def specs(config: Config, name: str, vocabulary: Vocabulary) -> dict[str, AggregatorSpec]:
    """A model's aggregators, by the names under which they are shown in snapshots."""
    model = config.models[name]
    found = {LIFETIME: AggregatorSpec(LIFETIME, lambda _: LifetimeWindow())}
    if model.history:
        keep = model.history.keep
        found[HISTORY] = AggregatorSpec(HISTORY, partial(History, keep), keep)
    if model.examples:  # they hold ids, so they go as soon as they are not wanted
        found[EXAMPLES] = AggregatorSpec(EXAMPLES, lambda _: Examples(model.examples), 0)
    for window, spec in model.windows.items():
        reach = spec.duration + spec.offset + spec.bucket if spec.duration else math.inf
        found[window_key(window)] = AggregatorSpec(spec.shape, partial(_window, spec.shape), reach)
    by_slice = bool(model.outcomes.sampled_by)
    found[COHORTS] = AggregatorSpec(COHORTS, lambda _: CohortCounter(by_slice))
    if model.review:
        found[COHORTS] = AggregatorSpec("cohorts of drawn cases", lambda _: DrawnCohorts())
    for rule in config.alerts:
        if config.model_of(rule) == name and rule.sequential:
            found[rule_key(rule.name)] = AggregatorSpec(
                sequential.identity(rule, name, model),
                lambda _, rule=rule: sequential.SequentialRule(rule, model, vocabulary),  # type: ignore[misc]
                _RULES_SET_ASIDE_FOR,
            )
    return found


def without_config(name: str, shape: str, reach: float) -> AggregatorSpec | None:
    """The spec of a window or history that has been set aside, made from what was stored.

    It is None for a rule's detectors, which are not loaded while they are set aside.
    """
    if name == HISTORY:
        return AggregatorSpec(shape, partial(History, min(reach, MAX_KEEP)), reach)
    is_window = name.startswith(window_key(""))
    return AggregatorSpec(shape, partial(_window, shape), reach) if is_window else None


def _window(shape: str, now: float) -> Aggregator:
    """An empty window, from its `WindowConfig.shape`."""
    match shape.split():
        case ["duration", duration, "/", bucket, "-", offset, "by", time]:
            by_outcome = time == "outcome_time"
            return TimeWindow(float(duration), float(bucket), float(offset), by_outcome, now)
        case ["last", size]:
            return LastWindow(int(size))
    return LifetimeWindow()
