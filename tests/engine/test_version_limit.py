"""At `limits.versions`, a version that has stopped predicting gives up its place."""

import pytest

from monitor import InputError, Monitor
from tests.support.monitors import config

DAY = 86400


def limited(now):
    settings = config({"limits": {"versions": 3}}, outcomes={"horizon": "60d"})
    return Monitor(settings, clock=lambda: now[0])


def live(monitor):
    return monitor._snapshot().model("m").live_versions


def test_a_deploy_a_day_is_never_refused_and_late_outcomes_count():
    monitor = limited(now := [1.7e9])
    for day in range(10):
        for number in range(10):
            monitor.observe(id=f"{day}-{number}", prediction=1, version=f"v{day}")
        for earlier in range(day):
            monitor.observe(id=f"{earlier}-{day}", actual=1)
        now[0] += DAY
    assert live(monitor) == ["v7", "v8", "v9"]
    assert monitor.report(version="v0").to_dict()["pairs"] == 9
    monitor.observe(prediction=1, actual=1, version="v0")
    assert live(monitor) == ["v0", "v8", "v9"]


def test_versions_that_predicted_within_the_hour_keep_their_places():
    monitor = limited(now := [1.7e9])
    for version in "abc":
        monitor.observe(prediction=1, actual=1, version=version)
    now[0] += 3599
    with pytest.raises(InputError, match="limit of 3 live versions"):
        monitor.observe(prediction=1, actual=1, version="d")
