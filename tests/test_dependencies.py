"""What evalmon needs of its libraries. `.ci/lowest-versions` also runs this on their oldest."""

import io
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from rich.console import Console
from typer.main import get_command
from typer.testing import CliRunner
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from monitor.interfaces.cli.main import app
from monitor.runners.service.http.protocol import bounded_protocol
from tests.support.basics import ROOT

COMMANDS = [[name] for name in get_command(app).commands] + [["generate", "dashboard"]]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_each_command_gives_its_help_and_refuses_an_unknown_flag(command):
    helped = CliRunner().invoke(app, [*command, "--help"], catch_exceptions=False)
    assert helped.exit_code == 0 and "Usage:" in helped.output
    assert CliRunner().invoke(app, [*command, "--nonsense"], catch_exceptions=False).exit_code == 2


def test_uvicorn_is_pinned_and_has_every_method_that_the_protocol_overrides():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [pin] = (r for r in map(Requirement, project["dependencies"]) if r.name == "uvicorn")
    major, minor = map(int, version("uvicorn").split(".")[:2])
    assert f"{major}.{minor}" in pin.specifier and f"{major}.999" not in pin.specifier
    overridden = [name for name in vars(bounded_protocol(lambda: 1)) if not name.startswith("_")]
    assert overridden and set(overridden) <= set(vars(HttpToolsProtocol))


def test_rich_draws_the_demo():
    from monitor.interfaces.demo.screen import Screen

    report = {
        "pairs": 1200,
        "warnings": [],
        "per_class": {"phishing": {"precision": 1, "f1": None, "recall": 0.5}},
    }
    Console(file=(output := io.StringIO())).print(
        Screen({"name": "RecallLow", "state": "firing"}, {"all": report})
    )
    assert "1,200" in output.getvalue() and "RecallLow: firing" in output.getvalue()
