"""Writes the simulated logs that the tutorial and the guides use, into the current folder.

python examples/sample_logs.py             # files that exist already are left alone
python examples/sample_logs.py sheet.csv   # stands in for reviewers, and fills in `actual`
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

DAY, NOW, POSTS = 86400, int(time.time()), 30_000
IS_ABUSE = np.random.default_rng(1).random(POSTS) < 0.05


def scores(random, is_positive, gap=3.5):
    """A fair model's probabilities, with the positives `gap` higher in their log odds."""
    log_odds = -2.7 + gap * is_positive + random.normal(0, 1.1, len(is_positive))
    return (1 / (1 + np.exp(-log_odds))).round(4)


def times(start, end, rows):
    return pl.from_epoch(pl.Series(np.linspace(start, end, rows).astype(int)))


def payments(prefix, start, end, rows, broken_country=None):
    """A fraud model's log, under names of its own."""
    random = np.random.default_rng(rows)
    is_fraud, country = random.random(rows) < 0.1, random.choice(["BR", "DE", "US"], rows)
    return pl.DataFrame(
        {
            "request_id": [f"{prefix}{number}" for number in range(rows)],
            "created_at": times(start, end, rows),
            "country": country,
            "channel": random.choice(["app", "web"], rows),
            "p_fraud": scores(random, is_fraud & (country != broken_country)),
            "y_true": np.where(is_fraud, "fraud", "legit"),
        }
    )


def logs():
    random = np.random.default_rng(0)
    yield "payments.csv", payments("p", NOW - 31 * DAY, NOW - DAY, 120_000)
    yield "today.csv", payments("t", NOW - DAY, NOW, 4000, broken_country="BR")
    is_fraud = random.random(20_000) < 0.1
    actual = np.where(is_fraud, "fraud", "legit")
    both = {"current": scores(random, is_fraud), "new": scores(random, is_fraud, 4.2)}
    yield "holdout.csv", pl.DataFrame({"actual": actual, **both})
    abuse = scores(random, IS_ABUSE)
    judge = random.random(POSTS) < np.where(IS_ABUSE, 0.85, 0.05)
    posts = pl.DataFrame(
        {
            "id": range(POSTS),
            "timestamp": times(NOW - 5 * DAY, NOW - 7200, POSTS),
            "prediction": np.where(abuse >= 0.5, "abuse", "fine"),
            "score": abuse,
            "judge": np.where(judge, "abuse", "fine"),
        }
    )
    yield "posts.csv", posts
    is_reviewed = (abuse >= 0.5) | (random.random(POSTS) < 0.1)
    verdicts = pl.DataFrame({"id": range(POSTS), "actual": np.where(IS_ABUSE, "abuse", "fine")})
    yield "verdicts.csv", verdicts.filter(is_reviewed)


def fill_in(path):
    sheet = pl.read_csv(path)
    truth = np.where(IS_ABUSE[sheet["id"]], "abuse", "fine")
    sheet.with_columns(actual=pl.Series(truth)).write_csv(path)


if __name__ == "__main__":
    if sys.argv[1:]:
        fill_in(sys.argv[1])
    else:
        for name, frame in logs():
            if not Path(name).exists():
                frame.write_csv(name, datetime_format="%Y-%m-%dT%H:%M:%SZ")
                print(f"Wrote {name}")
