"""A model's traffic in some logs, in a sentence."""

import numpy as np

from monitor.core.figure_text import percent_text
from monitor.counting.counts.tiers import DAY
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.files.replay.trial import Trial


def traffic_text(trial: Trial, models: list[ModelSnapshot]) -> str:
    """How many predictions there are, and how many of them have outcomes."""
    times = np.concatenate(
        [log.batch.time[log.has(log.batch.predicted)] for log in trial.logs.values()]
    )
    pairs = sum(m.lifetime(version).counted.pairs[0] for m in models for version in m.versions)
    text = f"{len(times):,} predictions"
    if trial.is_timed and (days := np.ptp(times) / DAY) >= 1:
        text += f", about {float(f'{len(times) / days:.2g}'):,g} a day"
    return f"{text}, and {percent_text(min(1, pairs / len(times)), 0)} have an outcome"
