"""A terminal whose encoding lacks the letters of users' names."""

import io
import sys

import pytest

CONFIG = """
models: {模型: {windows: {all: {lifetime: true}}}}
alerts: [{name: Low, metric: recall, window: all, below: 0.5}]
"""


@pytest.mark.parametrize("command", ["check", "report events.csv", "replay events.csv"])
def test_names_are_escaped(command, evalmon, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "monitor.yaml").write_text(CONFIG, "utf-8")
    (tmp_path / "events.csv").write_text("timestamp,prediction,actual\n2024-01-01,0,1\n")
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        status, _, errors = evalmon(*command.split(), "--config=monitor.yaml")
    assert status == 0, errors
    assert rb"\u6a21\u578b" in terminal.buffer.getvalue()
