import base64
import json
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from monitor.config.load import parse
from tests.deploy.tools import EXAMPLE, TRICKY, pairs, parses, tool
from tests.support.basics import EVALMON, ROOT, eventually
from tests.support.servers import Service

CHART = ROOT / "deploy/helm/evalmon"
WORKERS = ROOT / "deploy/compose/monitor.workers.yaml"
IMAGE = "--set=image.repository=example/evalmon"
MONITORING = [
    f"--set={part}.enabled=true" for part in ("serviceMonitor", "prometheusRule", "dashboards")
]
EVERYTHING = [
    f"--set-file=config={WORKERS}",
    "--set=workers.replicas=2,storage.className=fast,podAnnotations.team=ml,nodeSelector.disk=ssd",
    '--set-json=env=[{"name": "A", "value": "b"}]',
    '--set-json=volumes=[{"name": "ca", "secret": {"secretName": "ca"}}]',
    '--set-json=volumeMounts=[{"name": "ca", "mountPath": "/etc/ca"}]',
]


def render(*flags, release="prod"):
    text = tool("helm", "template", release, CHART, "--namespace=ml", IMAGE, *flags)
    return {(d["kind"], d["metadata"]["name"]): d for d in yaml.safe_load_all(text) if d}


def mounted(objects, pod):
    """The files that ConfigMaps and Secrets put in a pod's container."""
    volumes, files = {volume["name"]: volume for volume in pod["volumes"]}, {}
    for mount in pod["containers"][0]["volumeMounts"]:
        volume, data = volumes.get(mount["name"], {}), {}
        if "configMap" in volume:
            data = objects["ConfigMap", volume["configMap"]["name"]]["data"]
        elif secret := objects.get(("Secret", volume.get("secret", {}).get("secretName"))):
            data = {key: base64.b64decode(text).decode() for key, text in secret["data"].items()}
        files |= {f"{mount['mountPath']}/{key}": text for key, text in data.items()}
    return files


def test_the_chart_passes_lint():
    assert "0 chart(s) failed" in tool("helm", "lint", "--strict", CHART, IMAGE, *MONITORING)


@pytest.mark.parametrize(("flags", "sets"), [(MONITORING, 1), (EVERYTHING, 2)])
def test_the_objects_are_valid_and_every_file_that_they_name_is_mounted(flags, sets):
    objects = render(*flags)
    for found in objects.values():
        if not found["apiVersion"].startswith("monitoring.coreos.com"):
            kubernetes_validate.validate(found, "1.32", strict=True)
    specs = [found["spec"] for found in objects.values() if found["kind"] == "StatefulSet"]
    assert len(specs) == sets
    for spec in specs:
        pod, labels = spec["template"]["spec"], spec["template"]["metadata"]["labels"]
        (container,) = pod["containers"]
        # Otherwise a corrected upgrade waits for ever on the pod that it is meant to replace.
        assert spec["podManagementPolicy"] == "Parallel"
        assert parses(container["args"])
        paths = [
            word.rpartition("=")[2] for word in container.get("command", []) + container["args"]
        ]
        assert {path for path in paths if path.startswith("/etc/")} <= set(mounted(objects, pod))
        volumes = {v["name"] for v in pod["volumes"]}
        volumes |= {claim["metadata"]["name"] for claim in spec["volumeClaimTemplates"]}
        assert {mount["name"] for mount in container["volumeMounts"]} == volumes
        served = objects["Service", "prod-evalmon"]["spec"]["selector"].items() <= labels.items()
        assert served == (container["args"][0] == "serve")


def test_the_rules_are_for_the_job_that_the_service_monitor_makes(tmp_path):
    objects = render(*MONITORING, "--set=tokens.existingSecret=mine")
    monitor, service = (objects[kind, "prod-evalmon"] for kind in ("ServiceMonitor", "Service"))
    (endpoint,) = monitor["spec"]["endpoints"]
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assert endpoint["authorization"]["credentials"] == {"name": "mine", "key": "read"}
    assert ("Secret", "prod-evalmon") not in objects

    job, spec = endpoint["relabelings"][0]["replacement"], objects["PrometheusRule", "prod-evalmon"]
    rules = [rule for group in spec["spec"]["groups"] for rule in group["rules"]]
    assert all(f'job="{job}"' in r["expr"] and 'job="evalmon"' not in r["expr"] for r in rules)
    for alert in (rule for rule in rules if "alert" in rule):
        assert alert["labels"]["namespace"] == "ml"
        assert alert["annotations"]["runbook_url"].startswith("http://prod-evalmon.ml.svc:8750/")
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec["spec"]))
    assert f"{len(rules)} rules found" in tool("promtool", "check", "rules", tmp_path / "rules.yml")
    for kind in ("quality", "fleet", "health"):
        (text,) = objects["ConfigMap", f"prod-evalmon-{kind}"]["data"].values()
        assert json.loads(text)["uid"] == f"evalmon-{kind}"
        assert json.loads(text)["links"][0]["url"].startswith("http://prod-evalmon.ml.svc:8750/?")


