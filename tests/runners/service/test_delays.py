"""The route of the learned delays, after a stop and after a kill."""

import time

import pytest

from tests.support.delayed import DAY, MODEL, START, WINDOWS, between, events
from tests.support.monitors import config
from tests.support.servers import Service, ServiceInThread


@pytest.mark.parametrize("service_type", [ServiceInThread, Service], ids=["stopped", "killed"])
def test_a_backfill_can_be_read_after_a_restart(tmp_path, service_type):
    columns = between(events(60), 0, 60)
    columns["timestamp"] += time.time() - (START + 60 * DAY)
    rows = zip(*(own.tolist() for own in columns.values()), strict=True)
    with service_type(tmp_path, config(**MODEL, windows=WINDOWS)) as service:
        service.post([dict(zip(columns, row, strict=True)) for row in rows])
        service.restart()
        delays = service.http.get("/api/v1/models/m/delays").json()
        report = service.http.get("/api/v1/models/m/windows/now").json()
        assert service.http.get("/api/v1/models/m/delays?version=9").status_code == 404
    assert delays == report["delays"]
    assert delays["per_class"]["fraud"]["arrived"][-1]["recall"] == pytest.approx(0.8, abs=0.01)
    assert report["per_class"]["fraud"]["recall"] == pytest.approx(0.8, abs=0.02)
