"""A quick first pass, to find when the detectors that take single pairs fire and resolve.

No reading can say how far off such a detector's next trip is. But what it does depends only on the
order of the pairs, so large batches give the same trips as single rows.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from monitor.alerts.sequential import SequentialRule, takes_buckets
from monitor.config.models import WindowConfig
from monitor.config.schema import Config
from monitor.engine.engine import Engine
from monitor.formats.files import Chunk
from monitor.offline.replay.event_log import EventLog
from monitor.offline.replay.schedule import Schedule


def schedule_detector_trips(config: Config, log: EventLog, schedule: Schedule) -> Iterator[Chunk]:
    """Tell `schedule` to wake for each trip."""
    (name, model), *_ = config.models.items()
    rules = [rule for rule in config.alerts if rule.sequential and not takes_buckets(rule, model)]
    # With `assume`, the schedule already stops for every pair.
    if not rules or not len(log) or model.outcomes.assume:
        return
    bare = model.model_copy(
        update={"windows": {"all": WindowConfig(lifetime=True)}, "history": None}
    )
    times, trip_times = log.batch.time, list[float]()
    engine = Engine(
        config.model_copy(update={"models": {name: bare}, "alerts": []}), float(times[0])
    )
    vocabulary, detectors = engine.models[name].vocabulary, dict[int, list[SequentialRule]]()
    for start, stop in pairwise(np.union1d(0, schedule.join_cuts).tolist()):
        changes = engine.count(name, log.batch.take(slice(start, stop)), float(times[stop - 1]))
        for version, own in changes.grouped(changes.version) if changes else ():
            if version not in detectors:
                detectors[version] = [SequentialRule(rule, model, vocabulary) for rule in rules]
            pairs = own.new_pairs
            rows = [row for each in detectors[version] for row in each.transitions(own)]
            trip_times += np.maximum(pairs.time[rows], pairs.outcome_time[rows]).tolist()
        yield log.progress(f"the detectors of {name!r}", stop)
    schedule.wake_at(schedule.slots(np.array(trip_times)))
