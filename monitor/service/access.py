"""Bearer tokens: a set each for reading, writing and undoing mistakes."""

import hmac
import os
from pathlib import Path
from typing import Literal

from starlette.exceptions import HTTPException
from starlette.types import Scope

from monitor.config.types import Secret
from monitor.errors import ConfigError

Right = Literal["read", "write", "admin"]


class Access:
    """A right that has no token is open to all, but "admin" only if the others are too.

    A file may hold several tokens, one a line.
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

    def load(self) -> dict[Right, list[bytes]]:
        """The tokens as their files, or else the environment, have them now."""
        tokens: dict[Right, list[bytes]] = {}
        for right, file in self._files.items():
            variable = f"EVALMON_{right.upper()}_TOKEN"
            secret = Secret(file=str(file)) if file else Secret(env=variable)
            text = secret.reveal() if file or variable in os.environ else ""
            tokens[right] = [
                os.fsencode(line.strip()) for line in text.splitlines() if line.strip()
            ]
        if {*tokens["admin"]} & {*tokens["read"], *tokens["write"]}:
            raise ConfigError("an admin token must not also be a read or write token")
        return tokens

    def require(self, right: Right | None, scope: Scope) -> None:
        """Answer 401 unless the request's Authorization header grants the right."""
        if right == "admin" and not self.tokens[right] and any(self.tokens.values()):
            flags = "--enable-admin and --admin-token-file (or EVALMON_ADMIN_TOKEN)"
            raise HTTPException(403, f"this route is off: start `evalmon serve` with {flags}")
        if right and (tokens := self.tokens[right]):
            scheme, _, offered = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
            matches = [hmac.compare_digest(offered.strip(), token) for token in tokens]
            if scheme.lower() != b"bearer" or not any(matches):
                message = f"this route needs the {right} token, as `Authorization: Bearer TOKEN`"
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
