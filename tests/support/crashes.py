"""SIGKILL at random moments under load. For many rounds: python -m tests.support.crashes 100"""

import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from monitor import Client
from tests.support.basics import eventually
from tests.support.monitors import config
from tests.support.servers import Service

WINDOWS = {
    "total": {"lifetime": True},
    "day": {"duration": "1d"},
    "arrivals": {"duration": "1d", "by": "outcome_time"},
}
_MAX_BATCHES = 100_000


def _traffic(url, name, stop):
    """Send until told to stop. Returns the cell that each prediction must end in."""
    chance, cells = random.Random(name), []
    with Client(url) as client:
        for batch in range(_MAX_BATCHES):
            for row in range(chance.randrange(1, 300)):
                key, actual, predicted = f"{name}-{batch}-{row}", *chance.choices([0, 1], k=2)
                cells.append((actual, predicted))
                if row % 3 == 0:  # with no id, only the idempotency key keeps it from repeating
                    client.predict(prediction=predicted, actual=actual)
                    continue
                client.predict(id=key, prediction=predicted, score=chance.random())
                for outcome in (1 - actual, actual)[row % 2 :]:
                    client.outcome(id=key, actual=outcome)
            assert client.flush(timeout=120)
            if stop.is_set():
                break
        assert client.dropped == 0
    return cells


def crash_rounds(folder, rounds, seed):
    """Returns each window's report, and the matrix that they should all hold."""
    chance, stop = random.Random(seed), threading.Event()
    with Service(folder, config(windows=WINDOWS)) as service, ThreadPoolExecutor(3) as pool:
        senders = [pool.submit(_traffic, service.url, f"{seed}-{n}", stop) for n in range(3)]
        try:
            for _ in range(rounds):
                before = service.report("m", "total")["pairs"]
                eventually(lambda: service.report("m", "total")["pairs"] > before)  # noqa: B023
                time.sleep(chance.uniform(0, 0.5))
                service.kill()
                service.start()
        finally:
            stop.set()
        cells = [cell for sender in senders for cell in sender.result()]
        expected = [[cells.count((actual, predicted)) for predicted in (0, 1)] for actual in (0, 1)]
        return [service.report("m", window) for window in WINDOWS], expected


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reports, sent = crash_rounds(Path(scratch), int(sys.argv[1]), seed=1)
    print("sent", sent, *(f"\n{report['window']} {report['matrix']}" for report in reports))
    sys.exit(any(report["matrix"] != sent for report in reports))
