import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import InputError, Monitor
from tests.support.basics import Clock
from tests.support.monitors import config, figures, monitor_of


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame])
def test_observe_many_takes_frames_and_reports_bad_rows(kind):
    monitor = monitor_of()
    receipt = monitor.observe_many(kind({"prediction": [1, 5, 0], "actual": [1, 1, 1]}))
    assert (receipt.accepted, receipt.rejected, receipt.errors[0]["row"]) == (2, 1, 2)
    assert figures(monitor)["matrix"] == [[0, 0], [1, 1]]


def test_own_field_names_work_beside_mapped_ones():
    monitor = monitor_of(fields={"actual": "truth"})
    monitor.observe(prediction=1, actual=0)
    monitor.observe_many(
        [{"prediction": 1, "truth": 1, "actual": 0}, {"prediction": 0, "actual": 1}]
    )
    assert figures(monitor)["matrix"] == [[0, 1], [1, 1]]


VALUES = {
    "prediction": [0, 1, 1, True, 0.5, None, "", [1]],
    "actual": [0, 1, 1.0, None, float("nan"), "x"],
    "score": [0.2, 0.9, 1.5, None, "0.7"],
    "id": [1, 2, "a", " ", None, "x" * 300, "\ud800"],
    "country": ["a", "b", None, {}],
    "timestamp": [1_799_999_999.0, 2_000_000_000.0, "soon"],
}
SHAPES = [("prediction", "actual"), ("id", "actual"), ("id", "score", "country"), tuple(VALUES)]
RECORDS = st.one_of(
    st.fixed_dictionaries({key: st.sampled_from(VALUES[key]) for key in shape}) for shape in SHAPES
)


@settings(max_examples=20)
@given(st.lists(RECORDS, min_size=30, max_size=60))
def test_observe_raises_for_exactly_the_rows_that_a_batch_rejects(records):
    single, batch = (monitor_of(Clock(), segments=["country"]) for _ in range(2))
    raised = []
    for monitor in (single, batch):  # so that a blank prediction has a version to belong to
        monitor.observe(prediction=1, actual=1)
    for row, record in enumerate(records, 1):
        try:
            single.observe(**record)
        except InputError:
            raised.append(row)
    assert raised == [error["row"] for error in batch.observe_many(records).errors]
    assert figures(single) == figures(batch)


def test_a_waiting_record_keeps_the_time_it_was_observed(clock):
    monitor = monitor_of(clock, windows={"w": {"duration": "10s"}})
    for _ in range(3):
        monitor.observe(prediction=1, actual=1)
    clock.now += 60
    assert figures(monitor)["pairs"] == 0


def test_threads_lose_nothing():
    monitor = monitor_of()

    def work(thread):
        for step in range(3000):
            monitor.observe(id=f"{thread}-{step}", prediction=1, actual=step % 2)
            if step % 500 == 0:
                monitor.report()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert figures(monitor)["matrix"] == [[0, 6000], [0, 6000]]


def test_questions_about_what_is_not_there_say_what_is():
    monitor = Monitor(config(segments=["country"]))
    monitor.observe_many({"prediction": [1, 1], "version": ["a", "b"], "country": ["fr", "fr"]})
    for options, message in [
        ({"window": "totl"}, "did you mean 'total'"),
        ({}, "several versions: name one of 'a', 'b'"),
        ({"version": "a", "segment": "country"}, "both a segment and its value"),
        ({"version": "a", "segment": "country", "value": "us"}, "choose from 'fr'"),
    ]:
        with pytest.raises(InputError, match=message):
            monitor.report(**options)


@pytest.mark.parametrize(
    "code", ["import monitor", "import monitor.interfaces.cli.main", "from monitor import Client"]
)
def test_starting_up_loads_no_heavy_library(code):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "polars", "river", "rocksdict", "pydantic", "uvicorn"} & set(loaded)
