"""The correction for delay against a known truth: a fraud stream whose misses are known weeks late.

Passes that were right are never confirmed, so how many misses are to come is not plain to see.
The coverage runs hand the engine what the join would make of a stream. The rest goes through a
`Monitor`, join and rules included.
"""

import numpy as np

from benchmarks.harness import Result
from monitor import Monitor
from monitor.config.load import validate
from monitor.counting.counts.changes import Changes
from monitor.counting.join.joined import Joined
from monitor.engine.engine import Engine
from monitor.metrics.formulas.counted import RECALL

DAY, START = 86400.0, 20_000 * 86400.0
RECALL_BEFORE, RECALL_AFTER = 0.8, 0.6
HIT, MISS, FALSE_POSITIVE, TRUE_NEGATIVE = range(4)
WINDOWS = {
    "adjusted": {"duration": "14d"},
    "offset": {"duration": "14d", "offset": "45d"},
}
ASSUME = {"class": 0, "after": "45d", "when_predicted": [0]}
# The delays of misses, in days. Flags are confirmed in half a day on average.
LAWS = {
    "lognormal": lambda rng, n: rng.lognormal(np.log(14), 0.6, n),
    "exponential": lambda rng, n: rng.exponential(12, n),
    "uniform": lambda rng, n: rng.uniform(0, 45, n),
    "two peaks": lambda rng, n: np.where(rng.random(n) < 0.3, 3, 30) * rng.gamma(25, 1 / 25, n),
}


def model(windows, **outcomes):
    own = {"classes": [0, 1], "outcomes": {"assume": ASSUME} | outcomes}
    return {"m": own | {"windows": {name: WINDOWS[name] for name in windows}}}


def stream(rng, law, first, last, recall=RECALL_BEFORE, volume=1.0):
    """Each prediction's kind, its day and its outcome's day. Silence is an outcome at infinity."""
    daily = volume * np.array([100 * recall, 100 * (1 - recall), 20, 200])
    kind = np.repeat(range(4), rng.poisson(daily * (last - first)))
    made, size = rng.uniform(first, last, len(kind)), len(kind)
    delay = np.where(kind == MISS, law(rng, size), rng.exponential(0.5, size))
    return kind, made, np.where(kind == TRUE_NEGATIVE, np.inf, made + delay)


def classes(kind):
    """The actual and the predicted class."""
    return (kind <= MISS).astype(int), (kind % 2 == 0).astype(int)


def joined(kind, made, known, day, codes):
    actual, predicted = (codes[own] for own in classes(kind))
    zero, none = np.zeros(len(kind), int), np.zeros((len(kind), 0), np.uint16)
    arrays = dict.fromkeys(Changes.arrays(), zero) | {"slices": none, "class_bins": none}
    arrays |= {"actual": actual * (known <= day), "predicted": predicted, "sign": zero + 1}
    arrays |= {"time": START + DAY * made, "assumed": zero > 0}
    arrays["outcome_time"] = np.where(known <= day, START + DAY * known, 0)
    return Joined(Changes(**arrays), {}, [])


def coverage(name, law, runs=300, day=93):
    config, found = validate({"models": model(["adjusted"])}), []
    for seed in range(runs):
        engine = Engine(config, now := START + DAY * day)
        own = engine.models["m"]
        own.admit_version("")
        codes = np.array([own.vocabulary.classes[name] for name in "01"])
        own.count(joined(*stream(np.random.default_rng([1, seed]), law, 0, day), day, codes))
        stats = engine.snapshot(now).model().stats("", "adjusted")
        figures = RECALL.formula(stats), *RECALL.interval(stats), RECALL.formula(stats.counted)
        found.append([figure[0, 1] for figure in figures])
    value, low, high, raw = np.transpose(found)
    covered = np.mean((low <= RECALL_BEFORE) & (high >= RECALL_BEFORE))
    yield Result(
        f"delay, {name}: coverage",
        covered,
        f"{runs:,} runs, {np.isnan(value).mean():.1%} withheld",
        at_least=0.93,
    )
    detail = (
        f"reads {np.nanmean(value):.3f}, sd {np.nanstd(value):.3f}; uncorrected {raw.mean():.3f}"
    )
    yield Result(
        f"delay, {name}: bias", abs(np.nanmean(value) - RECALL_BEFORE), detail, at_most=0.01
    )


