"""The package works when it is installed into an empty environment, with only what it declares."""

import json
import subprocess
import sys
import venv

import pytest

from tests.support.basics import EVALMON, ROOT, program
from tests.support.monitors import config
from tests.support.servers import Service


def from_wheel(folder):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def from_git(_):
    program("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_demo_serve_and_report(tmp_path, monkeypatch, source):
    """The libraries come from the package index that pip is set up to use."""
    requirement, home = source(tmp_path), tmp_path / "env"
    venv.create(home, symlinks=True)
    python, evalmon = home / "bin/python", home / "bin/evalmon"
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def output(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def found(module):
        script = (
            f"import importlib.util as u; print(getattr(u.find_spec('{module}'), 'origin', ''))"
        )
        return output(python, "-c", script).strip()

    assert found("monitor") == found("numpy") == ""
    output(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement)
    assert found("monitor").startswith(str(home)) and found("numpy").startswith(str(home))
    assert found("sqlalchemy") == "", "an extra came unasked, so a missing dependency could hide"

    (tmp_path / "pairs.csv").write_text("prediction,actual\n1,1\n0,1\n")
    report = json.loads(output(evalmon, "report", "pairs.csv", "--format", "json"))
    assert report["per_class"]["1"]["recall"] == 0.5

    class Installed(Service):
        def command(self):
            return [evalmon, *super().command()[len(EVALMON) :]]

    with Installed(tmp_path / "service", config()) as service:
        output(evalmon, "send", "pairs.csv", "--url", service.url)
        assert service.report("m", "total")["matrix"] == report["matrix"]
        assert service.http.get("/").status_code == 200

    if source is from_git:  # pip makes the same wheel of it, and the demo takes most of a minute
        return
    story = output(evalmon, "demo", "--listen", "127.0.0.1:0")
    events = ["Live page: http://", "RecallLow ok", "Fault injected", "RecallLow firing"]
    events += ["client=mobile: 0.", "&segment=client&value=mobile"]
    assert sorted(events, key=story.index) == events
    assert "RecallLow ok" in story.partition("Fault mended")[2]
