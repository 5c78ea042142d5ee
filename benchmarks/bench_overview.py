"""What the overview of 200 models costs, each with 60 days of history, next to their scrape."""

import time

import numpy as np

from benchmarks import load
from benchmarks.harness import Result, scratch
from tests.support.overview import pairs
from tests.support.scores import records
from tests.support.servers import Service

MODELS, ROWS, DAYS = 200, 2000, 60
NAMES = [f"model_{number:03}" for number in range(MODELS)]
FALLEN = set(NAMES[7::40])


def fill(service):
    """Every model is right 95% of the time, but those in `FALLEN` only 78% in the last tenth."""
    rng = np.random.default_rng(0)
    for name in NAMES:
        times = time.time() - np.linspace(DAYS * 86400, 0, ROWS)
        accuracy = np.where((np.arange(ROWS) >= 0.9 * ROWS) & (name in FALLEN), 0.78, 0.95)
        events = records(pairs(rng, ROWS, accuracy, timestamp=times), model=name)
        service.post(events, params={"backfill": True}).raise_for_status()


def run():
    config = {"models": {name: {"classes": [0, 1]} for name in NAMES}, "alerts": []}
    with scratch() as folder, Service(folder, config) as service:
        fill(service)

        def cost(path):
            before = load.cpu_seconds(service)
            answer = service.http.get(path).raise_for_status()
            return load.cpu_seconds(service) - before, answer

        afresh, answer = cost("/api/v1/models")
        reused = min(cost("/api/v1/models")[0] for _ in range(3))
        scrape, _ = cost("/metrics")
    detail = f"{afresh:.2f} s of CPU afresh, {reused:.2f} s reused, {scrape:.2f} s for a scrape"
    yield Result("overview: CPU time over a scrape's", afresh / scrape, detail, at_most=1)
    found = {model["name"] for model in answer.json()["models"] if model["status"] == "fallen"}
    detail = f"{len(found & FALLEN)} of {len(FALLEN)} found, and {len(found - FALLEN)} others"
    yield Result("overview: models wrongly shown or missed", len(found ^ FALLEN), detail, at_most=0)
