"""A fraud stream whose misses are known weeks after its hits."""

import numpy as np

DAY = 86400.0
START = 20_000 * DAY
WINDOWS = {"now": {"duration": "14d"}, "raw": {"duration": "14d", "adjust_for_delay": False}}
MODEL = {"classes": ["legit", "fraud"], "positive": "fraud"}


def events(days, recall=0.8, slowest=40, first_day=0, nightly=False, silent=False):
    """Predictions and outcomes by column, in order of time. The same every day, with no noise.

    A day has 100 frauds, 20 false positives and 40 true negatives. Flags are confirmed within two
    days, and passes evenly over `slowest` days. With `silent`, true negatives never are.
    """
    hits = round(100 * recall)
    kinds = np.tile(np.repeat(range(4), [hits, 100 - hits, 20, 40]), days)
    ids = np.arange(len(kinds)) + 160 * first_day
    made = START + DAY * (ids // 160 + (0 if nightly else ids * 0.5**0.5 % 1))
    delay = DAY * np.where(kinds % 2, slowest, 2) * (ids * 0.618033988749895 % 1)
    known = kinds < 4 - silent
    columns = {
        "id": np.append(ids, ids[known]),
        "timestamp": np.append(made, (made + delay)[known]),
        "prediction": np.append(np.where(kinds % 2, "legit", "fraud"), [None] * known.sum()),
        "actual": np.append([None] * len(ids), np.where(kinds < 2, "fraud", "legit")[known]),
    }
    return between(columns, -np.inf, np.inf)


def between(columns, first_day, last_day):
    """The events of some days, in order of time."""
    days = (columns["timestamp"] - START) / DAY
    rows = np.flatnonzero((days >= first_day) & (days < last_day))
    return {name: own[rows[days[rows].argsort(kind="stable")]] for name, own in columns.items()}
