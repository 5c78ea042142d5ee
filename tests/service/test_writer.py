import asyncio
import time

from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.events.table import Records
from monitor.service.writer import Writer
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
