"""What each fast path of decoding and validation gains. One that gains too little should go.

A figure is the CPU time to decode, validate and count one input without the fast path, over the
time with it. The limits are the defaults.
"""

import io
import math
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from unittest.mock import patch

import msgspec
import numpy as np
import polars as pl

from benchmarks import load
from benchmarks.harness import Result, scratch
from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events import coded, columns
from monitor.events.fields import iso_times, score_lists
from monitor.events.table import Columns
from monitor.formats import body
from monitor.formats.decoders import delimited, jsonl, uniform_jsonl
from monitor.interfaces.cli.main import main

LEAST_GAIN, FRAME_ROWS, FILE_ROWS = 1.4, 100_000, 500_000
UNSEGMENTED, SEGMENTED = validate(load.CONFIG), validate(load.SEGMENTED)
NUMBERED = validate({"models": {"m": {"classes": [0, 1], "windows": load.WINDOWS}}})
SCORE_LISTS = validate({"models": {"m": load.MODEL | {"fields": {"scores": "proba"}}}})


def declining(module, *names):
    """Make some fast paths answer that the input does not suit them."""
    return patch.multiple(module, **dict.fromkeys(names, lambda *_: None))


def no_plain_numbers(column):
    return np.full(len(column), np.nan), np.ones(len(column), bool)


def no_plain_iso(column):
    return np.full(len(column), np.nan)


def counting(decode, config=SEGMENTED):
    """The work of one batch, in an engine that already knows the stream's classes and texts."""
    engine = Engine(config, time.time())

    def work():
        assert engine.apply(decode(), time.time()).receipt().rejected == 0

    work()
    return work


def reporting(path):
    """The work of `evalmon report` on a file, without the start of the process."""

    def work():
        arguments = ["evalmon", "report", str(path), "--positive", "fraud", "--format", "json"]
        output = io.StringIO()
        with patch.object(sys, "argv", arguments), redirect_stdout(output), redirect_stderr(output):
            try:
                main()
            except SystemExit as end:
                assert not end.code

    return work


def gain(name, work, turned_off, rounds=15):
    def cpu_seconds():
        start = time.process_time()
        work()
        return time.process_time() - start

    fast = plain = math.inf
    for _ in range(rounds):
        fast = min(fast, cpu_seconds())
        with turned_off:
            plain = min(plain, cpu_seconds())
    detail = f"{plain * 1e3:.1f} against {fast * 1e3:.1f} ms, each the best of {rounds}"
    return Result(f"{name}: plain path / fast path", plain / fast, detail, at_least=LEAST_GAIN)


def posting(rows):
    """The work of a request of JSON Lines, decoded as the service decodes it."""
    data, kind = load.lines(rows), "application/x-ndjson"
    limits = SEGMENTED.limits
    return counting(
        lambda: body.decode_short_json(data, kind, limits) or body.one_table(data, kind, SEGMENTED)
    )


def observing(frame, config):
    return counting(partial(Columns, frame), config)


def json_gains(random):
    full_rows = load.full_pairs(random)
    for name, rows in {"pairs with scores": load.pairs(random), "full rows": full_rows}.items():
        turned_off = declining(uniform_jsonl, "columns")
        yield gain(f"uniform JSON Lines, {name}", posting(rows), turned_off)
    varied = [row | {"note": "x"} if number % 2 else row for number, row in enumerate(full_rows)]
    turned_off = declining(jsonl, "decode_lines", "decode_all")
    yield gain("JSON Lines whose fields vary", posting(varied), turned_off)
    messages = list(map(msgspec.json.encode, full_rows))
    work = counting(partial(jsonl.decode_messages, messages, SEGMENTED))
    yield gain("Kafka messages", work, declining(jsonl, "decode_all"))
    work = posting(load.full_pairs(random, iso=True))
    yield gain("ISO times in JSON", work, declining(iso_times, "parse_uniform"))


def file_gains(random, folder):
    pairs = pl.DataFrame(load.pairs(random, scores=False, rows=FILE_ROWS))
    number = pl.int_range(FILE_ROWS)
    times = pl.from_epoch(1_700_000_000 + number).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    plain_iso = patch.object(columns, "_plain_iso", no_plain_iso)
    cases = {
        "CSV by polars": (pairs, declining(delimited, "_parse_with_polars")),
        "ISO times in CSV": (pairs.with_columns(timestamp=times), plain_iso),
        "ids in CSV": (pairs.with_columns(id=number), declining(columns, "_are_plain_ids")),
    }
    for name, (frame, turned_off) in cases.items():
        frame.write_csv(folder / "events.csv")
        yield gain(name, reporting(folder / "events.csv"), turned_off, rounds=3)


def column_gains(random):
    texts = pl.DataFrame(load.pairs(random, scores=False, rows=FRAME_ROWS)).to_dict()
    turned_off = declining(coded, "_factorize_by_first_rows")
    yield gain("classes in a polars column", observing(texts, UNSEGMENTED), turned_off)
    integers = {name: random.integers(2, size=FRAME_ROWS) for name in ("prediction", "actual")}
    turned_off = declining(coded, "_are_small_integers")
    yield gain("classes as small integers", observing(integers, NUMBERED), turned_off)
    frame = pl.DataFrame(load.pairs(random))
    turned_off = patch.object(columns, "_plain_numbers", no_plain_numbers)
    yield gain("a column of scores", observing(frame.to_dict(), UNSEGMENTED), turned_off)
    lists = frame.select("actual", proba=pl.concat_list(1 - pl.col("score"), "score")).to_dict()
    turned_off = declining(score_lists, "_split_list_series")
    yield gain("lists of scores", observing(lists, SCORE_LISTS), turned_off)


def run():
    random = np.random.default_rng(0)
    yield from json_gains(random)
    yield from column_gains(random)
    with scratch() as folder:
        yield from file_gains(random, folder)
