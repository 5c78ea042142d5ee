"""Many series, and many classes."""

import threading
import time
from itertools import count, takewhile

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import load
from benchmarks.harness import Result, scratch, seconds
from tests.support.servers import Service

MODELS, VERSIONS, VALUES = 50, 3, 20
SPELL, TURNS = 15, 6


class Ready:
    """Series that are already built, so that prometheus-client has only to print them."""

    def __init__(self, scrape):
        self.families = list(text_string_to_metric_families(scrape))

    def collect(self):
        return self.families


def fleet_requests():
    random = np.random.default_rng(0)
    for model in range(MODELS):
        rows = load.pairs(random)
        for number, row in enumerate(rows):
            row |= {"version": f"v{number % VERSIONS}", "country": f"c{number % VALUES}"}
        yield load.request(load.lines(rows), f"/api/v1/events?model=m{model}")


def ingest_rate(service, requests, scraping):
    """Pairs a second over one spell, with one scrape in it or none."""
    start, sent = time.monotonic(), count()
    scrape = threading.Timer(2, service.http.get, ["/metrics"])
    if scraping:
        scrape.start()
    numbers = takewhile(lambda _: time.monotonic() - start < SPELL, sent)
    took = load.send(service.port, (requests[number % MODELS] for number in numbers))
    if scraping:
        scrape.join()
    return (next(sent) - 1) * load.BATCH / took


def fleet(folder):
    models = {f"m{number}": load.MODEL | {"segments": ["country"]} for number in range(MODELS)}
    requests = list(fleet_requests())
    with Service(folder, {"models": models}) as service:
        load.send(service.port, requests * 10)
        registry, ready = CollectorRegistry(), Ready(service.http.get("/metrics").text)
        registry.register(ready)
        ours, theirs = seconds(
            lambda: service.http.get("/metrics").raise_for_status(),
            lambda: generate_latest(registry),
        )
        series = sum(len(family.samples) for family in ready.families)
        detail = f"{ours:.2f} against {theirs:.2f} s for {series:,} series"
        yield Result("scrape / prometheus-client printing it", ours / theirs, detail, at_most=1.5)
        turns = [[ingest_rate(service, requests, on) for on in (False, True)] for _ in range(TURNS)]
    quiet, scraped = np.mean(turns, axis=0)
    detail = f"{scraped:,.0f} against {quiet:,.0f} pairs/s"
    yield Result("ingest scraped every 15 s / unscraped", scraped / quiet, detail, at_least=0.8)


def thousand_classes(folder):
    """Three million pairs over an hour. Half are wrong, at random, so most cells are in use."""
    random, now = np.random.default_rng(0), time.time()

    def body(batch):
        actual, guess = random.integers(0, 1000, (2, load.BATCH))
        predicted = np.where(random.random(load.BATCH) < 0.5, actual, guess)
        cells, stamp = zip(actual.tolist(), predicted.tolist(), strict=True), now - 3000 + batch * 5
        return load.lines([{"actual": a, "prediction": p, "timestamp": stamp} for a, p in cells])

    with Service(folder, {"models": {"m": {"scores": False, "windows": load.WINDOWS}}}) as service:
        load.send(service.port, (load.request(body(batch)) for batch in range(600)))
        service.http.get("/metrics").raise_for_status()
        report = service.report("m", "hour")
        assert report["pairs"] == 600 * load.BATCH
        detail = f"{np.count_nonzero(report['matrix']):,} cells in use"
        return Result(
            "peak MB with 1,000 classes", load.peak_megabytes(service), detail, at_most=500
        )


def run():
    with scratch() as folder:
        yield from fleet(folder / "fleet")
        yield thousand_classes(folder / "classes")
