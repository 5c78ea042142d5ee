"""The `notify` section. A URL may be a secret, so no message here repeats one."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.patterns import matches
from monitor.config.sections.labels import BUILT_IN_ALERTS
from monitor.config.types import BadKeyError, Name, Secret, Section, Text, Texts, or_secret
from monitor.core.errors import ConfigError

_NOT_A_URL = "expected a URL that begins with http:// or https://, with no spaces"
_NOT_IN_CONFIG = "a token stays out of the config: write {env: NAME} or {file: PATH}"
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "connection")


def _is_url(value: Any) -> bool:
    if not isinstance(value, str) or not value.isprintable() or " " in value:
        return False
    try:
        parts = urlsplit(value)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@or_secret
def _url_or_secret(value: Any) -> Any:
    if not _is_url(value):
        raise ValueError(f"{_NOT_A_URL}, or {{env: NAME}}, or {{file: PATH}}")
    return value


def _only_secret(value: Any) -> Any:
    if not isinstance(value, dict | Secret):
        raise ValueError(_NOT_IN_CONFIG)
    return value


def checked_external_url(value: str) -> str:
    """The start of links to the live page, or a `ValueError` that says what is wrong with it."""
    if not _is_url(value):
        raise ValueError(_NOT_A_URL)
    if re.search(r"[?#<>|]", value) or "@" in urlsplit(value).netloc:
        raise ValueError("this goes into every notification: give only a host, port and path")
    return value.rstrip("/")


@or_secret
def _text_or_secret(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError("expected text, or {env: NAME}, or {file: PATH}")
    return value


def _header_value(name: str, value: str | Secret) -> str:
    text = value.strip() if isinstance(value, str) else value.reveal()
    if not (text.isascii() and text.isprintable()):
        raise ConfigError(f"the {name} must be one line of ASCII")
    return text


HeaderValue = Annotated[Text | Secret, BeforeValidator(_text_or_secret)]
Destination = Annotated[str | Secret, BeforeValidator(_url_or_secret)]
ExternalUrl = Annotated[str, AfterValidator(checked_external_url)]


class NotifyConfig(Section):
    """One receiver: `alertmanager` or `webhook`."""

    alertmanager: Destination | None = Field(None, repr=False)
    """An Alertmanager's base URL, or the `env` or `file` that holds it."""
    webhook: Destination | None = Field(None, repr=False)
    """A URL to post each firing and resolution to, or the `env` or `file` that holds it."""
    format: Literal["json", "slack"] = "json"
    """A webhook's body."""
    name: Name | None = None
    """What logs and metrics call the receiver. The default is its kind."""
    match: dict[str, Texts] = {}
    """Send only the alerts that have all these labels.

    A label's value may be a pattern such as `risk_*`, or a list, of which any one will do.
    """
    token: Annotated[Secret, BeforeValidator(_only_secret)] | None = None
    """A bearer token to send."""
    headers: dict[str, HeaderValue] = Field({}, repr=False)
    """HTTP headers to add. A value is text, or the `env` or `file` that holds it."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.alertmanager is None) == (self.webhook is None):
            raise ValueError("a receiver needs exactly one of `alertmanager` and `webhook`")
        if self.alertmanager and "format" in self.model_fields_set:
            raise BadKeyError("`format` applies only to a webhook: remove it", "format")
        return self

    @model_validator(mode="after")
    def _usable_headers(self) -> Self:
        taken = {*_FRAMING_HEADERS, *(["authorization"] if self.token else [])}
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise BadKeyError("a header's name is one word, such as X-Api-Key", "headers", name)
            if name.lower() in taken:
                raise BadKeyError("this header is already set: remove it", "headers", name)
            taken.add(name.lower())
            if name.lower() == "authorization" and isinstance(value, str):
                raise BadKeyError(_NOT_IN_CONFIG, "headers", name)
        return self

    @property
    def kind(self) -> Literal["alertmanager", "webhook", "slack"]:
        """The protocol or body format that the receiver expects."""
        if self.alertmanager:
            return "alertmanager"
        return "slack" if self.format == "slack" else "webhook"

    @property
    def destination(self) -> str:
        """A hash of the URL as the config gives it, which is safe to store."""
        given = self.alertmanager or self.webhook or ""
        text = given if isinstance(given, str) else f"{given.file} {given.env}"
        return sha256(text.encode()).hexdigest()[:32]

    def wants(self, labels: Mapping[str, str]) -> bool:
        """Whether an alert with these labels is for this receiver."""
        if labels.get("alertname") in BUILT_IN_ALERTS:
            return True
        return all(matches(wanted, labels.get(name, "")) for name, wanted in self.match.items())

    def reveal_url(self) -> str:
        """The URL, read afresh if it is kept outside the config."""
        given = self.alertmanager or self.webhook or ""
        if isinstance(given, str):
            return given
        if not _is_url(url := given.reveal()):
            raise ConfigError(f"{given.file or given.env}: {_NOT_A_URL}")
        return url

    def reveal_headers(self) -> dict[str, str]:
        """The headers and the token, with secrets read afresh. Names are in lower case."""
        headers = {
            name.lower(): _header_value(f"header {name}", value)
            for name, value in self.headers.items()
        }
        if self.token:
            headers["authorization"] = f"Bearer {_header_value('token', self.token)}"
        return headers


def by_name(receivers: Sequence[NotifyConfig]) -> dict[str, NotifyConfig]:
    """The receivers, each under a unique name: a second `webhook` is `webhook-2`."""
    named: dict[str, NotifyConfig] = {}
    for receiver in receivers:
        name = base = receiver.name or receiver.kind
        number = 1
        while name in named:
            number += 1
            name = f"{base}-{number}"
        named[name] = receiver
    return named
