import asyncio
import time

import numpy as np

from monitor.config.load import validate
from monitor.core.errors import InputError
from monitor.engine.durable import DurableEngine
from monitor.events.table import Columns, Records
from monitor.runners.service.writer import Writer
from tests.support.monitors import config


def test_events_are_acknowledged_in_the_middle_of_a_readers_long_work(tmp_path):
    async def story():
        writer = Writer(DurableEngine(tmp_path / "data", validate(config()), time.time()))
        begun, receipts, seen = [], [], []

        def until_a_receipt():
            for step in range(2000):
                begun.append(step)
                if receipts:
                    seen.append(receipts[0].accepted)
                    return
                time.sleep(0.005)
                yield

        reading = asyncio.create_task(writer.in_turns(until_a_receipt()))
        while not begun:
            await asyncio.sleep(0.001)
        receipts.append(await writer.submit(Records([{"prediction": 1, "actual": 1}]), None, None))
        await reading
        await writer.close()
        return seen

    assert asyncio.run(story()) == [1]


def test_requests_that_share_a_commit_each_get_the_receipt_they_would_get_alone(tmp_path):
    def tables():
        yield Columns({"prediction": [1, 0, None], "actual": [1, 1, 1]})
        yield Columns({"prediction": [[], 1], "actual": [0, 0]})
        yield Columns({"Prediction": [0], "actual": [0]})
        yield Columns({"Prediction": np.array([1]), "actual": np.array([1])})
        yield Records([{"prediction": 0, "actual": 0}])
        yield Records([{"actual": 0}, {"prediction": 1, "actual": 0}])

    async def story(folder, together):
        writer = Writer(DurableEngine(folder, validate(config()), time.time()))
        answers = (writer.submit(table, None, None) for table in tables())
        receipts = [await answer for answer in (list(answers) if together else answers)]
        matrix = (await writer.snapshot()).model("m").report("total")["matrix"]
        await writer.close()
        return receipts, matrix

    receipts, matrix = asyncio.run(story(tmp_path / "together", True))
    assert (receipts, matrix) == asyncio.run(story(tmp_path / "alone", False))
    assert [[error["row"] for error in own.errors] for own in receipts] == [
        [],
        [1],
        [],
        [],
        [],
        [1],
    ]
    assert matrix == [[2, 2], [1, 2]]


def test_a_repeated_column_is_refused_also_in_requests_that_share_a_commit(tmp_path):
    async def story():
        writer = Writer(DurableEngine(tmp_path / "data", validate(config()), time.time()))
        table = Columns({"prediction": [1], "actual": [1]}, repeated=["actual"])
        answers = [writer.submit(table, None, None) for _ in range(2)]
        found = await asyncio.gather(*answers, return_exceptions=True)
        await writer.close()
        return found

    assert [type(own) for own in asyncio.run(story())] == [InputError, InputError]
