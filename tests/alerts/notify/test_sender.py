import asyncio
import logging
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest

from monitor.alerts.notify import outbox, sender
from monitor.alerts.notify.post import NotificationError, post, target
from monitor.config.sections.notify import NotifyConfig, by_name
from tests.support.alerting import Rig, pairs, with_rules
from tests.support.basics import free_port
from tests.support.servers import Webhook

FORMAT_1 = Path(__file__).with_name("format_1.msgpack").read_bytes()
LOW = {
    "metric": "recall",
    "window": "w",
    "below": 0.5,
    "min_support": 1,
    "labels": {"severity": "page"},
}
HOOK, MANAGER = {"webhook": "http://127.0.0.1:1/"}, {"alertmanager": "http://127.0.0.1:1"}


def data(*receivers, rule=LOW):
    return with_rules(rule, top={"notify": list(receivers)}, windows={"w": {"last": 1}})


class OutboxRig(Rig):
    """An outbox and its first receiver's sender, with the network left out."""

    def __init__(self, folder, *receivers):
        super().__init__(data(*receivers), folder)
        self.bodies, self.attempts, self.error = [], [], None
        self.name, self.receiver = next(iter(by_name(self.engine.config.notify).items()))
        self.sender = sender.NotificationSender(self.name, lambda: self.now)

    def wait(self, seconds):
        self.now += seconds
        self.engine.evaluate(self.now)
        receivers, snapshot = by_name(self.engine.config.notify), self.engine.snapshot(self.now)
        outbox.record(self.state.database, receivers, snapshot, self.engine.alerts.explain)
        self.state.commit()

    async def _post(self, receiver, body):
        self.attempts.append(self.now)
        if self.error:
            raise self.error
        self.bodies.append(body)

    def pending(self):
        queues = outbox.update_queues(self.state.database, self.sender.done).items()
        return {
            name: [o.notification.state for o in a.pending.values()]
            for name, a in queues
            if a.pending
        }

    def deliver(self, after=0):
        self.now += after
        queues = outbox.update_queues(self.state.database, self.sender.done)
        self.sender.queue = queues.get(self.name, outbox.ReceiverQueue())
        with patch.object(sender, "post", self._post):
            asyncio.run(self.sender.deliver(self.receiver, None, 60))


def test_retries_back_off_and_keep_the_order(tmp_path):
    rig = OutboxRig(tmp_path, HOOK)
    rig.send(pairs(0, 1)), rig.send(pairs(1))
    rig.error, start = NotificationError("down"), rig.now
    for second in range(200):
        rig.deliver(after=min(second, 1))
    assert [time - start for time in rig.attempts] == [0, 1, 3, 7, 15, 31, 63, 123, 183]
    rig.error = None
    rig.deliver(after=60), rig.deliver(after=60)
    assert [body["state"] for body in rig.bodies] == ["firing", "resolved"]
    assert (rig.sender.sent, rig.sender.failed, rig.pending()) == (2, 9, {})


def test_a_receiver_that_asks_for_a_pause_gets_it(tmp_path):
    rig = OutboxRig(tmp_path, HOOK)
    rig.send(pairs(0, 1))
    rig.error = NotificationError("429", retry_after="30")
    rig.deliver(), rig.deliver(after=29), rig.deliver(after=1)
    assert len(rig.attempts) == 2


def test_what_cannot_be_delivered_is_dropped_and_counted(tmp_path, monkeypatch):
    rig = OutboxRig(tmp_path, HOOK)
    rig.send(pairs(0, 1))
    rig.error = NotificationError("400", final=True)
    rig.deliver()
    assert (rig.sender.dropped, rig.pending()) == (1, {})
    monkeypatch.setattr(sender, "MAX_PENDING", 1)
    rig.error = NotificationError("down")
    rig.send(pairs(1)), rig.send(pairs(0, 1)), rig.deliver()
    assert (rig.sender.dropped, rig.pending()) == (2, {"webhook": ["firing"]})
    rig.deliver(after=86401)
    assert (rig.sender.dropped, rig.pending()) == (3, {})


def test_alertmanager_is_reminded_only_while_the_alert_fires(tmp_path):
    rig = OutboxRig(tmp_path, MANAGER)
    rig.send(pairs(0, 1)), rig.deliver()
    sent = len(rig.bodies)
    rig.deliver(after=59), rig.deliver(after=1)
    assert len(rig.bodies) == sent + 1
    assert rig.bodies[-1][0]["endsAt"] > rig.bodies[0][0]["endsAt"]
    rig.send(pairs(1)), rig.deliver(), rig.deliver(after=600)
    assert len(rig.bodies) == sent + 2


