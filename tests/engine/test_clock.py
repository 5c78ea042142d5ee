"""A wrong system clock destroys nothing, and the rules work as soon as it is put right."""

import pytest

from monitor.config.load import validate
from monitor.core.clock import SystemClock
from monitor.engine.durable import DurableEngine
from monitor.events.table import Records
from monitor.output.prometheus import names
from monitor.output.prometheus.series import series_of
from tests.support.alerting import START, pairs, with_rules
from tests.support.fleet import Fleet

DAY = 86400
WINDOWS = {"hour": {"duration": "1h"}, "total": {"lifetime": True}}
CONFIG = validate(
    with_rules(
        {"metric": "recall", "window": "hour", "below": 0.5, "for": "1m", "min_support": 1},
        {"name": "Silent", "no_predictions_for": "5m"},
        windows=WINDOWS,
        outcomes={"horizon": "7d", "assume": {"class": 0, "after": "5d"}},
    )
)
JUMPS = pytest.mark.parametrize("jump", [600, 60 * DAY, -600, -60 * DAY])


class Service:
    """Its clock is `error` seconds ahead of the true time."""

    def __init__(self, folder):
        self.folder, self.true, self.error, self.state = folder, START, 0, None
        self.start()

    def start(self):
        if self.state:
            self.state.close()
        self.state = DurableEngine(self.folder, CONFIG, self.true + self.error, SystemClock())

    def send(self, rows):
        assert self.state.engine.apply(Records(rows), self.true + self.error).clean
        self.state.commit()

    def run(self, seconds):
        """Let time pass. A run of hours evaluates the rules only in its last ten minutes."""
        for left in reversed(range(seconds // 30)):
            self.true += 30
            engine = self.state.engine
            engine.advance(now := self.true + self.error)
            if now >= engine.next_evaluation and (seconds < 3600 or left < 20):
                engine.evaluate(now)
        self.state.commit()
        return {alert.name: alert.state for alert in self.state.engine.alerts.statuses}

    def snapshot(self):
        return self.state.engine.snapshot(self.true + self.error)

    def report(self, window):
        return self.snapshot().model("m").report(window)


@pytest.fixture
def service(tmp_path):
    found = Service(tmp_path)
    found.send([*pairs(hits=3), {"id": "a", "prediction": 1}])
    yield found
    found.state.close()


@JUMPS
@pytest.mark.parametrize("restart", [False, True])
def test_a_jump_that_is_put_right_loses_nothing(service, jump, restart):
    service.error = jump
    if restart:
        service.start()
    service.run(120)
    service.send([{"id": "b", "prediction": 1, "timestamp": service.true}])
    service.run(120)
    service.error = 0
    if restart:
        service.start()
    service.run(30)
    service.send([{"id": "a", "actual": 1}, {"id": "b", "actual": 1}])
    for window in WINDOWS:
        assert service.report(window)["matrix"] == [[0, 0], [0, 5]]
    assert service.report("total")["activity"]["assumed_outcomes"] == 0


@JUMPS
def test_rules_work_once_the_clock_is_put_right(service, jump):
    service.error = jump
    service.send(pairs(misses=9))
    service.run(30)
    service.error = 0
    service.send(pairs(misses=9))
    assert service.run(120) == {"A": "firing", "Silent": "ok"}
    assert service.run(300)["Silent"] == "firing"


def test_a_jump_is_logged_and_exported(service, caplog):
    service.error = 600
    series = series_of(service.snapshot())
    assert [value for *_, value in series.samples(names.CLOCK_JUMPS)] == [1]
    assert [value for *_, value in series.samples(names.CLOCK_DOUBTED)] == [600]
    assert "the clock jumped ahead by 600 s" in caplog.text


def test_real_downtime_is_believed_after_a_day_in_spite_of_restarts(service):
    service.true += 60 * DAY
    for _ in range(4):
        service.start()
        assert service.report("total")["activity"]["assumed_outcomes"] == 0
        service.run(DAY // 4 + 60)
    assert service.report("total")["activity"]["assumed_outcomes"] == 1


def test_an_id_from_before_downtime_is_believed_keeps_its_whole_horizon(service):
    service.true += 60 * DAY
    service.start()
    service.send([{"id": "b", "prediction": 0}])
    service.run(DAY + 60)
    service.send([{"id": "b", "actual": 1}])
    assert service.report("total")["matrix"][1] == [1, 3]


def test_workers_keep_their_ids():
    fleet = Fleet(CONFIG)
    fleet.send({"id": "a", "prediction": 1})
    now = fleet.now
    for time in (now + 60 * DAY, now + 30):
        fleet.now = time
        fleet.tick()
    fleet.send({"id": "a", "actual": 1})
    assert fleet.report()["matrix"] == [[0, 0], [0, 1]]
    assert fleet.report()["activity"]["assumed_outcomes"] == 0
