"""How well the default rules page on real streams, under the config that `evalmon init` writes.

Each stream is replayed untouched, with a fall of 0.2 in recall planted in one segment value, and
cut down to office hours with a stop at the end. The streams are read from the folder that
`EVALMON_TEST_DATA` names.
"""

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import Result, scratch
from tests.support import basics
from tests.support.basics import REAL_DATA
from tests.support.feeds import is_office_hours

FALL = 0.2


class Stream(NamedTuple):
    frame: pl.DataFrame
    """It has `timestamp`, `score`, `actual` and the segments."""
    positive: str
    planted: dict[str, list[str]] = {}
    """The values of each segment in which to plant a fall, one at a time."""
    onset: float = 0.5
    """The share of the rows that comes before a planted fall."""
    episodes: tuple[tuple[str, str], ...] = ()
    """The real falls, from one date to another."""
    has_times: bool = True


def flights(model):
    frame = pl.read_parquet(REAL_DATA / "flights.parquet")
    time = pl.col("timestamp").dt.replace_time_zone("UTC")
    frame = frame.select(time, "origin", "carrier", "actual", score=model)
    planted = {"origin": ["EWR", "JFK", "LGA"], "carrier": ["AA", "B6", "DL", "EV", "UA"]}
    return Stream(frame.sort("timestamp"), "late", planted if model == "linear" else {})


def electricity():
    """It has no segment, so the part of the day serves as one.

    Monthly recall is 0.49 or more, except from March 1997 to June 1998, when it is 0.01 to 0.42.
    """
    frame = pl.read_csv(REAL_DATA / "electricity.csv", try_parse_dates=True).drop("id")
    parts = dict(enumerate(["night", "morning", "afternoon", "evening"]))
    frame = frame.with_columns(part=(pl.col("timestamp").dt.hour() // 6).replace_strict(parts))
    planted = {"part": ["morning", "afternoon", "evening"]}
    return Stream(frame, "up", planted, 0.12, (("1997-03-01", "1998-07-01"),))


def bank(drawn=None):
    """It has no times, so its rows are put a minute apart: in order, or so many drawn at random.

    No fall is planted in the file's own order, in which recall rises by more than `FALL`.
    """
    frame = pl.read_csv(REAL_DATA / "bank_marketing.csv").drop("id", "prediction")
    planted = {}
    if drawn:
        frame = frame[np.random.default_rng(0).integers(len(frame), size=drawn)]
        planted = {"contact": ["cellular"], "marital": ["married", "single"]}
    start = datetime(2020, 1, 1, tzinfo=UTC)
    frame = frame.with_columns(timestamp=start + pl.duration(minutes=pl.int_range(pl.len())))
    return Stream(frame, "yes", planted, has_times=False)


def evalmon(*arguments):
    done = basics.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def initial_config(stream, folder):
    stream.frame.write_parquet(file := folder / "stream.parquet")
    (config := folder / "monitor.yaml").unlink(missing_ok=True)
    evalmon("init", file, "--out", config, "--positive", stream.positive)
    return config


def pages(frame, config):
    """Each notification of a firing that a replay gives."""
    frame.write_parquet(file := config.with_name("replayed.parquet"))
    timeline = json.loads(evalmon("replay", file, "--config", config, "--format", "json"))
    return [change for change in timeline["transitions"] if change["state"] == "firing"]


def listed(found):
    names = ([p["time"][:10], p["alert"], p["labels"].get("value")] for p in found)
    return ", ".join(" ".join(filter(None, name)) for name in names) or "none"


def time_of(page):
    return datetime.fromisoformat(page["time"])


def with_fall(stream, segment, value):
    """The stream with enough hits in one segment value turned into misses, and when that begins."""
    frame, first = stream.frame, int(stream.onset * len(stream.frame))
    positives = ((frame[segment] == value) & (frame["actual"] == stream.positive)).to_numpy().copy()
    positives[:first] = False
    hits = positives & (frame["score"] >= 0.5).to_numpy()
    chance = FALL * positives.sum() / hits.sum()
    missed = hits & (np.random.default_rng(0).random(len(frame)) < chance)
    score = pl.Series(np.where(missed, 0.25, frame["score"]))
    return frame.with_columns(score=score), frame["timestamp"][first]


def first_naming(found, segment, value, since):
    """When a page about recall first named a segment value, in its labels or its explanation."""
    for page in found:
        named = [
            (each.get("segment"), each.get("value")) for each in (page["labels"], *page["segments"])
        ]
        if time_of(page) >= since and "Recall" in page["alert"] and (segment, value) in named:
            return time_of(page)
    return None


def planted_fall(stream, config, untouched, segment, value):
    """Days from the fall to its page, or None if none came sooner than on the untouched stream."""
    frame, onset = with_fall(stream, segment, value)
    paged = first_naming(pages(frame, config), segment, value, onset)
    anyway = first_naming(untouched, segment, value, onset)
    if paged is None or (anyway and anyway <= paged):
        return None
    return (paged - onset) / timedelta(days=1)


def stopped_feed(stream, config):
    """Ten weeks of office hours, and then a stop: the pages before it, and hours to each after."""
    frame = stream.frame.filter(is_office_hours(stream.frame["timestamp"].dt.epoch("s").to_numpy()))
    time = pl.col("timestamp")
    tuesday_morning = (time.dt.weekday() == 2) & (time.dt.hour() == 10)
    late_enough = time > time.min() + timedelta(weeks=10)
    stop = frame.filter(tuesday_morning & late_enough)["timestamp"][0]
    # A replay ends with its last event, so one more comes much later.
    last = frame.tail(1).with_columns(timestamp=pl.lit(stop + timedelta(weeks=3)))
    found = pages(pl.concat([frame.filter(time <= stop), last], how="vertical_relaxed"), config)
    hours = [(time_of(p) - stop) / timedelta(hours=1) for p in found if "Stopped" in p["alert"]]
    return sum(each < 0 for each in hours), [each for each in hours if each >= 0]


def measure(name, stream, folder):
    config = initial_config(stream, folder)
    untouched = pages(stream.frame, config)
    real = [p for p in untouched if any(a <= p["time"] < b for a, b in stream.episodes)]
    others = [page for page in untouched if page not in real]
    detail = listed(others) + f"; in real episodes: {listed(real)}" * bool(stream.episodes)
    rate = len(others) / len(stream.frame) * 100_000
    yield Result(f"{name}: pages in 100,000 cases", rate, detail, at_most=4)
    delays = {
        value: planted_fall(stream, config, untouched, segment, value)
        for segment, values in stream.planted.items()
        for value in values
    }
    if delays:
        share = sum(days is not None for days in delays.values()) / len(delays)
        words = (f"{v} {'missed' if d is None else f'{d:.0f} days'}" for v, d in delays.items())
        yield Result(f"{name}: planted falls paged and named", share, ", ".join(words), at_least=1)
    if stream.has_times and stream.planted:
        early, hours = stopped_feed(stream, config)
        yield Result(f"{name}: nights and weekends paged", early, "ten weeks", at_most=0)
        detail = ", ".join(f"after {each:.1f} hours" for each in hours)
        yield Result(f"{name}: pages for a stop", len(hours), detail, at_least=1, at_most=1)


STREAMS = {
    "flights, linear": lambda: flights("linear"),
    "flights, boosted": lambda: flights("boosted"),
    "electricity": electricity,
    "bank": bank,
    "bank, 50,000 rows drawn at random": lambda: bank(50_000),
}


def run():
    if not REAL_DATA.exists():
        return
    with scratch() as folder:
        for name, read in STREAMS.items():
            yield from measure(name, read(), folder)
