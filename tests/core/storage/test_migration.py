"""Format 1, as commit c26a2b6 wrote it: see formats/make_1_full.py."""

import gzip
import json
import signal
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from monitor.alerts.notify import outbox
from monitor.config.load import validate
from monitor.core.storage import codec, keys
from monitor.core.storage.backups import restore
from monitor.engine.durable import DurableEngine
from monitor.events.row_errors import Receipt
from monitor.events.table import Records
from monitor.runners.service import receipts
from tests.support.fleet import Fleet
from tests.support.kafka import State

FIXTURE = Path(__file__).parent / "formats/1-full"
STORED = msgspec.msgpack.decode(gzip.decompress((FIXTURE / "state.msgpack.gz").read_bytes()))
CONFIG, NOW, EXPECTED = STORED["config"], STORED["now"], STORED["expected"]
for spec in CONFIG["models"].values():  # ids repeat on purpose, which would withhold the figures
    spec["fields"] = spec.get("fields", {}) | {"id": "id"}


def unpacked(path):
    with tarfile.open(FIXTURE / "backup.tar.gz") as tar:
        tar.extractall(path, filter="data")
    return path


def check_whole(path):
    """Go on with the stream, and compare with what the release made of it."""
    with closing(DurableEngine(path, validate(CONFIG), NOW)) as state:
        assert receipts.recall(state.database, b"key") == Receipt(7)
        offsets = codec.decode(state.database.metadata(keys.KAFKA_OFFSETS + b"evalmon"))
        assert offsets == [["events", 0, 1234]]
        pending = outbox.update_queues(state.database, ())["webhook"].pending
        assert len(pending) == EXPECTED["pending"] > 0
        fleet = Fleet(validate(CONFIG | {"limits": {}}), partitions=2)
        vars(fleet).update(msgspec.msgpack.decode(msgspec.msgpack.encode(STORED["workers"])))
        fleet.states = list(map(State, fleet.states))
        fleet.engine, fleet.store, fleet.now = state.engine, state.database, NOW
        state.engine.apply(Records(STORED["later"]["direct"]), NOW)
        fleet.send(*STORED["later"]["worked"])
        state.engine.evaluate(NOW)
        snapshot = state.engine.snapshot(NOW)
        for model in snapshot.models.values():  # retired versions are read from the store
            assert all(own.aggregates for own in model.versions.values())
    for old in EXPECTED["reports"]:
        where = old["window"], old["version"], old["value"] and "s", old["value"]
        report = snapshot.model(old["model"]).report(*where)
        assert {key: report.get(key) for key in old} == old
    for name, old in EXPECTED["activity"].items():
        assert old.items() <= snapshot.model(name).activity.to_dict().items()
    alerts = json.loads(msgspec.json.encode(snapshot.alerts))
    for alert, old in zip(alerts, EXPECTED["alerts"], strict=True):
        for key, value in old.items():
            assert alert[key] == (pytest.approx(value) if isinstance(value, float) else value)
    assert (path / "FORMAT").read_text() == f"evalmon {keys.FORMAT}\n"


def test_a_data_directory_and_its_workers_go_on_as_they_would_have(tmp_path):
    check_whole(unpacked(tmp_path))


def test_a_backup_is_restored_and_then_migrated(tmp_path):
    restore(FIXTURE / "backup.tar.gz", tmp_path)
    check_whole(tmp_path)


DIES = """
import json, os, signal, sys
from pathlib import Path
from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.core.storage import directory, rocks

owner = directory.Directory if sys.argv[2] == "state_format" else rocks.Database
step = getattr(owner, sys.argv[2])

def step_and_die(*arguments):
    step(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, sys.argv[2], step_and_die)
DurableEngine(Path(sys.argv[1]), validate(json.loads(sys.argv[3])), float(sys.argv[4]))
"""


@pytest.mark.parametrize("step", ["__init__", "state_format", "set_metadata", "commit"])
def test_a_kill_after_any_step_of_the_migration_loses_nothing(tmp_path, step):
    arguments = [unpacked(tmp_path), step, json.dumps(CONFIG), str(NOW)]
    ended = subprocess.run([sys.executable, "-c", DIES, *arguments], check=False)
    assert ended.returncode == -signal.SIGKILL
    check_whole(tmp_path)
