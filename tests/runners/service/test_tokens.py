"""Every route against every token. The routes come from the service's own table of them."""

import pytest

from monitor.core.errors import ConfigError
from monitor.runners.service.http.access import Access
from monitor.runners.service.routes import endpoints
from tests.support.basics import eventually
from tests.support.servers import ServiceInThread

MISS = {"prediction": 0, "actual": 1}
RIGHTS = ("read", "write", "admin")
# A token is named for its right. Those that end in `-risk` are limited to the models `risk_*`.
TOKENS = (None, "wrong", *RIGHTS, *(f"{right}-risk" for right in RIGHTS))
OPEN_TO_ALL = {"/", "/page/{name}", "/page/runbooks", "/-/healthy", "/-/ready"}
FOR_THE_WHOLE_SERVICE = {"/api/v1/backup", "/-/reload"}
every_route = pytest.mark.parametrize("route", endpoints(), ids=lambda route: route.path)


def right_for(route):
    """What a route must need, whatever it declares."""
    if route.path in OPEN_TO_ALL:
        return None
    if route.path == "/api/v1/events":
        return "write"
    return "read" if route.method == "GET" else "admin"


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("tokens"), ["--enable-admin", "--enable-reload"]
    for right in RIGHTS:
        (folder / right).write_text(f"# the platform\n{right}\n{right}-risk models=risk_*, other\n")
        flags += [f"--{right}-token-file", folder / right]
    model = {"classes": [0, 1], "windows": {"total": {"lifetime": True}}}
    rule = {"name": "Low", "metric": "recall", "window": "total", "below": 0.5}
    names = ("hidden", "risk_eu")
    config = {
        "models": dict.fromkeys(names, model),
        "alerts": [rule | {"model": name} for name in names],
        "evaluation_interval": "200ms",
    }
    with ServiceInThread(folder, config, *flags, headers=bearer("read")) as running:
        running.post([MISS | {"model": name} for name in names] * 50, headers=bearer("write"))
        eventually(lambda: [alert["state"] for alert in running.alerts()] == ["firing"] * 2)
        yield running


def ask(service, route, token, model="risk_eu", **query):
    path = route.path.format(model=model, window="total", name="page.js")
    request = service.http.build_request(route.method, path, params=query, json={"dry_run": True})
    del request.headers["Authorization"]
    request.headers.update(bearer(token))
    return service.http.send(request)


@every_route
def test_a_route_takes_only_the_tokens_of_its_job(service, route):
    right = right_for(route)
    expected = {right, f"{right}-risk"} if right else set(TOKENS)
    if route.path in FOR_THE_WHOLE_SERVICE:
        expected = {"admin"}
    statuses = {token: ask(service, route, token).status_code for token in TOKENS}
    assert {token for token in TOKENS if statuses[token] not in (401, 403)} == expected
    assert max(statuses.values()) < 500


@every_route
def test_a_limited_token_learns_nothing_of_other_models(service, route):
    token = f"{right_for(route)}-risk"
    for model in ("risk_eu", "risk_us", ""):
        assert "hidden" not in ask(service, route, token, model).text or not right_for(route)
    if "{model}" in route.path:
        assert ask(service, route, token, "hidden").status_code == 403
    elif right_for(route) and "model" in route.query.model_fields:
        path = f"{route.path}?model=hidden"
        assert service.http.request(route.method, path, headers=bearer(token)).status_code == 403


@pytest.mark.parametrize(
    "path", ["/metrics", "/api/v1/models", "/api/v1/alerts", "/api/v1/incidents", "/page/data"]
)
def test_a_list_has_the_models_that_the_token_may_read(service, path):
    whole, part = (service.http.get(path, headers=bearer(t)).text for t in ("read", "read-risk"))
    assert '"hidden"' in whole and '"risk_eu"' in whole
    assert "hidden" not in part and '"risk_eu"' in part


@every_route
def test_an_unknown_parameter_is_refused(service, route):
    answer = ask(service, route, right_for(route), verison="v2")
    assert answer.status_code == 400 and "no parameter 'verison'" in answer.text


@pytest.mark.parametrize("rows", [1, 3000], ids=["small", "counted in pieces"])
def test_a_limited_token_sends_only_to_its_models(service, rows):
    before = service.report("hidden", "total")
    events = [MISS | {"model": "hidden"}, MISS | {"model": "risk_eu"}] * rows
    for query in ({"dry_run": True}, {}) if rows == 1 else ({},):
        receipt = service.post(events, params=query, headers=bearer("write-risk")).json()
        assert (receipt["accepted"], receipt["rejected"]) == (rows, rows)
    after = service.report("hidden", "total")
    assert (after["pairs"], after["activity"]) == (before["pairs"], before["activity"])


def test_one_teams_idempotency_key_does_not_swallow_anothers_batch(service):
    before = service.report("hidden", "total")["pairs"]
    for token, model in (("write-risk", "risk_eu"), ("write", "hidden"), ("write", "hidden")):
        service.post(MISS | {"model": model}, headers=bearer(token) | {"Idempotency-Key": "1"})
    assert service.report("hidden", "total")["pairs"] == before + 1


@pytest.mark.parametrize(
    "text",
    [
        "s3cret model=fraud",
        "s3cret fraud",
        "s3cret models=",
        "s3cret\nmodels=fraud",
        "s3cret models=fraud\ns3cret",
        "# s3cret",
    ],
)
def test_a_slip_in_a_token_file_is_refused_and_opens_nothing(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(ConfigError) as refusal:
        Access(write_file=tmp_path / "tokens")
    assert "s3cret" not in str(refusal.value).replace(str(tmp_path), "")
