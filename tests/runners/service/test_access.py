import os
import signal
import ssl
import subprocess

import httpx
import pytest

from tests.support.basics import eventually, program, run
from tests.support.monitors import config
from tests.support.servers import Service

HIT = {"prediction": 1, "actual": 1}


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def test_each_token_opens_only_its_own_routes_and_can_be_rotated(tmp_path):
    service = Service(tmp_path, config(), "--write-token-file", tmp_path / "t", "--enable-reload")
    service.write("t", "old-secret\r\nsecond\n")
    service.popen["env"] = os.environ | {"EVALMON_READ_TOKEN": "reader"}
    tokens = [None, "wrong", "reader", "old-secret", "second"]

    def allowed(method, path, **options):
        answers = [service.http.request(method, path, headers=bearer(t), **options) for t in tokens]
        assert {answer.status_code for answer in answers} <= {200, 401}
        return [token for token, answer in zip(tokens, answers, strict=True) if answer.is_success]

    with service:
        for path in (
            "/metrics",
            "/api/v1/models",
            "/api/v1/alerts",
            "/api/v1/models/m/windows/total",
        ):
            assert allowed("GET", path) == ["reader"]
        assert allowed("POST", "/api/v1/events", json=HIT) == ["old-secret", "second"]
        for path in ("/api/v1/backup", "/-/reload"):  # off, since there is no admin token
            assert service.http.post(path, headers=bearer("second")).status_code == 403
        assert allowed("GET", "/-/healthy") == allowed("GET", "/-/ready") == tokens
        service.write("t", "second\n")
        service.process.send_signal(signal.SIGHUP)
        eventually(lambda: allowed("POST", "/api/v1/events", json=HIT) == ["second"])
        assert "old-secret" not in service.log


@pytest.mark.parametrize(
    "flags, env, message",
    [
        (["--listen", "0.0.0.0:0"], {}, "--allow-unauthenticated"),
        (["--listen", "0.0.0.0:0"], {"EVALMON_READ_TOKEN": "x"}, "no write token"),
        (["--listen", "127.0.0.1:0"], {"EVALMON_WRITE_TOKEN": ""}, "empty or not set"),
        (["--listen", "8750x"], {}, "HOST:PORT"),
        (["--listen", "127.0.0.1:0", "--tls-cert", "missing.pem"], {}, "cannot load the TLS files"),
    ],
)
def test_an_unsafe_or_broken_start_is_refused(tmp_path, flags, env, message):
    service = Service(tmp_path, config())
    result = run("serve", "--config", service.config, *flags, env=os.environ | env, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert not (tmp_path / "evalmon-data").exists()


def test_tls_with_client_certificates(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    anonymous, known = (ssl.create_default_context(cafile=cert) for _ in range(2))
    known.load_cert_chain(cert, key)

    class Secure(Service):
        scheme = "https"

    flags = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert]
    with Secure(tmp_path, config(), *flags, verify=known) as service:
        assert service.post(HIT).status_code == 200
        with pytest.raises(httpx.TransportError):
            httpx.get(f"{service.url}/metrics", verify=anonymous, trust_env=False)
