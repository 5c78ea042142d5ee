"""The join at ten million ids, and what its vectorized path gains."""

import json
import sys
import time
from contextlib import closing
from itertools import islice
from unittest import mock

from benchmarks import load
from benchmarks.harness import Result, ratio, scratch
from monitor.config.load import validate
from monitor.counting.join import joiner
from monitor.engine.durable import DurableEngine
from monitor.events.table import Records
from tests.support.servers import Service

IDS = 10_000_000
# Rates are taken over this many events, on either side of 1 million ids and just short of 10.
SPAN = 2_000_000


def vectorized_gain(ids=100_000, rounds=3):
    """CPU time to validate, join, count and commit decoded batches, on a data directory."""
    batches = [list(map(json.loads, body.splitlines())) for _, body in load.joined(ids, lag=5)]

    def cpu_seconds():
        with (
            scratch() as folder,
            closing(DurableEngine(folder, validate(load.CONFIG), time.time())) as state,
        ):
            start = time.process_time()
            for batch in batches:
                assert state.engine.apply(Records(batch), time.time()).clean
                state.commit()
            return time.process_time() - start

    row_by_row = mock.patch.object(joiner, "_MIN_VECTORIZED_ROWS", sys.maxsize)(cpu_seconds)
    times = [(row_by_row(), cpu_seconds()) for _ in range(rounds)]
    return ratio("time to count ids, row by row / vectorized", times, "s", at_least=1.4)


def run():
    yield vectorized_gain()
    requests = (load.request(body) for _, body in load.joined(IDS))
    with scratch() as folder, Service(folder, load.CONFIG) as service:

        def rate(events):
            return events / load.send(service.port, islice(requests, events // load.BATCH))

        rate(SPAN // 2)
        early = rate(SPAN)
        rate(2 * IDS - 5 * SPAN // 2)
        late = rate(SPAN)
        detail = f"{late:,.0f} against {early:,.0f} events/s"
        yield Result("rate at 10 million ids / at 1 million", late / early, detail, at_least=0.6)
        disk = f"{service.metric('evalmon_storage_bytes') / 1e6:,.0f} MB on disk"
        yield Result("peak MB at 10 million ids", load.peak_megabytes(service), disk, at_most=600)
        service.kill()
        start = time.perf_counter()
        service.start()
        ready = time.perf_counter() - start
        assert service.report("m", "total")["pairs"] == IDS
        yield Result("seconds to ready at 10 million ids", ready, "after SIGKILL", at_most=5)
