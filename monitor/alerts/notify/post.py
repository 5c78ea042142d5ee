"""Sends one request to a receiver. No error or log line from here contains its URL or token."""

import asyncio
import logging
import os
import ssl
from functools import cache
from typing import Any

import httpx

from monitor.config.sections.notify import NotifyConfig
from monitor.core.errors import ConfigError
from monitor.core.version import VERSION

_TIMEOUT = 10.0
# These HTTP statuses reject the body itself, so sending it again cannot help.
_FINAL = (400, 413, 422)
_ssl_context = cache(httpx.create_ssl_context)

# Below the WARNING level these libraries log each request's URL, which may be a secret.
for _library in ("httpx", "httpcore"):
    logging.getLogger(_library).setLevel(logging.WARNING)


class NotificationError(Exception):
    """A request to a receiver failed. A `final` failure is not worth a retry."""

    def __init__(self, reason: str, final: bool = False, retry_after: str = "") -> None:
        super().__init__(reason)
        self.final, self.retry_after = final, retry_after


def target(receiver: NotifyConfig) -> tuple[httpx.URL, dict[str, str]]:
    """The URL and headers, with secrets read afresh so that they can be rotated."""
    try:
        url = httpx.URL(receiver.reveal_url())
    except httpx.InvalidURL:
        raise ConfigError("the URL is not valid") from None
    if receiver.alertmanager:
        path = url.path.rstrip("/").removesuffix("/api/v2/alerts")
        url = url.copy_with(path=path + "/api/v2/alerts")
    return url, {"user-agent": f"evalmon/{VERSION}", **receiver.reveal_headers()}


async def post(receiver: NotifyConfig, body: Any) -> int:
    """Send JSON, and return the answer's status or raise `NotificationError`.

    It reads no response body and follows no redirect.
    """
    try:
        url, headers = target(receiver)
        async with (
            asyncio.timeout(_TIMEOUT),
            httpx.AsyncClient(verify=_ssl_context(), timeout=None) as client,
            client.stream("POST", url, json=body, headers=headers) as answer,
        ):
            status, retry_after = answer.status_code, answer.headers.get("Retry-After", "")
    except ConfigError as error:
        raise NotificationError(str(error)) from None
    except Exception as error:
        raise NotificationError(_redacted(error)) from None
    if not 200 <= status < 300:
        raise NotificationError(f"it answered {status}", status in _FINAL, retry_after)
    return status


def _redacted(error: BaseException) -> str:
    """Name the kind of error without its message, since an exception's text may quote the URL."""
    root = error
    while cause := root.__cause__ or root.__context__:
        root = cause
    if isinstance(root, ConnectionError) and root.errno:
        return os.strerror(root.errno)
    return type(root if isinstance(root, ssl.SSLError) else error).__name__
