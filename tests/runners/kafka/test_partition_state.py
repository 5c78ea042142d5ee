"""A restore from the changelog is either exact or known to be damaged."""

import json
import random
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest
from quixstreams.state.recovery import ChangelogProducer, RecoveryPartition

from monitor.runners.workers.quix_internals import PartitionState

KEYS = [b"i%d" % number for number in range(12)]


class Changelog(list):
    """Stands for both producers. A record is its key, value and headers."""

    def produce(self, key, value, headers, **_):
        encoded = {name: v.encode() if isinstance(v, str) else v for name, v in headers.items()}
        self.append((key, value, encoded))

    def send_all(self, topic, partition, records, headers):
        self += [(key, value, dict(headers)) for key, value in records]

    def compacted(self):
        last = {key: index for index, (key, _, _) in enumerate(self)}
        return Changelog(self[index] for index in sorted(last.values()))


def writes(offset):
    """What the record at an offset does, for whoever takes it."""
    chance = random.Random(offset)
    return [(key, chance.choice([None, b"%d" % offset])) for key in chance.sample(KEYS, 3)]


def exact(committed):
    state = dict(item for offset in range(committed) for item in writes(offset))
    return [state.get(key) for key in KEYS]


@pytest.fixture
def owner(tmp_path):
    """Opens a worker's folder, by default a new one, and restores it with Quix's own code."""
    numbers = count(100)

    def restored(log, committed, folder=None):
        path = tmp_path / str(next(numbers) if folder is None else folder)
        state = PartitionState(str(path), changelog_producer=ChangelogProducer("log", 0, log))
        recovery = RecoveryPartition("log", 0, state, {"by-id": committed}, 0, len(log))
        for offset in range(max(0, recovery.offset + 1), len(log)):
            key, value, headers = log[offset]
            parts = {"key": key, "value": value, "headers": headers.items(), "offset": offset}
            message = SimpleNamespace(**{name: lambda v=v: v for name, v in parts.items()})
            recovery.recover_from_changelog_message(message)
        return closing(state)

    return restored


def checkpoint(state, log, start, stop, commit=True):
    for offset in range(start, stop):
        state.get_many(KEYS[: offset % len(KEYS)])
        state.put_many(writes(offset))
    transaction, processed = state.begin(), {"by-id": stop - 1}
    state.publish(transaction, log, processed)
    transaction.prepare(processed)
    if commit:
        transaction.flush(len(log) - 1)


@pytest.mark.parametrize("seed", range(3))
def test_kills_at_any_point_of_a_checkpoint_damage_nothing(owner, seed):
    chance, log, committed = random.Random(seed), Changelog(), 0
    for _ in range(15):
        with owner(log, committed, folder=chance.choice([0, 1, None])) as state:
            assert state.get_many(KEYS) == exact(committed) and not state.damaged
            for _ in range(chance.randrange(3)):
                checkpoint(state, log, committed, committed := committed + chance.randrange(1, 4))
            safe = len(log)
            checkpoint(state, log, committed, committed + chance.randrange(1, 6), commit=False)
            del log[chance.randint(safe, len(log)) :]


def overwritten(owner, log):
    with owner(log, 5) as old, owner(log, 5) as new:
        checkpoint(new, log, 5, 15)
        checkpoint(old, log, 5, 9, commit=False)
        checkpoint(new, log, 15, 16)
    return log, 16


def compacted(owner, log):
    with owner(log, 5) as killed:
        checkpoint(killed, log, 5, 9, commit=False)
    return log.compacted(), 5


@pytest.mark.parametrize("failure", [overwritten, compacted])
def test_a_wrong_restore_is_noticed_once(owner, failure):
    with owner(log := Changelog(), 0) as first:
        checkpoint(first, log, 0, 5)
    log, committed = failure(owner, log)
    for _ in range(2):  # a restart before it is reported does not hide it
        with owner(log, committed, folder=0) as state:
            assert state.get_many(KEYS) != exact(committed) and state.damaged
    with owner(log, committed, folder=0) as state:
        checkpoint(state, log, committed, 20)
        assert not state.damaged
    with owner(log, 20) as later:
        assert not later.damaged


def test_entries_of_format_1_are_read_and_raise_no_alarm(owner):
    offsets = json.dumps({"by-id": 0}).encode()
    headers = {"__column_family__": b"default", "__processed_tp_offsets__": offsets}
    log = Changelog((b"j|" + key, b"\x91\x01", headers) for key in KEYS)
    with owner(log, 1) as state:
        assert state.get_many(KEYS) == [b"\x91\x01"] * len(KEYS) and not state.damaged
        checkpoint(state, log, 1, 3)
        expected = state.get_many(KEYS)
    with owner(log, 3) as state:
        assert state.get_many(KEYS) == expected and not state.damaged
