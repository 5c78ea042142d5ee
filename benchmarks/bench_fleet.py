"""200 discovered models in six teams' files, against a quarter as many, on a real service.

Each figure is the service's CPU time for one model at the larger size, over that at the smaller. It
is 1 if the cost grows with the number of models, and 4 if it grows with their square.
"""

import time

import numpy as np

from benchmarks import load
from benchmarks.harness import Result, scratch
from tests.support.servers import Service

TEAMS, ROWS, IDLE_SECONDS = 6, 1000, 10
TEAM = """
models:
  team{n}_*:
    classes: [legit, fraud]
    positive: fraud
    segments: [country]
    labels: {{team: t{n}}}
alerts:
  - defaults
  - {{name: RecallLow, metric: recall, window: day, below: 0.3}}
"""


def costs(folder, models):
    """The service's CPU seconds for each kind of work, and its megabytes."""
    (teams := folder / "teams").mkdir(parents=True)
    for number in range(TEAMS):
        (teams / f"{number}.yaml").write_text(TEAM.format(n=number))
    random, found = np.random.default_rng(0), {}
    names = [f"team{number % TEAMS}_{number}" for number in range(models)]
    rows = [row | {"country": f"c{n % 5}"} for n, row in enumerate(load.pairs(random, rows=ROWS))]
    first = [load.request(load.lines([rows[0] | {"model": name}])) for name in names]
    each = [load.request(load.lines(rows), f"/api/v1/events?model={name}") for name in names]
    mixed = [load.request(load.lines([row | {"model": n} for row in rows[:5] for n in names]))] * 5
    flags = ("--config", teams, "--enable-reload")
    with Service(folder, "evaluation_interval: 1000d", *flags) as service:
        empty, started = load.megabytes(service), load.cpu_seconds(service)

        def measure(name, work, times=1):
            before = load.cpu_seconds(service)
            work()
            found[name] = (load.cpu_seconds(service) - before) / times

        def reload():
            service.http.post("/-/reload").raise_for_status()
            time.sleep(1.5)  # the rules are evaluated at the next tick
            service.alerts()

        measure("discovery", lambda: load.send(service.port, first))
        measure("ingest, a request for each model", lambda: load.send(service.port, each))
        measure("ingest, all models in a request", lambda: load.send(service.port, mixed), 5)
        measure("first scrape", lambda: service.http.get("/metrics").raise_for_status())
        measure("reload and an evaluation", reload)
        service.write("monitor.yaml", f"evaluation_interval: {IDLE_SECONDS // 2}s")
        reload()
        measure("evaluation and idling", lambda: time.sleep(IDLE_SECONDS), 2)
        megabytes = load.megabytes(service) - empty
        service.restart()
        assert len(service.http.get("/api/v1/models").json()["models"]) == models
        found["restart"] = load.cpu_seconds(service) - started
    return found, megabytes


def run():
    with scratch() as folder:
        (few, few_megabytes), (many, megabytes) = (costs(folder / f"{n}", n) for n in (50, 200))
    for name, seconds in many.items():
        detail = f"{seconds:.2f} against {few[name]:.2f} CPU s"
        yield Result(f"{name}: 200 models / 50", seconds / few[name] / 4, detail, at_most=2)
    detail = f"{megabytes:.0f} against {few_megabytes:.0f} MB over an empty service"
    yield Result("memory: 200 models / 50", megabytes / few_megabytes / 4, detail, at_most=2)
