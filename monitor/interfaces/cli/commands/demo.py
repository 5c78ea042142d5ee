"""`evalmon demo`."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from monitor.interfaces.cli.options import DEFAULT_LISTEN


def demo(
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help=f"The default is {DEFAULT_LISTEN}, if it is free."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Only send traffic, to this running monitor."),
    ] = None,
) -> None:
    """Stream a real model through the monitor, break its input, and watch the alert fire."""
    from monitor.interfaces.demo import scenario, service

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if url:
            scenario.send_traffic(url)
        else:
            scenario.run_locally(listen or service.available_address(DEFAULT_LISTEN))
