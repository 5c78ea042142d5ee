"""The wrong pairs that `report --show` lists, against a plain reading of the same rows."""

import random

import pytest

from monitor.events.table import Records
from monitor.formats.files import Chunk
from monitor.metrics.goals import Goals
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.source import Source
from monitor.runners.files.reports import report

START = 1_700_000_000


def source_of(records):
    def read(config):
        for start in range(0, len(records), 70):
            yield Chunk("events", start + 1, Records(records[start : start + 70]), None)

    return Source("events", [read], print, lambda chunks, purpose: chunks)


@pytest.mark.parametrize("assume", [None, {"class": "a", "after": 0}])
@pytest.mark.parametrize("seed", range(4))
def test_they_are_the_newest_that_stand_each_with_its_row(seed, assume):
    chance, records = random.Random(seed), []
    for id, age in enumerate(chance.sample(range(1000), 200)):
        case = {"id": f"case{id}", "timestamp": START + age}
        records.append(case | {"prediction": chance.choice("abc"), "version": chance.choice("xy")})
        for delay in range(chance.choice([0, 1, 1, 2, 3])):
            records.append(
                case | {"actual": chance.choice("abc"), "timestamp": START + 2000 + delay}
            )
    chance.shuffle(records)
    by_time = sorted(enumerate(records, 1), key=lambda entry: entry[1]["timestamp"])
    actuals = {record["id"]: record["actual"] for _, record in by_time if "actual" in record}
    expected = {}
    for row, record in reversed(by_time):
        actual, predicted = actuals.get(record["id"], assume and "a"), record.get("prediction")
        if actual and predicted and actual != predicted:
            cell = expected.setdefault((record["version"], actual, predicted), [])
            cell += [(record["id"], row, record["id"] not in actuals)][: 3 - len(cell)]

    options, found = ReportOptions(outcomes={"assume": assume}), {}
    for result in report(source_of(records), options, Goals(), examples=3):
        for pair in result["examples"]:
            cell = found.setdefault((pair["version"], pair["actual"], pair["prediction"]), [])
            cell.append((pair["id"], pair["row"], pair.get("assumed", False)))
    assert found == expected