def test_a_config_arrives_as_it_was_typed(tmp_path):
    classes = json.dumps(TRICKY, ensure_ascii=False).replace("\x7f", "")[:-1] + ", no, 007]"
    text = f"models:\n  m:\n    classes: {classes}\n    windows: {{all: {{lifetime: true}}}}\n"
    (tmp_path / "monitor.yaml").write_text(text)
    objects = render(f"--set-file=config={tmp_path / 'monitor.yaml'}")
    arrived = objects["ConfigMap", "prod-evalmon"]["data"]["monitor.yaml"]
    assert arrived == text
    assert "no" in parse(arrived).models["m"].classes


def test_a_long_release_name_leaves_room_for_the_pods_labels():
    objects = render(*EVERYTHING, release="x" * 53)
    assert max(len(name) for kind, name in objects if kind == "StatefulSet") == 52


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ([], "set image.repository"),
        ([IMAGE, "--set=workers.replicas=1"], "changes_topic"),
        ([IMAGE, f"--set-file=config={EXAMPLE}", MONITORING[1]], "--set-file prometheusRule.rules"),
        ([IMAGE, f"--set-file=config={EXAMPLE}", MONITORING[2]], "--set-file dashboards.quality"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_fix(flags, fix):
    assert fix in tool("helm", "template", CHART, *flags, fails=True)


@pytest.mark.parametrize("has_admin_token", [True, False])
def test_the_pods_command_passes_its_probes_and_follows_its_files(tmp_path, has_admin_token):
    objects = render()
    pod = objects["StatefulSet", "prod-evalmon"]["spec"]["template"]["spec"]
    (container,), files = pod["containers"], mounted(objects, pod)

    def here(word):
        return word.replace("/etc/", f"{tmp_path}/").replace("/var/lib/", f"{tmp_path}/state/")

    def put(path, text):
        new = Path(here(path) + ".new")
        new.parent.mkdir(exist_ok=True)
        new.write_text(text)
        new.replace(here(path))

    def models(token):
        return service.http.get("/api/v1/models", headers={"Authorization": f"Bearer {token}"})

    def backup(token):
        return service.http.post("/api/v1/backup", headers={"Authorization": f"Bearer {token}"})

    class Pod(Service):
        def command(self):
            args = [here(word).replace("0.0.0.0:8750", self.address) for word in container["args"]]
            return [EVALMON[0], here(container["command"][1]), *EVALMON, *args]

    if not has_admin_token:
        del files["/etc/evalmon-tokens/admin"]
    for path, text in files.items():
        put(path, text)
    with Pod(tmp_path / "pod", "") as service:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert service.http.get(container[probe]["httpGet"]["path"]).status_code == 200
        write = {"Authorization": f"Bearer {files['/etc/evalmon-tokens/write']}"}
        assert service.post(pairs(hits=1)).status_code == 401
        assert service.post(pairs(hits=1), headers=write).status_code == 200
        assert backup(files["/etc/evalmon-tokens/write"]).status_code in (401, 403)
        if has_admin_token:
            assert backup(files["/etc/evalmon-tokens/admin"]).status_code == 200
            put("/etc/evalmon-tokens/admin", "rotated-admin")
            eventually(lambda: backup("rotated-admin").is_success)

        put("/etc/evalmon-tokens/read", "rotated")
        eventually(lambda: models("rotated").is_success)
        put("/etc/evalmon/monitor.yaml", EXAMPLE.read_text().replace("recent:", "latest:"))
        eventually(lambda: "latest" in models("rotated").json()["models"][0]["windows"])
        assert service.stop() == 0


def test_the_steps_for_growing_a_volume_name_what_the_chart_makes():
    steps = (ROOT / "docs/reference/deployment.md").read_text().partition("### Growing a volume")[2]
    sizes = "--set=storage.size=50Gi,workers.storage.size=50Gi"
    sets = [
        o
        for o in render(*EVERYTHING, sizes, release="evalmon").values()
        if "replicas" in o.get("spec", {})
    ]
    assert len(sets) == 2
    for found in sets:
        (claim,) = found["spec"]["volumeClaimTemplates"]
        assert f"{claim['metadata']['name']}-{found['metadata']['name']}-" in steps
        assert json.dumps({"spec": {"resources": claim["spec"]["resources"]}}) in steps
