import gc

from monitor.counting.aggregators.aggregator import Aggregator
from tests.support.alerting import Rig, pairs, with_rules

WINDOWS = {"last": {"last": 100}, "week": {"duration": "7d"}, "total": {"lifetime": True}}
CONFIG = with_rules(
    {"metric": "recall", "falls_below": 0.5}, windows=WINDOWS, top={"retire_after": "1h"}
)


def in_memory():
    gc.collect()
    return sum(issubclass(type(each), Aggregator) for each in gc.get_objects())


def matrices(rig, version):
    model = rig.engine.snapshot(rig.now).model()
    return [model.report(window, version)["matrix"] for window in WINDOWS]


def test_they_leave_memory_and_can_still_be_read_and_corrected(tmp_path):
    for rig in (Rig(CONFIG), Rig(CONFIG, tmp_path)):
        before = in_memory()
        for version in range(30):
            rig.send(pairs(version, 1, version=version))
            rig.send([{"id": version, "prediction": 1, "version": version}])
            rig.wait(7200)
        if rig.state:
            rig.restart()
        assert in_memory() <= before
        assert matrices(rig, "7") == [[[0, 0], [1, 7]]] * 3
        rig.send([{"id": 7, "actual": 0}])
        assert matrices(rig, "7") == [[[0, 1], [1, 7]]] * 3
        rig.wait(8 * 86400)
        assert matrices(rig, "7") == [[[0, 1], [1, 7]], [[0, 0], [0, 0]], [[0, 1], [1, 7]]]
    rig.state.close()
