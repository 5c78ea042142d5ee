import asyncio

import pytest

from monitor.alerts.notify.post import NotificationError, post
from monitor.config.load import parse
from monitor.core.errors import ConfigError
from tests.support.servers import Webhook

MODELS = "models: {m: {windows: {w: {last: 9}}}}\n"


def receiver(more, url="http://127.0.0.1:1"):
    return parse(f"{MODELS}notify:\n- {{webhook: '{url}', {more}}}").notify[0]


def test_headers_are_sent_as_typed_and_secrets_are_read_afresh(tmp_path):
    key = tmp_path / "key"
    with Webhook() as hook:
        own = f"X-Scope-OrgID: 007, user-Agent: mine, Authorization: {{file: '{key}'}}"
        config = receiver(f"headers: {{{own}}}", hook.url)
        for text in ("Key one\r\n", "Key two"):
            key.write_text(text)
            asyncio.run(post(config, {}))
        key.write_text("s3cret\nX-Other: 1")
        with pytest.raises(NotificationError, match=r"^the header Authorization must be one line"):
            asyncio.run(post(config, {}))
    assert [headers["Authorization"] for headers in hook.headers] == ["Key one", "Key two"]
    assert hook.headers[0]["X-Scope-OrgID"] == "007"
    assert hook.headers[0].get_all("User-Agent") == ["mine"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("headers: {X Key: s3cret}", "one word"),
        ("headers: {Authorization: s3cret}", "stays out of the config"),
        ("headers: {authorization: {env: A}}, token: {env: B}", "already set"),
        ("headers: {X-A: s3cret, x-a: s3cret}", "already set"),
        ("headers: {Content-Length: 3}", "already set"),
        ("headers: {X-A: {evn: A}}", "did you mean 'env'"),
        ("headers: {X-A: [s3cret]}", "expected text"),
    ],
)
def test_a_header_that_cannot_work_is_refused_without_its_value(more, message):
    with pytest.raises(ConfigError, match=message) as error:
        receiver(more)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(("name", "message"), [("model", "sets this label"), ("a-b", "letters")])
def test_an_external_label_needs_a_name_of_its_own(name, message):
    with pytest.raises(ConfigError, match=f":2: .*{message}"):
        parse(f"{MODELS}external_labels: {{{name}: x}}")
