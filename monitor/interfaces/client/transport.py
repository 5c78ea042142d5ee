"""Requests to a monitor, for `Client` and the commands that take `--url`."""

import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import httpx
import msgspec

from monitor.core.errors import ConfigError, EvalmonError, InputError, quoted
from monitor.core.retry import Backoff

TOKEN_VARIABLE = "EVALMON_WRITE_TOKEN"
_BACKOFF = Backoff(first=0.1, longest=5, longest_retry_after=60, jitter=0.5)
# With 202 the batch is stored, and asking again under its key gets the receipt.
_RETRYABLE = {202, 408, 429, 502, 503, 504}
_NO_MODEL = b'{"error":"there is no model '
# A batch that breaks the server each time must not hold up the rest for ever.
_MAX_SERVER_ERRORS = 5
File = str | os.PathLike[str]
Wait = Callable[[float, str, float], bool]
"""Takes a delay, its reason and the seconds since the first failure. Returns False to give up."""


class DeliveryError(EvalmonError):
    """A batch that the monitor refused, or never acknowledged."""


class RejectedRow(msgspec.Struct):
    """A rejected row, counted from 1."""

    row: int
    reason: str


class Receipt(msgspec.Struct):
    """The rows that the monitor accepted and rejected from one request."""

    accepted: int
    rejected: int
    errors: list[RejectedRow]
    repeated: bool = False
    warnings: list[str] = []


