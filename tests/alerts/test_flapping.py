"""What a receiver hears when an alert comes and goes."""

import pytest

from monitor.alerts.notify import outbox
from monitor.config.sections.notify import by_name
from monitor.engine import lifecycle
from tests.support.alerting import START, Rig, pairs, with_rules

LOW = {"metric": "recall", "window": "w", "below": 0.5, "min_support": 1}
HOUR = {"duration": "1h"}


def config(window, rule=LOW):
    top = {"notify": [{"webhook": "http://127.0.0.1:1/"}]}
    return with_rules(rule, top=top, windows={"w": window})


class ReceiverRig(Rig):
    def wait(self, seconds):
        state, engine = super().wait(seconds), self.engine
        receivers, snapshot = by_name(engine.config.notify), engine.snapshot(self.now)
        outbox.record(self.state.database, receivers, snapshot, engine.alerts.explain)
        self.state.commit()
        return state

    @property
    def notifications(self):
        queues = outbox.update_queues(self.state.database, []).values()
        return [entry.notification for queue in queues for entry in queue.pending.values()]

    @property
    def heard(self):
        return [notification.state for notification in self.notifications]

    def after(self, seconds, records):
        self.now += seconds
        return self.send(records)


def test_firing_again_within_the_span_is_one_incident_and_never_looks_resolved(tmp_path):
    rig = ReceiverRig(config(HOUR), tmp_path)
    states = [rig.send(pairs(0, 1))]
    for _ in range(3):
        states.append(rig.after(60, pairs(2)))
        rig.restart(after=60)
        states.append(rig.send(pairs(0, 2)))
    assert states == ["firing", *["ok", "firing"] * 3]
    rig.wait(86400)
    (incident,) = rig.engine.alerts.incidents.newest_first()
    assert (incident.alert.since, incident.end, rig.alert.since) == (START, None, START)
    assert rig.heard == ["firing"]


@pytest.mark.parametrize(
    ("window", "span"),
    [
        (HOUR, 3600),
        # In these, the incident's 10 pairs came in 100 seconds.
        ({"last": 12}, 120),
        ({"lifetime": True}, 150),
    ],
)
def test_a_receiver_hears_of_a_recovery_once_it_has_lasted_the_span(tmp_path, window, span):
    rig = ReceiverRig(config(window), tmp_path)
    assert [rig.send(pairs(0, 5)), rig.after(100, pairs(10))] == ["firing", "ok"]
    rig.wait(span - 1)
    assert rig.heard == ["firing"] and rig.alert.recovering
    rig.wait(1)
    assert rig.heard == ["firing", "resolved"] and not rig.alert.recovering
    assert "is back at" in rig.notifications[-1].finding.description
    rig.send(pairs(0, 30))
    assert rig.heard == ["firing", "resolved", "firing"]
    assert len(rig.engine.alerts.incidents.newest_first()) == 2


def test_a_relapse_that_is_still_waiting_out_its_for_is_not_called_resolved(tmp_path):
    rig = ReceiverRig(config(HOUR, LOW | {"for": "10m"}), tmp_path)
    rig.send(pairs(0, 1))
    assert [rig.wait(600), rig.send(pairs(5))] == ["firing", "ok"]
    states = [rig.after(3400, pairs(0, 9)), rig.wait(300), rig.wait(300)]
    assert (states, rig.heard) == (["pending", "pending", "firing"], ["firing"])


@pytest.mark.parametrize("action", ["retire", "remove the rule"])
def test_a_recovery_is_announced_at_once_when_its_alert_goes_away(tmp_path, action):
    rig = ReceiverRig(config(HOUR), tmp_path)
    rig.send(pairs(0, 1, version="v")), rig.after(60, pairs(5, version="v"))
    if action == "retire":
        lifecycle.retire(rig.engine, "m", "v")
        rig.wait(0)
    else:
        rig.reload(config(HOUR) | {"alerts": []})
    assert rig.heard == ["firing", "resolved"]


def test_the_end_of_a_silence_is_announced_at_once(tmp_path):
    rig = ReceiverRig(config(HOUR, {"no_predictions_for": "1h"}), tmp_path)
    rig.wait(3600), rig.send(pairs(1))
    assert rig.heard == ["firing", "resolved"]
