"""Makes the fixture `2-full`. It runs only in a checkout of commit 0331f7b, which wrote format 2:

    python make_2_full.py FOLDER

`backup.tar.gz` is a service's data after two hours. `state.msgpack.gz` has its config, the rows
that come next, and what that commit reports once it has counted them.
"""

import gzip
import json
import random
import sys
import tempfile
from pathlib import Path

import msgspec

START, STEP, STEPS = 1_800_000_000.0, 240, 30
WINDOWS = {"last": {"last": 50}, "hour": {"duration": "1h", "resolution": "10m"}}
MODEL = {"classes": ["a", "b"], "positive": "b", "segments": ["s"], "scores": False}
CONFIG = {
    "models": {
        "delayed": MODEL
        | {
            "windows": WINDOWS
            | {
                "total": {"lifetime": True},
                "adjusted": {"duration": "20m", "resolution": "2m", "adjust_for_delay": True},
            },
            "outcomes": {"horizon": "1h", "settled_after": "30m"},
            "examples": 2,
        },
        "sampled": MODEL
        | {
            "windows": WINDOWS | {"total": {"lifetime": True}},
            "outcomes": {"horizon": "1h", "sampled_by": "prediction"},
            "scores": True,
        },
    },
    "limits": {"segment_values": 2},
    "notify": [{"webhook": "http://127.0.0.1:9/"}],
    "alerts": [
        {"name": "Low", "model": "delayed", "metric": "recall", "window": "last", "below": 0.99},
        {"name": "Falling", "model": "delayed", "metric": "precision", "falls_below": 0.5},
    ],
}


def stream(chance):
    """Each event with its time. A missed `b` takes 10 minutes on average, and the others 2."""
    events = []
    for model, count in (("delayed", 4000), ("sampled", 600)):
        for number in range(count):
            time, actual = START + chance.random() * STEP * (STEPS + 1), chance.choice("ab")
            predicted = actual if chance.random() < 0.75 else "ab"[actual == "a"]
            row = {"model": model, "id": number}
            prediction = {"prediction": predicted, "version": "1", "s": chance.choice("xyz")}
            prediction["score"] = chance.choice((0.1, 0.3)) + 0.5 * (predicted == "b")
            events.append(row | prediction | {"timestamp": time})
            time += min(chance.expovariate(1 / (600 if actual > predicted else 120)), 1700)
            if model == "delayed" or predicted == "b" or chance.random() < 0.3:
                events.append(row | {"actual": actual, "timestamp": time})
    return sorted(events, key=lambda event: event["timestamp"])


def main(folder):
    from monitor.config.notify import by_name
    from monitor.notify import outbox
    from monitor.storage.backups import archive

    from monitor.config.load import validate
    from monitor.engine.durable import DurableEngine
    from monitor.events.table import Records

    events, scratch = stream(random.Random(2)), Path(tempfile.mkdtemp())
    state = DurableEngine(scratch / "data", validate(CONFIG), START)

    def arriving(now):
        return [event for event in events if now - STEP <= event["timestamp"] < now]

    for step in range(1, STEPS + 1):
        now = START + STEP * step
        state.engine.apply(Records(arriving(now)), now)
        state.engine.evaluate(now)
        snapshot, explain = state.engine.snapshot(now), state.engine.alerts.explain
        outbox.record(state.database, by_name(snapshot.config.notify), snapshot, explain)
    state.commit()
    commit = state.database.checkpoint(scratch / "checkpoint")
    backup = gzip.compress(b"".join(archive(scratch / "checkpoint", commit)))
    (folder / "backup.tar.gz").write_bytes(backup)
    pending = len(outbox.update_queues(state.database, ())["webhook"].pending)

    now += STEP
    state.engine.apply(Records(later := arriving(now)), now)
    state.engine.evaluate(now)
    snapshot = state.engine.snapshot(now)
    expected = {
        "reports": [
            model.report(window, "1", value and "s", value)
            for model in snapshot.models.values()
            for window in model.config.windows
            for value in (None, *model.slices["s"])
        ],
        "delays": snapshot.model("delayed").delays("1"),
        "alerts": snapshot.alerts,
        "pending": pending,
    }
    expected = json.loads(msgspec.json.encode(expected))
    stored = {"config": CONFIG, "now": now, "later": later, "expected": expected}
    (folder / "state.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(stored)))
    state.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
