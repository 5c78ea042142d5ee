"""Format 2, as commit 0331f7b wrote it: see formats/make_2_full.py."""

import gzip
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest

from monitor.alerts.notify import outbox
from monitor.config.load import validate
from monitor.core.storage import keys
from monitor.core.storage.backups import restore
from monitor.engine.durable import DurableEngine
from monitor.events.table import Records

FIXTURE = Path(__file__).parent / "formats/2-full"
STORED = msgspec.msgpack.decode(gzip.decompress((FIXTURE / "state.msgpack.gz").read_bytes()))
CONFIG, NOW, EXPECTED = STORED["config"], STORED["now"], STORED["expected"]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The snapshot and the outbox, after a migration, a restart and the rest of the stream."""
    restore(FIXTURE / "backup.tar.gz", path := tmp_path_factory.mktemp("data"))
    DurableEngine(path, validate(CONFIG), NOW).close()
    assert (path / "FORMAT").read_text() == f"evalmon {keys.FORMAT}\n"
    with closing(DurableEngine(path, validate(CONFIG), NOW)) as state:
        pending = outbox.update_queues(state.database, ())["webhook"].pending
        assert state.engine.apply(Records(STORED["later"]), NOW).clean
        state.engine.evaluate(NOW)
        yield state.engine.snapshot(NOW), pending


def report_like(snapshot, old):
    where = old["window"], old["version"], old.get("segment"), old.get("value")
    return snapshot.model(old["model"]).report(*where)


def test_every_window_and_slice_goes_on_as_it_would_have(opened):
    for old in EXPECTED["reports"]:
        report = report_like(opened[0], old)
        for key in ("matrix", "awaiting_outcome", "roc_auc", "warming"):
            assert report.get(key) == old.get(key)
        assert old["activity"].items() <= report["activity"].items()


def test_history_has_every_pair(opened):
    for model in opened[0].models.values():
        history, lifetime = model.history("1"), model.versions["1"].lifetime.counts
        edges = [history.tiers.days, history.tiers.ceil(NOW + 1, 3600)]
        (counts,) = history.between(edges, None, True)
        assert np.array_equal(counts.keys, lifetime.keys)
        assert np.array_equal(counts.values, lifetime.values)


@pytest.mark.parametrize("where", [("delayed", "adjusted"), ("sampled", "total")])
def test_corrections_for_delay_and_for_sampling_need_no_time_to_learn_again(opened, where):
    old = next(old for old in EXPECTED["reports"] if (old["model"], old["window"]) == where)
    assert not np.allclose(old["adjusted_matrix"], old["matrix"], rtol=0.3)
    adjusted = report_like(opened[0], old)["adjusted_matrix"]
    assert np.allclose(adjusted, old["adjusted_matrix"], rtol=0.1)


def test_alerts_keep_their_states_and_the_outbox_its_notifications(opened):
    snapshot, pending = opened
    assert len(pending) == EXPECTED["pending"] > 0
    alerts = msgspec.json.decode(msgspec.json.encode(snapshot.alerts))
    for alert, old in zip(alerts, EXPECTED["alerts"], strict=True):
        for key in ("name", "state", "since"):
            assert alert[key] == old[key]
