import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.load import load, validate
from monitor.core.errors import ConfigError, StorageError
from monitor.core.storage import keys, rocks
from monitor.core.storage.store import MemoryStore
from monitor.engine.durable import DurableEngine
from monitor.events.row_errors import Receipt
from monitor.events.table import Columns, Records
from monitor.runners.service import receipts
from tests.support.monitors import config

NOW = 1_800_000_000
FIXTURES = Path(__file__).parent / "formats"


def opened(path, settings=None, now=NOW):
    return closing(DurableEngine(path, validate(settings or config()), now))


def send(state, *records, now=NOW):
    assert state.engine.apply(Records(records), now).clean
    state.commit()


def test_format_1_opens_whole(tmp_path):
    """The fixture stands for users' data, so it is never rewritten. 1.yaml says what it holds."""
    shutil.copytree(FIXTURES / "1", tmp_path / "data")
    with closing(DurableEngine(tmp_path / "data", load(FIXTURES / "1.yaml"), NOW + 60)) as state:
        assert state.engine.evaluate(NOW + 60) == []
        low, falling = state.engine.alerts.statuses
        assert (low.state, low.since) == ("firing", NOW) and falling.evidence > 0
        assert receipts.recall(state.database, b"first") == Receipt(5)
        later = [{"id": "waits", "actual": "b"}, {"id": "miss", "actual": "a"}]
        later.append({"id": "held", "score": 0.7, "version": "v1"})
        send(state, *(row | {"model": "m"} for row in later), now=NOW + 60)
        snapshot = state.engine.snapshot(NOW + 60)
        assert snapshot.model("other").report()["awaiting_outcome"] == 1
        model = snapshot.model("m")
        for window in ("last", "hour", "total"):
            assert model.report(window)["matrix"] == [[1, 1], [0, 2]]
            assert model.report(window, None, "s", "x")["matrix"] == [[1, 0], [0, 1]]
        assert model.report("total")["roc_auc"] == 1
        state.engine.advance(NOW + 7200)
        assert list(state.database.get([keys.of("m") + b"hit"])) == [None]


def test_a_newer_format_is_refused_untouched(tmp_path):
    (tmp_path / "FORMAT").write_text("evalmon 4\n")
    with pytest.raises(StorageError, match=r"format 4.*upgrade evalmon"):
        opened(tmp_path)
    assert os.listdir(tmp_path) == ["FORMAT"]


def test_a_model_left_out_of_the_config_is_there_when_it_returns(tmp_path, caplog):
    with opened(tmp_path) as state:
        send(state, {"id": 1, "prediction": 1})
    with opened(tmp_path, {"models": {"typo": config()["models"]["m"]}}) as state:
        assert "model 'm' is not in the config" in caplog.text
        state.configure(validate(config()))
        send(state, {"id": 1, "actual": 1})
        assert state.engine.snapshot(NOW).model().report()["matrix"] == [[0, 0], [0, 1]]


def test_stored_scores_are_not_read_as_another_classs(tmp_path):
    with opened(tmp_path) as state:
        send(state, {"score": 0.9, "actual": 1})
    with pytest.raises(ConfigError, match="`positive` cannot change"):
        opened(tmp_path, config(positive=0))


def test_edited_classes_and_segments_leave_stored_counts_their_meaning(tmp_path):
    with opened(tmp_path, config(classes=["a", "b", "old"], segments=["s"])) as state:
        send(state, {"id": 1, "prediction": "old", "s": "x"})
    with opened(tmp_path, config(classes=["b", "a"], segments=["t", "s"])) as state:
        send(state, {"id": 1, "actual": "a"}, {"id": 2, "prediction": "b", "actual": "b", "t": "x"})
        model = state.engine.snapshot(NOW).model()
    assert model.report()["classes"] == ["b", "a", "old"]
    assert model.report(segment="s", value="x")["matrix"] == [[0, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert model.report(segment="t", value="x")["matrix"] == [[1, 0, 0], [0, 0, 0], [0, 0, 0]]


def test_expired_ids_give_back_their_disk_space(tmp_path):
    settings = config(outcomes={"horizon": "1h"})
    with opened(tmp_path, settings) as state:
        ids = [os.urandom(16).hex() for _ in range(60_000)]
        state.engine.apply(Columns({"id": ids, "prediction": [1] * len(ids)}), NOW)
        state.commit()
        full = state.directory.size()
        while state.engine.next_due() <= NOW + 3600:
            state.engine.advance(NOW + 3600)
            state.commit()
        state.database.reclaim()
    assert state.directory.size() < full / 10


def test_receipts_are_forgotten_after_a_day(tmp_path):
    with opened(tmp_path) as state:
        receipts.remember(state.database, b"k", Receipt(1), NOW)
        for wait, kept in ((86399, Receipt(1)), (86400, None)):
            state.commit()
            receipts.expire(state.database, NOW + wait)
            assert receipts.recall(state.database, b"k") == kept


@settings(max_examples=25)
@given(st.lists(st.integers(0, 9) | st.sampled_from(["take", "commit"]), min_size=40, max_size=120))
def test_queues_on_disk_behave_as_those_in_memory(tmp_path_factory, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rocks, "_PAGE", 2)
        with closing(rocks.Database(tmp_path_factory.mktemp("db"))) as disk:
            memory = MemoryStore()
            disk.enqueue(b"r", 0, b"another queue's")
            for number, step in enumerate(steps + ["take"] * len(steps)):
                if step == "commit":
                    disk.commit()
                elif step != "take":
                    for store in (disk, memory):
                        store.enqueue(b"q", step, b"%d" % number)
                elif memory.earliest(b"q") is not None:
                    assert disk.dequeue(b"q") == memory.dequeue(b"q")
                assert disk.earliest(b"q") == memory.earliest(b"q")
