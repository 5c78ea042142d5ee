"""`evalmon serve`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.interfaces.cli.options import DEFAULT_DATA, DEFAULT_LISTEN, DataDirectory


def _file_option(text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=text)  # type: ignore[no-any-return]


def serve(
    config: Annotated[
        list[Path] | None,
        _file_option(
            "The YAML config, or a folder. Several merge. With none, any model that an event names "
            "gets the defaults."
        ),
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where.")] = DEFAULT_LISTEN,
    data: DataDirectory = DEFAULT_DATA,
    write_token_file: Annotated[
        Path | None,
        _file_option("Tokens for sending events, one a line. Or set EVALMON_WRITE_TOKEN."),
    ] = None,
    read_token_file: Annotated[
        Path | None, _file_option("Tokens for reading, one a line. Or set EVALMON_READ_TOKEN.")
    ] = None,
    admin_token_file: Annotated[
        Path | None,
        _file_option("Tokens for backup, reload and --enable-admin. Or set EVALMON_ADMIN_TOKEN."),
    ] = None,
    tls_cert: Annotated[Path | None, _file_option("Serve HTTPS with this PEM certificate.")] = None,
    tls_key: Annotated[
        Path | None, _file_option("Its key, if that is in a file of its own.")
    ] = None,
    tls_client_ca: Annotated[
        Path | None, _file_option("Require client certificates from this CA.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool, typer.Option("--allow-unauthenticated", help="Listen beyond loopback without tokens.")
    ] = False,
    enable_reload: Annotated[
        bool, typer.Option("--enable-reload", help="Turn on POST /-/reload. SIGHUP always works.")
    ] = False,
    enable_admin: Annotated[
        bool, typer.Option("--enable-admin", help="Turn on accept, retire, retract and forget.")
    ] = False,
) -> None:
    """Run the monitor."""
    config = config or []
    flags = dict(locals())  # the parameters, which are the fields of `Settings`
    from monitor.runners.service import heap

    heap.share_between_threads()  # before a library starts any thread
    from monitor.runners.service import runtime, server

    server.serve(runtime.Settings(**flags))
