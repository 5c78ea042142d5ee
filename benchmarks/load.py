"""Events to send, and a lean way to send them: the sender shares the machine with the service."""

import asyncio
import os
import time
from datetime import UTC, datetime

import msgspec
import numpy as np
import psutil
import uvloop

BATCH = 5000
WINDOWS = {"recent": {"last": 10_000}, "hour": {"duration": "1h"}, "total": {"lifetime": True}}
MODEL = {"classes": ["legit", "fraud"], "positive": "fraud", "windows": WINDOWS}
# The peers run no alert rules. `bench_python` measures what the default ones cost.
CONFIG = {"models": {"m": MODEL}, "alerts": []}
SEGMENTED = {"models": {"m": MODEL | {"segments": ["country"]}}, "alerts": []}
lines = msgspec.json.Encoder().encode_lines


def pairs(random, scores=True, rows=BATCH):
    actual = random.random(rows) < 0.2
    score = (1 / (1 + np.exp(-random.normal(3 * actual - 2, 1.5)))).round(6)
    names = MODEL["classes"]
    return [
        {"prediction": names[s >= 0.5], "actual": names[a]} | ({"score": s} if scores else {})
        for a, s in zip(actual.tolist(), score.tolist(), strict=True)
    ]


def full_pairs(random, span=1.0, iso=False, values=20):
    """Pairs with a score, a model's name, one segment, and times in the last `span` seconds."""
    times = np.sort(time.time() - span * random.random(BATCH)).round(3).tolist()
    times = [datetime.fromtimestamp(own, UTC) for own in times] if iso else times
    countries = random.integers(values, size=BATCH)
    return [
        {"model": "m", "timestamp": own, **row, "country": f"c{country}"}
        for row, own, country in zip(pairs(random), times, countries, strict=True)
    ]


def with_features(random):
    """Full rows, each with five nested features that no model reads."""
    values = random.random((BATCH, 5)).round(5).tolist()
    features = ({f"f{n}": value for n, value in enumerate(own)} for own in values)
    return [row | {"features": own} for row, own in zip(full_pairs(random), features, strict=True)]


def joined(ids, seed=0, lag=20, full=False):
    """Batches of predictions with random ids, each followed `lag` batches later by its outcomes.

    Gives each batch's ids, and its body as JSON Lines. With `full`, rows are like `full_pairs`.
    """
    rows, owed = (full_pairs if full else pairs)(np.random.default_rng(seed)), []

    def without(*names):
        return [lines([{"id": "%s"} | {k: r[k] for k in r if k not in names}]) for r in rows]

    predictions, outcomes = without("actual"), without("prediction", "score", "country")
    predictions, outcomes = b"".join(predictions), b"".join(outcomes)
    for number in range(ids // BATCH + lag):
        if number < ids // BATCH:
            digits = os.urandom(16 * BATCH).hex().encode()
            owed.append(tuple(np.frombuffer(digits, "S32").tolist()))
            yield owed[-1], predictions % owed[-1]
        if number >= lag:
            keys = owed.pop(0)
            yield keys, outcomes % keys


def request(body=None, path="/api/v1/events", kind="application/x-ndjson"):
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n".encode()
    head = f"POST {path} HTTP/1.1\r\nHost: bench\r\nContent-Type: {kind}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def send(port, requests, connections=2):
    """Send every request, each connection waiting for its 200. Returns the seconds it took."""
    requests = iter(requests)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for raw in requests:
            writer.write(raw)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            assert head.startswith(b"HTTP/1.1 200"), head + body
        writer.close()

    async def together():
        start = time.perf_counter()
        await asyncio.gather(*(connection() for _ in range(connections)))
        return time.perf_counter() - start

    return uvloop.run(together())


def cpu_seconds(server):
    times = psutil.Process(server.process.pid).cpu_times()
    return times.user + times.system


def megabytes(service):
    """The service's resident memory now."""
    return psutil.Process(service.process.pid).memory_info().rss / 1e6


def peak_megabytes(service):
    """The most resident memory that the service has had. Linux only."""
    with open(f"/proc/{service.process.pid}/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
