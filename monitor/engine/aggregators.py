"""The aggregators that each version of a model has. A new kind is registered here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from monitor.alerts import sequential
from monitor.config.schema import Config
from monitor.config.windows import WindowConfig
from monitor.counts.aggregator import Aggregator
from monitor.counts.cohorts import CohortCounter
from monitor.counts.examples import Examples
from monitor.counts.history import History
from monitor.counts.last import LastWindow
from monitor.counts.timed import TimeWindow
from monitor.counts.windows import LifetimeWindow
from monitor.events.vocabulary import Vocabulary
from monitor.snapshot import COHORTS, EXAMPLES, HISTORY, LIFETIME, rule_key, window_key


class AggregatorSpec(NamedTuple):
    """How to make one aggregator."""

    shape: str
    """What it counts. When this changes, its stored state is dropped."""
    build: Callable[[float], Aggregator]
    """An empty one, from the time."""


def specs(config: Config, name: str, vocabulary: Vocabulary) -> dict[str, AggregatorSpec]:
    """A model's aggregators, by the names under which they are stored and shown in snapshots."""
    model = config.models[name]
    found = {LIFETIME: AggregatorSpec(LIFETIME, lambda _: LifetimeWindow())}
    if model.history:
        found[HISTORY] = AggregatorSpec(HISTORY, partial(History, model.history.keep))
    if model.examples:
        found[EXAMPLES] = AggregatorSpec(EXAMPLES, lambda _: Examples(model.examples))
    for window, spec in model.windows.items():
        found[window_key(window)] = AggregatorSpec(spec.shape, partial(_window, spec))
    by_slice = bool(model.outcomes.sampled_by)
    found[COHORTS] = AggregatorSpec(COHORTS, lambda _: CohortCounter(by_slice))
    for rule in config.alerts:
        if rule.sequential and config.model_of(rule) == name:
            found[rule_key(rule.name)] = AggregatorSpec(
                sequential.identity(rule, name, model),
                lambda _, rule=rule: sequential.SequentialRule(rule, model, vocabulary),  # type: ignore[misc]
            )
    return found


def _window(spec: WindowConfig, now: float) -> Aggregator:
    if spec.duration is not None:
        span = spec.duration, spec.bucket, spec.offset
        return TimeWindow(*span, spec.by == "outcome_time", now)
    return LifetimeWindow() if spec.last is None else LastWindow(spec.last)