class Feed:
    """A monitor that is sent a stream's events as the days pass."""

    def __init__(self, config, parts):
        self.day, self._sent = 0.0, -np.inf
        self.monitor = Monitor(config, clock=lambda: START + DAY * self.day)
        self.kind, self.made, self.known = map(np.concatenate, zip(*parts, strict=True))

    def until(self, day):
        self.day, (actual, predicted) = day, classes(self.kind)
        for field, own, days in (
            ("prediction", predicted, self.made),
            ("actual", actual, self.known),
        ):
            ids = np.flatnonzero((days > self._sent) & (days <= day))
            times = START + DAY * days[ids]
            self.monitor.observe_many({"id": ids, field: own[ids], "timestamp": times})
        self._sent = day
        return self.monitor


def days_to_fire(seed, law, after, windows, days):
    """From the day on which the stream changes to `after`, until each window's rule fires."""
    rng, rule = np.random.default_rng([2, seed]), {"metric": "recall", "below": 0.78}
    rules = [rule | {"name": name, "window": name, "confidence": True} for name in windows]
    parts = [stream(rng, law, -93, 0), stream(rng, **{"law": law, **after}, first=0, last=days)]
    feed, fired = Feed({"models": model(windows), "alerts": rules}, parts), {}
    for day in range(1, days + 1):
        # The offset window cannot change before its offset has passed.
        if len(fired) < len(windows) and ("adjusted" not in fired or day > 44):
            for alert in feed.until(day).alerts():
                if alert["state"] == "firing" and alert["name"] in windows:
                    fired.setdefault(alert["name"], day)
    return [fired.get(name, np.inf) for name in windows]


def fall(name, law, runs=11):
    after, windows = {"recall": RECALL_AFTER}, ["adjusted", "offset"]
    adjusted, offset = np.median([days_to_fire(s, law, after, windows, 60) for s in range(runs)], 0)
    detail = f"median of {runs} runs; {offset:g} with an offset"
    yield Result(f"delay, {name}: days to see a fall", adjusted, detail, at_most=12)


def false_alarms(runs=20):
    law = LAWS["lognormal"]
    changes = {
        "nothing changes": {},
        "traffic halves": {"volume": 0.5},
        "misses come 10% sooner": {"law": lambda rng, n: 0.9 * law(rng, n)},
        "misses come 25% sooner": {"law": lambda rng, n: 0.75 * law(rng, n)},
    }
    for name, after in changes.items():
        days = [days_to_fire(seed, law, after, ["adjusted"], 30) for seed in range(runs)]
        yield Result(f"delay, {name}: fires in 30 days", np.isfinite(days).mean(), f"{runs} runs")


def together(runs=100, day=70):
    """One flag in ten is reviewed, misses are charged back, and the other passes are assumed."""
    config = {"models": model(["adjusted"], sampled_by="prediction")}
    found = []
    for seed in range(runs):
        rng = np.random.default_rng([3, seed])
        kind, made, known = stream(rng, LAWS["lognormal"], 0, day)
        known[(kind % 2 == 0) & (rng.random(len(kind)) > 0.1)] = np.inf
        found.append(Feed(config, [(kind, made, known)]).until(day).report().to_dict())
    for metric, truth in (("recall", RECALL_BEFORE), ("precision", 0.8)):
        own = [report["per_class"]["1"] for report in found]
        low, high = np.transpose([each[f"{metric}_interval"] for each in own])
        covered = np.mean((low <= truth) & (high >= truth))
        shown = [each[metric] for each in own if each[metric] is not None]
        detail = f"shown in {len(shown)} of {runs} runs"
        yield Result(
            f"sampled, assumed and late: {metric} coverage", covered, detail, at_least=0.93
        )


def run():
    for name, law in LAWS.items():
        yield from coverage(name, law)
        yield from fall(name, law)
    yield from false_alarms()
    yield from together()
