"""Damaged data is whole or refused, and `repair` says what it costs."""

import gzip
import os
import random
import shutil
import tarfile
from pathlib import Path

import pytest

from monitor.core.errors import CorruptionError, InputError
from monitor.core.storage import backups, commits
from monitor.engine.repair import repair
from tests.support import damage
from tests.support.basics import run
from tests.support.damage import BATCH, PAIRS, flip, opened, outcome, pairs, repaired
from tests.support.servers import ServiceInThread

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return damage.killed_service(tmp_path_factory.mktemp("original"))


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


def largest(data, kind):
    return max(data.glob(damage.KINDS[kind]), key=lambda file: file.stat().st_size)


def contents(data):
    files = (file for file in data.glob("db/*") if not file.name.startswith("LOG"))
    return {file.name: file.read_bytes() for file in files}


@pytest.mark.parametrize("kind", damage.KINDS)
@pytest.mark.long(quick=3)
def test_a_flipped_bit_loses_nothing_silently(original, tmp_path, kind):
    flips = 4 if kind in ("log", "manifest", "table") else 1
    found = damage.sweep(original, kind, flips, tmp_path)
    assert bool(found["corrupt"]) == (kind not in ("options", "identity", "rocksdict"))


@pytest.mark.parametrize(
    ("lost", "named", "left"),
    [
        ("db/*.log", "log", PAIRS * 2 // 3),
        ("db/MANIFEST-*", "MANIFEST", PAIRS),
        ("db", "db/ is missing", 0),
    ],
)
def test_missing_files_are_refused_with_the_ways_on(data, lost, named, left):
    for path in data.glob(lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = contents(data)
    for _ in range(2):
        with pytest.raises(CorruptionError, match=f"{named}.*evalmon restore.*evalmon repair"):
            opened(data)
    repair(data, print, dry_run=True)
    assert contents(data) == before
    assert ("What may be lost" in repaired(data)) == (left < PAIRS)
    assert contents(next(data.glob("damaged-*"))) == before
    with opened(data) as state:
        assert pairs(state) == {left}


@pytest.mark.parametrize("torn", [1, 3000])
def test_a_torn_write_is_harmless_unless_it_was_acknowledged(data, torn):
    log = largest(data, "log")
    os.truncate(log, log.stat().st_size - torn)
    assert outcome(data) == "corrupt"
    commits.write(data, commits.read(data) - 1)
    with opened(data) as state:
        assert pairs(state) == {PAIRS - BATCH}


def test_a_flipped_bit_in_the_log_of_format_1_is_refused(tmp_path):
    data = shutil.copytree(FORMATS / "1", tmp_path / "data")
    flip(largest(data, "log"), 800)
    assert outcome(data) == "corrupt"


def test_repair_leaves_whole_data_and_other_folders_alone(data, tmp_path):
    before = contents(data)
    repair(data, (said := []).append)
    assert "nothing to repair" in said[0] and contents(data) == before
    with pytest.raises(InputError, match="not a data directory"):
        repair(tmp_path / "typo", print)
    assert not (tmp_path / "typo").exists()


def test_a_bad_table_is_named_by_the_service_and_by_backup_until_it_is_repaired(data, tmp_path):
    with opened(data) as state:
        state.database.compact().join()  # or else the service would do so, and find the damage
    holds_ids = [t for t in data.glob("db/*.sst") if b"default" in t.read_bytes()]
    flip(max(holds_ids, key=lambda file: file.stat().st_size), 800)
    with ServiceInThread(tmp_path, damage.CONFIG) as service:
        backup = run("backup", tmp_path / "backup.tar", "--url", service.url)
        assert backup.returncode == 2 and "checksum" in backup.stderr
        assert "No backup was kept" in backup.stderr and service.answers()
        assert not list(tmp_path.glob("*backup*"))
        ids = [random.Random(number).randbytes(12).hex() for number in range(PAIRS)]
        answer = service.post([{"id": each, "actual": 0} for each in ids])
        assert answer.status_code == 503 and "is corrupt" in answer.text
        ready = service.http.get("/-/ready")
        assert ready.status_code == 503 and "corrupt" in ready.text
        assert service.metric("evalmon_storage_healthy") == 0
        assert service.log.count("evalmon repair") == 1 and ".sst" in service.log
    with pytest.raises(CorruptionError, match="checksum"):
        opened(data)  # a restart does not hide it
    assert "The ids in 1 damaged range" in run("repair", "--data", data).stdout
    with opened(data) as state:
        assert pairs(state) == {PAIRS}


@pytest.fixture
def backup(data, tmp_path):
    with opened(data) as state:
        commit = state.database.checkpoint(tmp_path / "checkpoint")
    file = tmp_path / "backup.tar"
    file.write_bytes(b"".join(backups.archive(tmp_path / "checkpoint", commit)))
    return file


@pytest.mark.parametrize("member", [".sst", "MANIFEST", "CURRENT", "COMMITS", "FORMAT"])
def test_a_damaged_backup_is_not_restored(backup, tmp_path, member):
    with tarfile.open(backup) as tar:
        found = next(each for each in tar if member in each.name)
    flip(backup, 8 * (found.offset_data + min(100, found.size // 2)))
    with pytest.raises(InputError, match="not a whole evalmon backup"):
        backups.restore(backup, tmp_path / "new")
    assert not (tmp_path / "new/db").exists()


def test_a_backup_that_was_compressed_replaces_a_lost_database(backup, data, tmp_path):
    (packed := tmp_path / "backup.tar.gz").write_bytes(gzip.compress(backup.read_bytes()))
    shutil.rmtree(data / "db")
    assert outcome(data) == "corrupt"
    backups.restore(packed, data)
    assert outcome(data) == "whole"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write another user's files")
def test_root_leaves_restored_and_repaired_files_to_the_services_user(backup, tmp_path):
    (state := tmp_path / "state").mkdir()
    os.chown(state, 61234, 61235)

    def owners():
        return {(each.stat().st_uid, each.stat().st_gid) for each in state.rglob("*")}

    backups.restore(backup, state / "data")
    assert owners() == {(61234, 61235)}
    (state / "data/db/CURRENT").unlink()
    repair(state / "data", print)
    assert owners() == {(61234, 61235)}
