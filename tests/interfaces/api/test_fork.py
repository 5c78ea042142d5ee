import os
import subprocess
import sys

import pytest

# Polars' thread pool is running, and threads are counting and reporting, at every fork.
FORKING = """
import os, signal, threading
import polars as pl
from monitor import ConfusionMatrix, Monitor

rows = 50_000
frame = pl.DataFrame({
    "id": [f"t{i}" for i in range(rows)],
    "actual": ["a", "b", "c", "a"] * (rows // 4),
    "prediction": ["a", "b", "c", "b"] * (rows // 4),
    "timestamp": ["2024-03-01T10:00:00Z"] * rows,
}).with_columns(version=pl.lit("child"))
config = {"models": {"m": {"windows": {"all": {"lifetime": True}}}}}
Monitor(config).observe_many(frame)
monitor = Monitor(config)
monitor.observe(prediction="a", actual="a")
monitor.report()

def forever(work):
    while True:
        work()

for work in (lambda: monitor.observe(prediction="a", actual="a"), monitor.report):
    threading.Thread(target=forever, args=(work,), daemon=True).start()
for index in range(8):
    if not os.fork():
        signal.alarm(40)
        part = frame.head(8 if index else rows)
        monitor.observe_many(part if index % 2 == 0 else part.to_dict())
        matrix = ConfusionMatrix()
        matrix.update_many(part["actual"], part["prediction"])
        reports = monitor.report(version="child"), matrix.report()
        print(*(report.to_dict()["accuracy"] for report in reports), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_a_monitor_does_not_hang_and_warns_once_in_each_child():
    command = [sys.executable, "-W", "always::RuntimeWarning", "-c", FORKING]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == ["0.75 0.75"] * 8, done.stderr
    assert done.stderr.count("monitor.Client") == 8
