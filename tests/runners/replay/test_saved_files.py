import json

import pytest

from tests.support import saved

CONFIG = """
models:
  m: {segments: [city], windows: {w: {duration: 1d}}}
alerts:
  - {name: Low, metric: recall, window: w, below: 0.7, min_support: 1}
"""
FILES = saved.FILES | saved.BOOLEAN_FILES


@pytest.mark.parametrize("form", FILES)
def test_a_file_as_people_save_it_gives_the_clean_files_timeline(
    tmp_path, capfd, monkeypatch, form
):
    (tmp_path / "events").write_bytes(FILES[form])
    (tmp_path / "config.yaml").write_text(CONFIG)
    flags = ["--config", tmp_path / "config.yaml", "--format", "json"]
    status, output, _ = saved.command(capfd, monkeypatch, "replay", tmp_path / "events", *flags)
    timeline = [(t["time"], t["state"], t["value"]) for t in json.loads(output)["transitions"]]
    assert (status, json.loads(output)["events"]) == (0, len(saved.ROWS))
    assert timeline == [
        ("2024-03-04T12:30:00Z", "firing", 2 / 3),
        ("2024-03-04T15:30:00Z", "resolved", 3 / 4),
    ]
