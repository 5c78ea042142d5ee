"""The Compose stack and the systemd unit, as far as they go with no engine and no systemd."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from monitor.config.load import load
from tests.deploy.tools import EXAMPLE, parses, tool
from tests.support.basics import ROOT, program

FOLDER = ROOT / "deploy/compose"
BIN = Path(sys.executable).parent
CONFIG = "/etc/evalmon/monitor.yaml"


def stack(*files, **environment):
    flags = [word for file in ("compose.yaml", *files) for word in ("-f", FOLDER / file)]
    text = tool("docker-compose", *flags, "config", "--format", "json", env=environment)
    return json.loads(text)["services"]


def mounts(service):
    return {volume["target"]: volume["source"] for volume in service.get("volumes", ())}


@pytest.mark.parametrize("files", [(), ("compose.workers.yaml",)])
def test_the_stack_is_valid_pinned_and_on_loopback(files):
    for service in stack(*files).values():
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or Path(volume["source"]).is_file()
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]).is_file()
            assert service.get("entrypoint") or parses(service["command"])
        else:
            assert service["image"].partition(":")[2].lstrip("v").count(".") == 2


def test_workers_and_the_monitor_share_a_config_that_names_the_broker():
    services = stack("compose.workers.yaml")
    (config,) = {mounts(services[name])[CONFIG] for name in ("evalmon", "worker", "generate")}
    source = load(config).sources[0].kafka
    assert f"//{source.brokers}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"--topic={source.topics[0]}" in services["topic"]["command"]
    assert source.changes_topic


def test_prometheus_and_grafana_find_what_is_generated_from_a_users_config(tmp_path):
    services = stack(EVALMON_CONFIG=str(EXAMPLE))
    generate = services["generate"]
    script = generate["command"][0].replace(CONFIG, shlex.quote(mounts(generate)[CONFIG]))
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([*generate["entrypoint"], script], cwd=tmp_path, env=environment, check=True)

    def here(text):
        return text.replace("/generated", str(tmp_path))

    for reader in ("prometheus", "grafana"):
        assert mounts(services[reader])["/generated"] == mounts(generate)["/var/lib/evalmon"]
    (tmp_path / "prometheus").write_text(here((FOLDER / "prometheus.yml").read_text()))
    assert "rules found" in tool("promtool", "check", "config", tmp_path / "prometheus")
    assert "http://127.0.0.1:8750/page/runbooks#" in (tmp_path / "rules.yml").read_text()
    provider = yaml.safe_load(here((FOLDER / "grafana-dashboards.yml").read_text()))["providers"][0]
    home = here(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert Path(home) in Path(provider["options"]["path"]).iterdir()
    assert "RecallFalling" in Path(home).read_text()
    assert services["grafana"]["environment"]["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    for path in Path(provider["options"]["path"]).iterdir():
        links = json.loads(path.read_text())["links"]
        assert "dashboards" in [link["type"] for link in links]
        assert "inControlsMenu" not in path.read_text()  # where Grafana 12 may not draw a link


def test_alertmanagers_config_is_valid():
    assert "SUCCESS" in tool("amtool", "check-config", FOLDER / "alertmanager.yml")


def test_the_image_runs_a_real_command_on_files_that_are_in_its_context():
    lines = [line.partition(" ") for line in (ROOT / "deploy/Dockerfile").read_text().splitlines()]
    assert parses(json.loads(next(rest for word, _, rest in lines if word == "CMD")))
    copied = [
        rest.split()[:-1] for word, _, rest in lines if word == "COPY" and "--from" not in rest
    ]
    let_in = (ROOT / ".dockerignore").read_text().splitlines()
    assert copied
    for name in (name for names in copied for name in names):
        assert (ROOT / name).exists()
        assert f"!{name}" in let_in


def test_the_systemd_unit_is_valid(tmp_path):
    unit = (ROOT / "deploy/systemd/evalmon.service").read_text()
    commands = [line.split() for line in unit.splitlines() if "=/opt/evalmon/bin/" in line]
    assert [parses(command[1:]) for command in commands] == [True, True]
    (tmp_path / "evalmon.service").write_text(unit.replace("/opt/evalmon/bin", str(BIN)))
    command = [program("systemd-analyze"), "verify", tmp_path / "evalmon.service"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    # An unknown key is only a warning.
    assert done.returncode == 0
    assert "evalmon.service" not in done.stdout + done.stderr