def test_each_receiver_is_sent_what_it_matches_once_and_across_a_restart(tmp_path):
    other_version, pages = (HOOK | {"match": m} for m in ({"version": "v2"}, {"severity": "page"}))
    rig = OutboxRig(tmp_path, HOOK, other_version, pages)
    rig.send(pairs(0, 1)), rig.wait(15), rig.restart(), rig.wait(15)
    assert rig.pending() == {"webhook": ["firing"], "webhook-3": ["firing"]}


def test_a_reload_tells_a_new_receiver_and_ends_the_alert_under_its_old_labels(tmp_path):
    rig = OutboxRig(tmp_path, HOOK)
    rig.send(pairs(0, 1))
    rig.reload(data(HOOK, MANAGER, rule=LOW | {"labels": {"severity": "ticket"}}))
    assert rig.pending() == {
        "webhook": ["firing", "resolved", "firing"],
        "alertmanager": ["firing"],
    }
    rig.deliver()
    assert [body["labels"]["severity"] for body in rig.bodies] == ["page", "page", "ticket"]


def test_notifications_stay_with_their_receivers_when_those_are_reordered(tmp_path):
    ours, theirs = HOOK, {"webhook": "http://127.0.0.1:1/theirs", "match": {"version": "v2"}}
    rig = OutboxRig(tmp_path, ours, theirs)
    rig.send(pairs(0, 1))
    rig.reload(data(theirs, ours))
    assert rig.pending() == {"webhook-2": ["firing"]}
    rig.reload(data(theirs, {"webhook": "http://127.0.0.1:1/corrected"}))
    assert rig.pending() == {"webhook-2": ["firing"]}
    rig.reload(data({"webhook": "http://127.0.0.1:1/corrected"}, theirs))
    rig.reload(data(theirs))
    assert "webhook" not in rig.pending()


def test_no_url_reaches_a_log_or_an_error(caplog):
    caplog.set_level(logging.DEBUG)

    def failure(url):
        with pytest.raises(NotificationError) as caught:
            asyncio.run(post(NotifyConfig(webhook=url), {}))
        return str(caught.value), caught.value.final

    with Webhook() as hook:
        asyncio.run(post(NotifyConfig(webhook=f"{hook.url}/s3cret"), {"a": 1}))
        hook.status = 503
        assert failure(f"{hook.url}/s3cret") == ("it answered 503", False)
        hook.status = 400
        assert failure(f"{hook.url}/s3cret") == ("it answered 400", True)
    assert failure(f"http://u:s3cret@127.0.0.1:{free_port()}/s3cret") == (
        "Connection refused",
        False,
    )
    assert hook.bodies == [{"a": 1}]
    assert "s3cret" not in caplog.text


def test_secrets_are_read_afresh_for_each_request(tmp_path, monkeypatch):
    monkeypatch.setenv("MANAGER", "http://127.0.0.1:1/prefix/")
    receiver = NotifyConfig(alertmanager={"env": "MANAGER"}, token={"file": str(tmp_path / "t")})
    for token in ("one", "two"):
        (tmp_path / "t").write_text(token + "\n")
        url, headers = target(receiver)
        assert (url.path, headers["authorization"]) == ("/prefix/api/v2/alerts", f"Bearer {token}")


def test_a_notification_stored_by_data_format_1_is_delivered(tmp_path):
    rig = OutboxRig(tmp_path, HOOK)
    entry = msgspec.msgpack.decode(FORMAT_1, type=outbox.PendingNotification)
    rig.now = entry.since
    with patch.object(outbox, "update_queues") as queues:
        queues.return_value = {rig.name: outbox.ReceiverQueue({b"1": entry})}
        rig.deliver()
    assert [(body["state"], body["labels"]["severity"]) for body in rig.bodies] == [
        ("firing", "page")
    ]


def test_a_receiver_is_failing_until_any_request_works(tmp_path):
    rig = OutboxRig(tmp_path, MANAGER)
    rig.send(pairs(0, 1)), rig.deliver()
    rig.error = NotificationError("down")
    for _ in range(30):
        rig.deliver(after=60)
        assert rig.sender.failing
    rig.error = None
    rig.deliver(after=60)
    assert (rig.sender.failing, rig.sender.sent) == (False, 1)


def test_a_refusal_that_gets_no_retry_is_failing_for_15_minutes(tmp_path):
    rig = OutboxRig(tmp_path, HOOK)
    rig.error = NotificationError("400", final=True)
    rig.send(pairs(0, 1)), rig.deliver(), rig.deliver(after=899)
    assert rig.sender.failing
    rig.deliver(after=1)
    assert not rig.sender.failing
