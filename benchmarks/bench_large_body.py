"""How long other requests wait while one very large body is counted, and the memory it takes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import load
from benchmarks.harness import Result, scratch
from tests.support.servers import Service

PAIR = {"prediction": "fraud", "actual": "fraud"}
SECONDS = {"day": {"duration": "1d", "resolution": "1s"}, "total": {"lifetime": True}}


def longest_wait(ask, posting):
    longest = 0
    while not posting.done():
        start = time.perf_counter()
        ask().raise_for_status()
        longest = max(longest, time.perf_counter() - start)
        time.sleep(0.05)
    return longest


def measure(folder, name, windows, header, rows):
    body = "\n".join([header, *rows]).encode()
    config = {"models": {"m": load.MODEL | {"windows": windows}}}
    with Service(folder, config) as service, ThreadPoolExecutor(4) as pool:
        post = {"url": "/api/v1/events", "headers": {"Content-Type": "text/csv"}, "timeout": 600}
        service.http.post(content="prediction\nfraud", **post).raise_for_status()  # loads polars
        service.http.get("/metrics")
        before, start = load.megabytes(service), time.perf_counter()
        posting = pool.submit(service.http.post, content=body, **post)
        asks = {
            "scrape": lambda: service.http.get("/metrics"),
            "health": lambda: service.http.get("/-/healthy"),
            "one event": lambda: service.post(PAIR),
        }
        waits = dict(zip(asks, pool.map(longest_wait, asks.values(), [posting] * 3), strict=True))
        assert posting.result().json()["accepted"] == len(rows)
        took, grown = time.perf_counter() - start, load.peak_megabytes(service) - before
    detail = ", ".join(f"{ask} {wait:.2f} s" for ask, wait in waits.items())
    detail += f"; the body took {took:.1f} s and {grown:,.0f} MB"
    yield Result(f"longest wait during {name}, seconds", max(waits.values()), detail, at_most=1)
    if (size := len(body) / 1e6) > 10:
        detail = f"{grown:,.0f} MB more at the peak, for {size:.0f} MB"
        yield Result(f"memory during {name} / the body", grown / size, detail, at_most=6)


def run():
    with scratch() as folder:
        rows = [f"{os.urandom(10).hex()},fraud,.9" for _ in range(1_850_000)]
        yield from measure(folder / "a", "55 MB of ids", load.WINDOWS, "id,prediction,score", rows)
        now = int(time.time())
        rows = [f"{now - age},fraud,legit" for age in range(86_000)]
        header = "timestamp,prediction,actual"
        yield from measure(folder / "b", "86,000 one-second buckets", SECONDS, header, rows)
