"""Bearer tokens: who may read, send events or administer, and for which models."""

import hmac
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from starlette.exceptions import HTTPException
from starlette.types import Scope

from monitor.config.patterns import matches
from monitor.config.types import Secret
from monitor.core.errors import ConfigError, listed, quoted
from monitor.queries.snapshot import Snapshot

Right = Literal["read", "write", "admin"]
_TOKEN_LINE = re.compile(r"(?P<token>\S+)(?:\s+models=(?P<models>.+))?")


@dataclass(frozen=True)
class Grant:
    """The models that a request's token may reach.

    >>> Grant(("fraud", "risk_*")).among(["fraud", "risk_eu", "spam"])
    ('fraud', 'risk_eu')
    """

    patterns: tuple[str, ...] = ()
    """Names, or patterns such as `risk_*`. With none, the token reaches every model."""

    @property
    def limited(self) -> bool:
        """Whether the token is limited to some models."""
        return bool(self.patterns)

    def allows(self, model: str) -> bool:
        """Whether the token may reach a model."""
        return not self.limited or matches(self.patterns, model)

    def among(self, models: Iterable[str]) -> tuple[str, ...]:
        """Those of these models that the token may reach."""
        return tuple(filter(self.allows, models))

    def require(self, model: str, configured: Iterable[str]) -> None:
        """Answer 403 if the token is limited to some models, and this is not one of them.

        The answer is the same whether or not the model exists, so it gives no names away.
        """
        if self.limited and model not in self.among(configured):
            message = f"this token is limited to {listed(self.patterns)}"
            raise HTTPException(403, f"{message}, and has no model {quoted(model)}")

    def visible(self, snapshot: Snapshot) -> Snapshot:
        """A snapshot as it would be if only the token's models existed."""
        if not self.limited:
            return snapshot
        config = snapshot.config
        sections = {
            "models": {name: config.models[name] for name in self.among(config.models)},
            "alerts": [rule for rule in config.alerts if self.allows(config.model_of(rule))],
        }
        return replace(
            snapshot,
            config=config.model_copy(update=sections),
            models={name: snapshot.models[name] for name in self.among(snapshot.models)},
            alerts=[alert for alert in snapshot.alerts if self.allows(alert.slice["model"])],
            unrouted={},
        )


_EVERY_MODEL = Grant()


class Access:
    """The service's tokens, for each right.

    A right that has no token is open to everyone. The exception is "admin", which is then open only
    if the other two rights have no tokens either.
    """

    def __init__(
        self,
        read_file: Path | None = None,
        write_file: Path | None = None,
        admin_file: Path | None = None,
    ) -> None:
        self._files: dict[Right, Path | None] = {
            "read": read_file,
            "write": write_file,
            "admin": admin_file,
        }
        self.tokens = self.load()

    def load(self) -> dict[Right, dict[bytes, Grant]]:
        """Read each right's tokens from its file or, if it has none, from the environment."""
        tokens: dict[Right, dict[bytes, Grant]] = {}
        for right, file in self._files.items():
            variable = f"EVALMON_{right.upper()}_TOKEN"
            secret = Secret(file=str(file)) if file else Secret(env=variable)
            given = file or variable in os.environ
            tokens[right] = _parse_tokens(secret.reveal(), str(file or variable)) if given else {}
        if {*tokens["admin"]} & {*tokens["read"], *tokens["write"]}:
            raise ConfigError("an admin token must not also be a read or write token")
        return tokens

    def require(self, right: Right | None, scope: Scope) -> Grant:
        """The models that a request may reach. If its token lacks the right, answer 401 or 403."""
        if right is None:
            return _EVERY_MODEL
        headers, tokens = dict(scope["headers"]), self.tokens[right]
        # With no tokens set, any web page that the operator visits could post to loopback.
        if right == "admin" and b"origin" in headers:
            raise HTTPException(403, "this route takes no requests from web pages")
        if right == "admin" and not tokens and any(self.tokens.values()):
            fix = "start `evalmon serve` with --admin-token-file or EVALMON_ADMIN_TOKEN"
            raise HTTPException(403, f"this route needs an admin token, and there is none: {fix}")
        if not tokens:
            return _EVERY_MODEL
        scheme, _, offered = headers.get(b"authorization", b"").partition(b" ")
        grants = [tokens[token] for token in tokens if hmac.compare_digest(offered.strip(), token)]
        if scheme.lower() != b"bearer" or not grants:
            message = f"this route needs the {right} token, as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return grants[0]


def _parse_tokens(text: str, source: str) -> dict[bytes, Grant]:
    """Read lines of `TOKEN` or `TOKEN models=fraud,risk_*`. Errors never quote the secret text."""
    tokens: dict[bytes, Grant] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        parts = _TOKEN_LINE.fullmatch(line)
        # By itself, `models=fraud` would be a token for every model, and easy to guess.
        if not parts or line.startswith("models="):
            raise ConfigError(
                f"{source}, line {number}: expected a token with no spaces in it, "
                "alone or as in `TOKEN models=fraud,risk_*`"
            )
        patterns = map(str.strip, parts["models"].split(",")) if parts["models"] else ()
        grant = Grant(tuple(sorted(patterns)))
        if tokens.setdefault(os.fsencode(parts["token"]), grant) != grant:
            message = "this token is on an earlier line too: list all its models on one"
            raise ConfigError(f"{source}, line {number}: {message}")
    if not tokens:
        raise ConfigError(f"{source} has no token: a line that begins with # is a comment")
    return tokens
