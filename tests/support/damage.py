"""Damage to a data directory. For a long sweep: python -m tests.support.damage 200"""

import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from monitor.config.load import validate
from monitor.core.errors import CorruptionError
from monitor.engine.durable import DurableEngine
from monitor.engine.repair import repair
from monitor.events.table import Columns
from tests.support.monitors import config

NOW, BATCH, BATCHES = 1_800_000_000, 200, 9
PAIRS = BATCH * BATCHES
CONFIG = config(windows={"total": {"lifetime": True}, "day": {"duration": "1d"}})
KINDS = {
    "log": "db/*.log",
    "manifest": "db/MANIFEST-*",
    "table": "db/*.sst",
    "current": "db/CURRENT",
    "options": "db/OPTIONS-*",
    "identity": "db/IDENTITY",
    "rocksdict": "db/rocksdict-config.json",
    "commits": "COMMITS",
    "format": "FORMAT",
}


def opened(path):
    return closing(DurableEngine(path, validate(CONFIG), NOW))


def send(state, batch):
    ids = [random.Random(batch * BATCH + row).randbytes(12).hex() for row in range(BATCH)]
    state.engine.apply(Columns({"id": ids, "prediction": [1] * BATCH, "actual": [1] * BATCH}), NOW)
    state.commit()


def pairs(state):
    model = state.engine.snapshot(NOW).model()
    return {model.report(window)["pairs"] for window in ("total", "day")}


def killed_service(folder):
    """What a kill leaves: two thirds of the pairs in tables, and the rest in the log."""
    for start in range(0, BATCHES, BATCHES // 3):
        with opened(folder / "running") as state:
            for batch in range(start, start + BATCHES // 3):
                send(state, batch)
            shutil.rmtree(folder / "killed", ignore_errors=True)
            shutil.copytree(folder / "running", folder / "killed")
    return folder / "killed"


def flip(file, bit):
    content = bytearray(file.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    file.write_bytes(content)


def outcome(path):
    """Start, and send everything again, which reads each id. It is whole, or named as corrupt."""
    try:
        with opened(path) as state:
            assert pairs(state) == {PAIRS}
            for batch in range(BATCHES):
                send(state, batch)
            assert pairs(state) == {PAIRS}
    except CorruptionError:
        return "corrupt"
    return "whole"


def repaired(path):
    """Repair, and hold it to its word. Returns what it said."""
    said = []
    repair(path, said.append)
    text = "\n".join(said)
    with opened(path) as state:
        counted = pairs(state)
    assert all(count % BATCH == 0 and count <= PAIRS for count in counted), text
    assert "counted after" in text or counted <= {0, PAIRS}, text
    if "What may be lost" not in text:
        assert outcome(path) == "whole", text
    elif counted != {PAIRS}:
        assert any(w in text for w in ("counted after", "Everything", "start empty", "counts")), (
            text
        )
    return text


def sweep(original, kind, flips, folder):
    """Flip one random bit at a time in a copy. Returns how often each outcome came."""
    chance, found = random.Random(kind), Counter()
    for _ in range(flips):
        shutil.rmtree(copy := folder / "copy", ignore_errors=True)
        shutil.copytree(original, copy)
        file = chance.choice([f for f in sorted(copy.glob(KINDS[kind])) if f.stat().st_size])
        flip(file, chance.randrange(8 * file.stat().st_size))
        found[result := outcome(copy)] += 1
        if result == "corrupt":
            found["repaired without loss"] += "What may be lost" not in repaired(copy)
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = killed_service(Path(scratch))
        for name in sys.argv[2:] or KINDS:
            print(name, dict(sweep(data, name, int(sys.argv[1]), Path(scratch))), flush=True)