class Transport:
    """An HTTP client for one monitor. For one thread at a time."""

    def __init__(
        self,
        url: str,
        model: str | None = None,
        token: str | None = None,
        tls: File | ssl.SSLContext | None = None,
        timeout: float = 30.0,
        backfill: bool = False,
        retry_refusals: bool = False,
    ) -> None:
        """With `retry_refusals`, a batch also waits out a bad token, model or certificate."""
        self._retry_refusals = retry_refusals
        self._url, self.model = _events_url(url, model), model
        if backfill:
            self._url = self._url.copy_merge_params({"backfill": "true"})
        self.address = f"{self._url.scheme}://{self._url.netloc.decode()}"
        headers = {"Content-Type": "application/x-ndjson"}
        if token := (token or os.environ.get(TOKEN_VARIABLE, "")).strip():
            if not (token.isascii() and token.isprintable()):
                raise ConfigError("the token must be one line of printable ASCII")
            headers["Authorization"] = f"Bearer {token}"
        self._options: dict[str, Any] = {
            "headers": headers,
            "timeout": timeout,
            "verify": _ssl_context(tls),
            # No proxy is used for loopback, since it would connect to its own machine.
            "trust_env": self._url.host not in ("localhost", "127.0.0.1", "::1"),
        }
        self.reconnect()

    def reconnect(self) -> None:
        """Make new connections, and leave open the old ones, which a fork's parent still uses."""
        self._http = httpx.Client(**self._options)

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def deliver(
        self, lines: Sequence[bytes], wait: Wait, key: str | None = None
    ) -> Iterator[Receipt]:
        """Post JSON records, and yield the receipts for successive runs of them.

        That is one receipt, unless the monitor finds the batch too large and it has to be split.
        The monitor counts a batch only if its `key` is new. By default, that is a random one.
        """
        key = key or os.urandom(16).hex()
        response = self._post(b"\n".join(lines), key, wait)
        if response.status_code != 413:
            yield self._receipt(response)
        elif len(lines) == 1:
            yield Receipt(0, 1, [RejectedRow(1, _describe(response))])
        else:
            yield from self.deliver(lines[: len(lines) // 2], wait, key + "a")
            yield from self.deliver(lines[len(lines) // 2 :], wait, key + "b")

    def get(self, path: str, key: str, query: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The JSON answer of a route under /api/v1/. It must have `key`."""
        return self._answer("GET", path, key, params=query)

    def post(self, path: str, key: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """Post JSON to a route under /api/v1/, with no retry. The answer must have `key`."""
        return self._answer(
            "POST", path, key, json=body, headers={"Content-Type": "application/json"}
        )

    def _answer(self, method: str, path: str, key: str, **request: Any) -> dict[str, Any]:
        try:
            response = self._http.request(method, self._url.join(path), **request)
        except httpx.RequestError as error:
            reason = str(error) or type(error).__name__
            raise DeliveryError(f"cannot reach {self.address}: {reason}") from None
        with suppress(msgspec.DecodeError, UnicodeError):
            if key in (found := msgspec.json.decode(response.content, type=dict[str, Any])):
                return found
        raise DeliveryError(f"{self.address} {_describe(response)}")

    def download_backup(self, target: Path, verify: Callable[[Path], None]) -> int:
        """Write a backup to `target`, which appears only once it is verified. Returns its size."""
        partial = target.parent / f"{target.name}.partial"
        try:
            # A backup holds every id, so it is for its owner's eyes only.
            with open(
                partial, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)
            ) as file:
                self._copy_backup(file)
                file.flush()
                os.fsync(file.fileno())
            verify(partial)
            return partial.replace(target).stat().st_size
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}") from None
        finally:
            with suppress(OSError):
                partial.unlink()

    def _copy_backup(self, file: BinaryIO) -> None:
        try:
            with self._http.stream("POST", self._url.join("backup")) as response:
                if response.headers.get("Content-Type") != "application/x-tar":
                    response.read()
                    raise DeliveryError(f"{self.address} {_describe(response)}")
                file.writelines(response.iter_bytes())
        except httpx.RequestError as error:
            raise DeliveryError(f"no backup from {self.address}: {error}") from None

    def _post(self, body: bytes, key: str, wait: Wait) -> httpx.Response:
        # Every attempt has the same key, so a batch whose answer was lost is not counted again.
        headers = {"Idempotency-Key": key}
        failures, server_errors, failed_at = 0, 0, 0.0
        while True:
            failures, retry_after = failures + 1, ""
            try:
                response = self._http.post(self._url, content=body, headers=headers)
            except httpx.RequestError as error:
                problem = f"cannot reach {self.address}: {str(error) or type(error).__name__}"
                if "CERTIFICATE_VERIFY_FAILED" in problem and not self._retry_refusals:
                    raise DeliveryError(problem) from None
            else:
                if not self._is_temporary(response):
                    server_errors += 1
                    if not response.is_server_error or server_errors >= _MAX_SERVER_ERRORS:
                        return response
                problem = f"{self.address} {_describe(response)}"
                retry_after = response.headers.get("Retry-After", "")
            now = time.monotonic()
            failed_at = failed_at or now
            if not wait(_BACKOFF.delay(failures, retry_after), problem, now - failed_at):
                raise DeliveryError(problem)

    def _is_temporary(self, response: httpx.Response) -> bool:
        """Whether the answer is about the monitor's present state, and not about the batch."""
        status = response.status_code
        refused = status in (401, 403) or (status == 400 and _NO_MODEL in response.content[:40])
        return status in _RETRYABLE or (refused and self._retry_refusals)

    def _receipt(self, response: httpx.Response) -> Receipt:
        try:
            return msgspec.json.decode(response.content, type=Receipt)
        except (msgspec.DecodeError, UnicodeError):
            raise DeliveryError(f"{self.address} {_describe(response)}") from None


def _describe(response: httpx.Response) -> str:
    try:
        message = "".join(filter(str.isprintable, str(response.json()["error"])[:1000]))
    except (ValueError, KeyError, TypeError):
        message = f"{quoted(response.text)}, which is not a receipt from evalmon"
    return f"answered {response.status_code}: {message}"


def _events_url(url: str, model: str | None) -> httpx.URL:
    try:
        base = httpx.URL(url)
        if base.scheme in ("http", "https") and base.host:
            path = base.path.rstrip("/").removesuffix("/api/v1/events") + "/api/v1/events"
            return base.copy_with(path=path).copy_merge_params({"model": model} if model else {})
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise ConfigError("the URL must be like http://HOST:PORT or https://HOST:PORT")


def _ssl_context(tls: File | ssl.SSLContext | None) -> ssl.SSLContext:
    if isinstance(tls, ssl.SSLContext):
        return tls
    try:
        return ssl.create_default_context(cafile=tls)
    except OSError as error:
        raise ConfigError(f"cannot use the CA file {tls}: {error.strerror or error}") from None
