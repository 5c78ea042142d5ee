"""Makes the fixture `1-full`. It runs only in a checkout of commit c26a2b6, which wrote format 1:

    python make_1_full.py FOLDER

`backup.tar.gz` is a service's data in mid-stream. `state.msgpack.gz` has its config, its workers'
state and topics, the rows that come next, and what that commit reports once it has counted them.
"""

import gzip
import json
import random
import sys
import tempfile
from pathlib import Path

import msgspec

START = 1_800_000_000.0
WINDOWS = {
    "last": {"last": 50},
    "hour": {"duration": "1h"},
    "arrivals": {"duration": "10m", "by": "outcome_time"},
    "settled": {"duration": "10m", "offset": "2m"},
    "total": {"lifetime": True},
}


def config(windows):
    model = {"classes": ["a", "b"], "positive": "b", "segments": ["s"], "windows": windows}
    rule = {"model": "direct", "metric": "recall"}
    return {
        "models": {
            "direct": model | {"outcomes": {"horizon": "1h"}},
            "worked": {"segments": ["s"], "windows": windows},
        },
        "limits": {"classes": 2},
        "notify": [{"webhook": "http://127.0.0.1:9/"}],
        "alerts": [
            {"name": "Low", **rule, "window": "hour", "below": 0.9},
            {"name": "Falling", **rule, "falls_below": 0.55, "segment": "s", "design_effect": 1},
            {
                "name": "Buckets",
                **rule,
                "falls_below": 0.6,
                "window": "settled",
                "design_effect": 1,
            },
            {"name": "Bad", "model": "direct", "rejected_above": 0.001},
        ],
    }


def rows(chance, model, now):
    found = [{"model": model, "id": "no prediction and no outcome"}]
    for _ in range(150):
        row = {"model": model, "id": chance.randrange(400), "timestamp": now - chance.randrange(99)}
        if chance.random() < 0.5:
            row |= {"prediction": chance.choice("ab"), "score": chance.random()}
            row |= {"version": chance.choice("12"), "s": chance.choice("xy")}
        else:
            row["actual"] = chance.choice("ab")
        found.append(row)
    return found


def main(folder):
    from monitor.config.notify import by_name
    from monitor.events.verdicts import Receipt
    from monitor.notify import outbox
    from monitor.storage import receipts
    from monitor.storage.directory import archive
    from monitor.storage.durable import Durable
    from tests.kafka.test_changes import Fleet

    from monitor.config.load import validate
    from monitor.events.table import Records

    chance, scratch = random.Random(1), Path(tempfile.mkdtemp())
    data = config(WINDOWS)
    state = Durable(scratch / "data", validate(data), START)
    fleet = Fleet(validate(data | {"limits": {}}), partitions=2)
    fleet.engine, fleet.store = state.engine, state.database
    refused = {"model": "worked", "id": "refused"}
    for step in range(6):
        fleet.now = now = START + 60 * step
        if step == 3:
            data = config(WINDOWS | {"added": {"duration": "2h"}, "since": {"lifetime": True}})
            state.configure(validate(data))
        state.engine.evaluate(now)
        snapshot, explain = state.engine.snapshot(now), state.engine.alerts.explain
        outbox.record(state.database, by_name(snapshot.config.notify), snapshot, explain)
        state.engine.apply(Records(rows(chance, "direct", now)), now)
        fleet.send(*rows(chance, "worked", now))
    # The limit of two classes refuses this outcome at `serve`, after the worker has taken it.
    fleet.send(refused | {"prediction": "a", "actual": "a"}, refused | {"actual": "c"})
    receipts.remember(state.database, b"key", Receipt(7), now)
    state.database.set_note(b"oevalmon", msgspec.msgpack.encode([("events", 0, 1234)]))
    state.commit()
    state.database.checkpoint(scratch / "checkpoint")
    backup = gzip.compress(b"".join(archive(scratch / "checkpoint")))
    (folder / "backup.tar.gz").write_bytes(backup)
    pending = len(outbox.settle(state.database, ())["webhook"].owed)

    # Changes that `serve` has not read, and records that the workers have not joined.
    fleet.publish(*rows(chance, "worked", now))
    fleet.route(unjoined := rows(chance, "worked", now), fleet.offset)
    fleet.offset += len(unjoined)
    workers = {name: getattr(fleet, name) for name in ("states", "done", "changes", "offset")}
    workers["logs"] = [[b""] * n + log[n:] for n, log in zip(fleet.done, fleet.logs, strict=True)]
    workers = msgspec.msgpack.decode(msgspec.msgpack.encode(workers))

    fleet.now = now = now + 200
    later = {model: rows(chance, model, now) for model in data["models"]}
    later["worked"].append(refused | {"actual": "b"})
    state.engine.apply(Records(later["direct"]), now)
    fleet.send(*later["worked"])
    state.engine.evaluate(now)
    snapshot = state.engine.snapshot(now)
    reports = [
        model.report(window, version, segment, value)
        for model in snapshot.models.values()
        for version in "12"
        for window in model.config.windows
        for segment, value in ((None, None), ("s", "x"))
    ] + [snapshot.model("worked").report("total", "")]
    kept = ("model", "version", "window", "value", "matrix", "awaiting_outcome", "roc_auc")
    expected = {
        "reports": [{k: r.get(k) for k in (*kept, "warming")} for r in reports],
        "activity": {name: model.activity.to_dict() for name, model in snapshot.models.items()},
        "alerts": json.loads(msgspec.json.encode(snapshot.alerts)),
        "pending": pending,
    }
    stored = {"config": data, "now": now, "workers": workers, "later": later, "expected": expected}
    (folder / "state.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(stored)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
