"""A quick first pass, to find when the detectors that take single pairs fire and resolve.

No reading can say how far off such a detector's next trip is. But what it does depends only on the
order of the pairs, so large batches give the same trips as single rows.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from monitor.alerts.sequential import SequentialRule, takes_buckets
from monitor.config.alerts import AlertConfig
from monitor.config.models import ModelConfig, WindowConfig
from monitor.config.schema import Config
from monitor.counts.changes import Changes
from monitor.engine.engine import Engine
from monitor.events.vocabulary import Vocabulary
from monitor.formats.files import Chunk
from monitor.offline.replay.event_log import EventLog
from monitor.offline.replay.schedule import Schedule


class _Scout(SequentialRule):
    def __init__(self, rule: AlertConfig, model: ModelConfig, moments: list[float]) -> None:
        super().__init__(rule, model, {}, lambda *_: None)
        self._moments = moments

    def on_pairs(self, version: str, pairs: Changes, vocabulary: Vocabulary) -> None:
        rows = self.flips(version, pairs, vocabulary)
        self._moments += np.maximum(pairs.time[rows], pairs.outcome_time[rows]).tolist()


def scout(config: Config, history: EventLog, pace: Schedule) -> Iterator[Chunk]:
    """Tell `pace` to wake for each trip."""
    (name, model), *_ = config.models.items()
    rules = [rule for rule in config.alerts if rule.sequential and not takes_buckets(rule, model)]
    # With `assume`, the pace already stops for every pair.
    if not rules or not len(history) or model.outcomes.assume:
        return
    bare = model.model_copy(update={"windows": {"all": WindowConfig(lifetime=True)}})
    times, moments = history.batch.time, list[float]()
    engine = Engine(
        config.model_copy(update={"models": {name: bare}, "alerts": []}), float(times[0])
    )
    engine.alerts.watches[name] = [_Scout(rule, model, moments) for rule in rules]
    for start, stop in pairwise(np.union1d(0, pace.join_cuts).tolist()):
        engine.count(name, history.batch.take(slice(start, stop)), float(times[stop - 1]))
        yield history.progress(f"the detectors of {name!r}", stop)
    pace.wake_at(pace.slots(np.array(moments)))
