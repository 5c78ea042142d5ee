"""`falls_below`, untuned, beside peers that are tuned to its false-alarm rate on each scenario.

Everything is seeded and counted in trials, so only the last two rows depend on the machine.
"""

from functools import cache, partial
from itertools import count

import numpy as np
from river import drift

from benchmarks.harness import Result, seconds
from monitor import Monitor
from monitor.alerts.detectors.detector import Detector
from monitor.alerts.detectors.trials import singles
from monitor.config.sections.alerts import AlertConfig

SCENARIOS = [(0.8, 0.75), (0.8, 0.7), (0.8, 0.6), (0.95, 0.9)]
RUN, HEALTHY_RUNS, INCIDENTS = 100_000, 200, 1000
# river takes one trial at a time, so it gets fewer.
RIVER_HEALTHY_RUNS, RIVER_INCIDENTS = 20, 200
LEAD, LONGEST = 5000, 8000


def healthy_runs(recall, runs):
    """Misses. Every method sees the same ones."""
    return (np.random.default_rng([0, seed]).random(RUN) >= recall for seed in range(runs))


def detector(floor=None, name=None):
    return Detector(AlertConfig(name="bench", metric="recall", falls_below=floor, detector=name))


def ours(floor, misses):
    """Each method gives the trials at which it raises an alarm."""
    own = detector(floor)
    for start in range(0, len(misses), 4000):
        firing, part = own.firing, misses[start : start + 4000]
        yield from (start + flip for flip in own.feed(singles(part))[firing::2])


def oracle(before, after, threshold, misses):
    """Shiryaev-Roberts with both true rates, which no detector beats. It restarts on an alarm."""
    steps = np.where(misses, np.log((1 - after) / (1 - before)), np.log(after / before))
    start, log_r = 0, -np.inf
    while start < len(steps):
        sums = steps[start : start + 2000].cumsum()
        logs = sums + np.logaddexp.accumulate(np.concatenate([[log_r, 0], -sums[:-1]]))[1:]
        over = np.flatnonzero(logs >= np.log(threshold))
        if len(over):
            yield start + over[0]
        start, log_r = (start + over[0] + 1, -np.inf) if len(over) else (start + 2000, logs[-1])


def rolling(size, most, misses):
    """More than `most` misses in the last `size`. After an alarm the window fills afresh."""
    sums = np.append(0, misses.cumsum())
    over, start = np.flatnonzero(sums[size:] - sums[:-size] > most), 0
    while (index := over.searchsorted(start)) < len(over):
        yield over[index] + size - 1
        start = over[index] + size


def adwin(surprise, misses):
    own, seen, missed = drift.ADWIN(delta=10**-surprise), 0, 0
    for index, miss in enumerate(misses.view(np.uint8).tolist()):
        own.update(miss)
        seen, missed = seen + 1, missed + miss
        if own.drift_detected:
            if own.estimation > missed / seen:
                yield index
            seen = missed = 0


def page_hinkley(threshold, misses):
    """With no forgetting and a `delta` sized for these falls: river's defaults do much worse."""
    own = drift.PageHinkley(mode="up", threshold=threshold, alpha=1, delta=0.025)
    for index, miss in enumerate(misses.view(np.uint8).tolist()):
        own.update(miss)
        if own.drift_detected:
            yield index


def false_alarms(method, runs):
    return float(np.mean([sum(1 for _ in method(misses)) for misses in runs]))


def delay(method, before, after, incidents):
    """Mean trials from the change to the alarm, in runs with no false alarm before the change."""
    delays = []
    for seed in count():
        rng = np.random.default_rng([1, seed])
        lead = LEAD + int(rng.integers(500))
        misses = np.append(rng.random(lead) >= before, rng.random(LONGEST) >= after)
        if (first := next(method(misses), len(misses))) >= lead:
            delays.append(first - lead + 1)
        if len(delays) == incidents:
            break
    return float(np.mean(delays))


def tuned(method, low, high, recall, rate, runs, rounds):
    """Bisect for the setting nearest to a false-alarm rate. A higher setting gives fewer alarms."""
    tried = {}
    for _ in range(rounds):
        middle = (low + high) / 2
        tried[middle] = false_alarms(partial(method, middle), healthy_runs(recall, runs))
        low, high = (middle, high) if tried[middle] > rate else (low, middle)
    best = min(tried, key=lambda setting: abs(tried[setting] - rate))
    return partial(method, best), tried[best]


@cache
def our_rate(recall, floor):
    return false_alarms(partial(ours, floor), healthy_runs(recall, HEALTHY_RUNS))


@cache
def peers(recall):
    """Each peer, with the false-alarm rate that it was tuned to and its number of incidents."""
    rate, found = our_rate(recall, recall), {}
    for name, method, low, high in (("ADWIN", adwin, 0, 2), ("PageHinkley", page_hinkley, 4, 52)):
        found[name] = (
            *tuned(method, low, high, recall, rate, RIVER_HEALTHY_RUNS, 5),
            RIVER_INCIDENTS,
        )
    for size in (500, 2000):
        usual = size * (1 - recall)
        method = partial(rolling, size)
        found[f"last {size}"] = *tuned(method, usual, usual + 128, recall, rate, 100, 7), INCIDENTS
    return found


