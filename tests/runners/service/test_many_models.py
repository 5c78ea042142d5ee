"""A service with no config, and one with a file for each team."""

import pytest

from monitor.core.errors import ConfigError
from tests.support.alerting import pairs
from tests.support.basics import eventually, run
from tests.support.servers import ServiceInThread, Webhook


class WithoutConfig(ServiceInThread):
    def command(self):
        return [word for word in super().command() if word not in ("--config", self.config)]


def pairs_by_model(service, **options):
    models = service.http.get("/api/v1/models", **options).raise_for_status().json()["models"]
    return {model["name"]: service.report(model["name"], "total")["pairs"] for model in models}


def test_with_no_config_any_model_is_taken_and_survives_a_reload_and_a_backup(tmp_path):
    with WithoutConfig(tmp_path / "first", "", "--enable-reload") as service:
        for path in ("/", "/metrics", "/api/v1/alerts"):
            service.http.get(path).raise_for_status()
        assert pairs_by_model(service) == {}
        service.post(pairs(1) + pairs(2, model="a"))
        service.post(pairs(3), params={"model": "b"})
        service.post(pairs(3), params={"model": "c", "dry_run": True}).raise_for_status()
        service.http.post("/-/reload").raise_for_status()
        assert run("backup", "--url", service.url, tmp_path / "backup").returncode == 0
    assert run("restore", tmp_path / "backup", "--data", tmp_path / "second/data").returncode == 0
    with WithoutConfig(tmp_path / "second", "") as service:
        assert pairs_by_model(service) == {"default": 1, "a": 2, "b": 3}


def test_data_of_a_config_is_not_served_with_none(tmp_path):
    with ServiceInThread(tmp_path, "models: {fraud: }"):
        pass
    with pytest.raises(ConfigError, match="declares 'fraud': give that --config"):
        WithoutConfig(tmp_path, "").start()


def test_a_limited_token_makes_only_the_models_that_it_is_limited_to(tmp_path):
    (tokens := tmp_path / "tokens").write_text("risk models=risk_*\nall")
    risk = {"headers": {"Authorization": "Bearer risk"}}
    with WithoutConfig(tmp_path, "", "--write-token-file", tokens) as service:
        service.post(pairs(1, model="secret"), headers={"Authorization": "Bearer all"})
        rows = [row for name in ("risk_a", "spam", None) for row in pairs(1, model=name)]
        answer = service.post(rows, **risk)
        assert (answer.json()["accepted"], "secret" in answer.text) == (1, False)
        assert service.post(pairs(1), params={"model": "spam"}, **risk).status_code == 403
        assert service.post(pairs(1), params={"model": "risk_b"}, **risk).status_code == 200
        assert service.post(pairs(9000, model="spam"), **risk).json()["accepted"] == 0
        assert pairs_by_model(service) == {"secret": 1, "risk_a": 1, "risk_b": 1}


def test_a_default_alert_goes_to_its_team_or_else_to_everyone(tmp_path):
    def heard(hook):
        return {(body["labels"]["model"], body["labels"].get("team")) for body in hook.bodies}

    with Webhook() as risk, Webhook() as mail:
        config = f"""
            evaluation_interval: 100ms
            models: {{risk_*: {{labels: {{team: risk}}}}, "*": }}
            notify:
              - {{webhook: "{risk.url}", match: {{team: risk}}}}
              - {{webhook: "{mail.url}", match: {{model: [spam, mail_*]}}}}
        """
        with ServiceInThread(tmp_path, config, "--enable-admin") as service:
            names = ("risk_eu", "mail_eu", "stray")
            service.post([row for name in names for row in pairs(1, model=name)])
            eventually(lambda: len({alert["labels"]["model"] for alert in service.alerts()}) == 3)
            service.post([row for name in names for row in pairs(500, model=name, score=7)])
            eventually(lambda: len(heard(risk)) == len(heard(mail)) == 2, 20)
            forgotten = run("forget", "--url", service.url, "--model", "stray", "--all")
            assert forgotten.returncode == 0, forgotten.stderr
            eventually(lambda: risk.bodies[-1]["state"] == "resolved", 20)
            assert set(pairs_by_model(service)) == {"risk_eu", "mail_eu"}
    assert heard(risk) == {("risk_eu", "risk"), ("stray", None)}
    assert heard(mail) == {("mail_eu", None), ("stray", None)}


def test_an_edit_that_stored_counts_forbid_holds_up_no_other_team(tmp_path):
    (other := tmp_path / "other.yaml").write_text("models: {b: }")
    flags = ("--config", other, "--enable-reload")
    with ServiceInThread(tmp_path, "models: {a: }", *flags) as service:
        service.post(pairs(1, model="a"))
        service.write("monitor.yaml", "models: {a: {multilabel: true}}")
        other.write_text("models: {b: , c: }")
        answer = service.http.post("/-/reload")
        assert answer.status_code == 400 and "`multilabel` cannot change" in answer.text
        assert pairs_by_model(service) == {"a": 1, "b": 0, "c": 0}
