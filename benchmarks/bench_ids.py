"""The join at ten million ids."""

import time
from itertools import islice

from benchmarks import load
from benchmarks.harness import Result, scratch
from tests.support.servers import Service

IDS = 10_000_000
# Rates are taken over this many events, on either side of 1 million ids and just short of 10.
SPAN = 2_000_000


def run():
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