def scenario(before, after):
    name, rate = f"recall {before} to {after}", our_rate(before, before)
    knowing = partial(oracle, before, after)
    best, best_rate = tuned(knowing, 40_000, 136_000, before, rate, HEALTHY_RUNS, 4)
    limit = delay(best, before, after, INCIDENTS)
    yield Result(f"{name}: oracle, delay", limit, f"{best_rate:.2f} false alarms")
    for kind, floor, most in (("falls_below", before, 1.25), ("baseline", "baseline", 1.3)):
        own = delay(partial(ours, floor), before, after, INCIDENTS)
        yield Result(f"{name}: {kind} / oracle", own / limit, f"{own:.0f} trials", at_most=most)
    for peer, (method, peer_rate, incidents) in peers(before).items():
        own = delay(method, before, after, incidents)
        detail = f"{own:.0f} trials, {peer_rate:.2f} false alarms"
        yield Result(f"{name}: {peer} / oracle", own / limit, detail)
    resolves = []
    for seed in range(200):
        rng = np.random.default_rng([2, seed])
        misses = np.append(rng.random(LEAD) >= before, rng.random(10_000) >= after)
        flips = detector(before).feed(singles(misses))
        resolves.append(sum(fired >= LEAD for fired in flips[0:-1:2]))
    detail = "200 incidents of 10,000 trials"
    yield Result(f"{name}: false resolves", float(np.mean(resolves)), detail, at_most=0.1)


def recovery(recall):
    """Mean trials until an alert with a floor of 0.8 resolves, once recall is back at `recall`."""
    delays = []
    for seed in range(200):
        own = detector(0.8)
        own.feed(singles(np.arange(500) % 2 == 0))
        delays += own.feed(singles(np.random.default_rng([5, seed]).random(30_000) >= recall))[:1]
    return Result(f"trials to resolve at recall {recall}", np.mean(delays), f"{len(delays)} runs")


def clustered():
    for seed, misses in enumerate(healthy_runs(0.8, 100)):
        yield misses.repeat(np.random.default_rng([3, seed]).geometric(1 / 3, RUN))[:RUN]


def false_first_pages():
    """The share of starts at the floor, with clusters of mean size 3, that fire in 1,000 trials."""
    rng = np.random.default_rng(6)
    starts = ((rng.random(1000) >= 0.8).repeat(rng.geometric(1 / 3, 1000)) for _ in range(1000))
    return np.mean([bool(detector(0.8).feed(singles(own[:1000]))) for own in starts])


def ingest_share(rule):
    rng = np.random.default_rng(4)
    actual = (rng.random(1_000_000) < 0.1).astype(int)
    events = {"actual": actual, "prediction": actual ^ (rng.random(len(actual)) < 0.1)}
    events["country"] = rng.integers(0, 50, len(actual))
    windows = {"recent": {"last": 10_000}, "hour": {"duration": "1h"}, "total": {"lifetime": True}}
    model = {"classes": [0, 1], "segments": ["country"], "windows": windows}

    def work(rules):
        monitor = Monitor({"models": {"m": model}, "alerts": rules})
        for start in range(0, len(actual), 5000):
            monitor.observe_many({name: own[start : start + 5000] for name, own in events.items()})
        monitor.alerts()

    rule = {"name": "bench", "metric": "recall", "falls_below": 0.8, **rule}
    without, with_rule = seconds(partial(work, []), partial(work, [rule]))
    return without / with_rule


def run():
    for recall in (0.8, 0.95):
        for kind, floor in (("falls_below", recall), ("baseline", "baseline")):
            name, detail = f"{kind} at recall {recall}", f"{HEALTHY_RUNS} runs"
            yield Result(
                f"{name}: false alarms in 100,000", our_rate(recall, floor), detail, at_most=1
            )
    rate = false_alarms(partial(ours, 0.8), clustered())
    yield Result("clusters of mean size 3: false alarms in 100,000", rate, "100 runs", at_most=2)
    share = false_first_pages()
    yield Result("the same: share of starts with a false page", share, "1,000 starts", at_most=0.02)
    for name in ("adwin", "page_hinkley"):
        alarms = [len(detector(name=name).feed(singles(m))[::2]) for m in healthy_runs(0.8, 20)]
        yield Result(
            f"detector: {name}, untuned: false alarms in 100,000", np.mean(alarms), "20 runs"
        )
    for before, after in SCENARIOS:
        yield from scenario(before, after)
    yield from map(recovery, (0.8, 0.85, 0.9))
    detail = "observe_many, batches of 5,000, 10% positives"
    yield Result("ingest with a falls_below rule / without", ingest_share({}), detail)
    yield Result("the same, on 50 segment values", ingest_share({"segment": "country"}), detail)
