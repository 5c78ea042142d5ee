"""`falls_below` on recall when every flag is reviewed, and only a sample of the rest."""

import numpy as np

from benchmarks.harness import Result
from tests.support.sampled_trials import PREVALENCE, SAMPLED, WEIGHTED, reviewed, transitions

ROWS, RUNS, BUDGET = 600_000, 20, 10_000
WAYS = {"sampled_by": SAMPLED, "weight": WEIGHTED}


def false_alarms(model, rates, floor):
    """At the floor, as a share of the budget. The review rate goes through `rates`."""
    alarms = trials = 0
    for seed in range(RUNS):
        rate = np.repeat(rates, ROWS // len(rates))
        stream = reviewed(np.random.default_rng([8, seed]), np.full(ROWS, 0.8), rate)
        alarms += len(transitions(stream, model, falls_below=floor, false_alarm_every=BUDGET)[::2])
        trials += (stream["actual"] == 1).sum()
    return alarms * BUDGET / trials


def delay(model, rate):
    """Mean actual positives from a fall of 0.8 to 0.6 to the alarm, and how many it missed."""
    found, lead = [], 50_000
    for seed in range(2 * RUNS):
        recall = np.where(np.arange(250_000) < lead, 0.8, 0.6)
        fired = transitions(reviewed(np.random.default_rng([9, seed]), recall, rate), model)[::2]
        found += list(fired[fired >= lead][:1] - lead)
    return np.mean(found or [np.nan]) * PREVALENCE, f"found {len(found)} of {2 * RUNS}"


def run():
    for name, model in WAYS.items():
        for rates in ([0.1], [0.01], [0.01, 0.1, 0.01, 0.1]):
            # At 1% throughout, these runs are too short to learn a baseline.
            for floor in (0.8, "baseline")[: 1 + (max(rates) > 0.01)]:
                yield Result(
                    f"{name}, review rates {rates}, floor {floor}: false alarms / budget",
                    false_alarms(model, rates, floor),
                    f"{RUNS} runs",
                    at_most=1,
                )
    for name, model in (WAYS | {"uncorrected": {}}).items():
        for rate in (0.1, 0.01):
            yield Result(f"{name}, review rate {rate}: delay, 0.8 to 0.6", *delay(model, rate))
