"""The one test of the quick tier that starts `evalmon serve` as a real process."""

import pytest

from tests.support.monitors import config
from tests.support.servers import Service


@pytest.mark.smoke
def test_the_service_starts_counts_answers_and_stops(tmp_path):
    events = [{"id": 1, "prediction": 1}, {"id": 1, "actual": 1}, {"prediction": 0, "actual": 1}]
    with Service(tmp_path, config()) as service:
        assert service.post(events).json()["accepted"] == 3
        assert service.report("m", "total")["matrix"] == [[0, 0], [1, 1]]
        assert service.metric("evalmon_recall_ratio", window="total", **{"class": "1"}) == 0.5
        assert service.http.get("/").status_code == 200
        assert service.stop() == 0
    assert "Traceback" not in service.log
