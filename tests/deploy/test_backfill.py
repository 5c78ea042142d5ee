import json
import re
import time

import yaml
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from monitor.config.load import validate
from monitor.output import grafana as dashboards
from tests.deploy.tools import pairs, tool
from tests.deploy.viewer import Viewer
from tests.support.basics import ROOT, program, run
from tests.support.servers import Prometheus

MODEL = {"classes": ["legit", "fraud"], "positive": "fraud", "windows": {"w": {"last": 10}}}
RULE = {
    "name": "Low",
    "model": "fraud",
    "metric": "recall",
    "window": "w",
    "below": 0.7,
    "min_support": 1,
}
CONFIG = {"models": {"fraud": MODEL | {"segments": ["country"]}, "other": MODEL}, "alerts": [RULE]}
DAY = 86400


def test_the_documented_backfill_makes_few_blocks_and_fills_the_dashboards(tmp_path):
    program("promtool")  # before the replay, which takes seconds
    start = time.time() // DAY * DAY - 40 * DAY
    events = [
        row | {"model": model, "version": "v1", "country": "de", "timestamp": start + 3600 * hour}
        for hour in range(13)
        for model in CONFIG["models"]
        for row in pairs(hits=3, misses=2, false_alarms=1, passes=4)
    ]
    (tmp_path / "events.parquet").write_text(json.dumps(events))  # the content gives the format
    (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(CONFIG))
    server = Prometheus(tmp_path / "prometheus", flags=["--storage.tsdb.retention.time=1y"])
    docs = (ROOT / "docs/reference/replay.md").read_text()
    replay, load = re.search(r"evalmon (replay .*--openmetrics.*)\npromtool (.*)", docs).groups()
    done = run(*replay.replace("--job evalmon", "--job ml/prod").split(), cwd=tmp_path)
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    assert list(text_string_to_metric_families((tmp_path / "history.om").read_text()))
    tool("promtool", *load.split()[:-1], server.data, cwd=tmp_path)
    assert len(list(server.data.glob("*/meta.json"))) <= 2  # by default there would be seven
    empty = set()
    with server:
        for kind in ("fleet", "quality"):
            board = json.loads(dashboards.document(validate(CONFIG), kind))
            viewer = Viewer(server, board, time=start + 6 * 3600 + 420)
            assert viewer.options("job") == ["ml/prod"]
            empty |= viewer.empty()
        assert viewer.read("Recall", 0) == {(): 0.6}
    # These events have no scores, and so no estimates. Nothing is adjusted or withheld.
    # Only a running service ranks the models that need attention.
    expected = "estimated|_warning|adjusted|withheld|label_replace| unless |attention_rank"
    assert {query for query in empty if not re.search(expected, query)} == set()
