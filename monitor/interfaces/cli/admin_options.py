"""The options of the commands that administer a running monitor."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from monitor.interfaces.cli.options import DEFAULT_URL, CaFile, DryRun, Url, option, read_token

if TYPE_CHECKING:
    from monitor.interfaces.client.transport import Transport

_TOKEN_HELP = "The admin token. Or set EVALMON_ADMIN_TOKEN."


@dataclass(frozen=True)
class AdminOptions:
    """Where the monitor is, and the token for its admin routes. Each field is an option."""

    url: Url = DEFAULT_URL
    token_file: Annotated[
        Path | None, option("FILE", _TOKEN_HELP, "--token-file", "--admin-token-file")
    ] = None
    ca_file: CaFile = None

    def connect(self, **settings: Any) -> "Transport":
        """A connection that sends the admin token. `settings` are passed to `Transport`."""
        from monitor.interfaces.client.transport import Transport

        token = read_token(self.token_file) or os.environ.get("EVALMON_ADMIN_TOKEN")
        return Transport(self.url, token=token, tls=self.ca_file, **settings)


@dataclass(frozen=True)
class LifecycleOptions(AdminOptions):
    """The options that `retire`, `retract` and `forget` share."""

    model: Annotated[
        str | None, option("NAME", "The model, if the monitor has several.", "--model")
    ] = None
    dry_run: DryRun = False
