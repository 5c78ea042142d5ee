"""The process: its socket, its signals, and an orderly end."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import ssl
import time
from collections.abc import Coroutine
from contextlib import closing, suppress

import uvicorn
import uvloop

from monitor.config.reload import ConfigFiles
from monitor.core.clock import SystemClock
from monitor.core.errors import ConfigError, EvalmonError, listed, quoted
from monitor.core.storage.owner import keep_new_files_private
from monitor.engine.durable import DurableEngine
from monitor.engine.preview import declared_models
from monitor.runners.service import heap
from monitor.runners.service.http.access import Access
from monitor.runners.service.http.application import application
from monitor.runners.service.http.protocol import bounded_protocol
from monitor.runners.service.runtime import Runtime, Settings
from monitor.runners.service.writer import Writer

log = logging.getLogger("evalmon")
_DRAIN_SECONDS = 20


def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is a config to reload
    keep_new_files_private()
    heap.share_between_threads()
    files = ConfigFiles.load(settings.config)
    # The defaults could keep less of that data than its config does.
    if not settings.config and (declared := declared_models(settings.data)):
        raise ConfigError(
            f"the data in {settings.data} was counted under a config that declares "
            f"{listed(declared)}: give that --config, or another --data"
        )
    access = Access(settings.read_token_file, settings.write_token_file, settings.admin_token_file)
    tls = _tls(settings)
    with closing(_bind(settings, access)) as listener:
        writer = Writer(DurableEngine(settings.data, files.config, time.time(), SystemClock()))
        uvloop.run(_run(settings, listener, tls, writer, access, files))


def _bind(settings: Settings, access: Access) -> socket.socket:
    """Open the socket. Beyond loopback, that needs tokens or `--allow-unauthenticated`."""
    host, _, port = settings.listen.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port[:6]) < 65536):
        raise ConfigError(f"--listen {quoted(settings.listen)} is not HOST:PORT, as 127.0.0.1:8750")
    try:
        addresses = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", port, type=socket.SOCK_STREAM)
        # IPv4 is chosen if the host has both kinds of address.
        family, _, _, _, address = min(addresses, key=lambda entry: entry[0])
        exposed = not ipaddress.ip_address(address[0]).is_loopback
        open_rights = [right for right in ("read", "write") if not access.tokens[right]]
        if exposed and open_rights and not settings.allow_unauthenticated:
            right = open_rights[0]
            raise ConfigError(
                f"{settings.listen} is beyond loopback, and there is no {right} token: set "
                f"EVALMON_{right.upper()}_TOKEN or --{right}-token-file, "
                "or pass --allow-unauthenticated"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot listen on {settings.listen}: {error}") from None


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.tls_cert or settings.tls_key or settings.tls_client_ca):
        return None
    if not settings.tls_cert:
        raise ConfigError("TLS needs --tls-cert")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise ConfigError(f"cannot load the TLS files, which must be PEM: {error}") from None
    return context


def _url(listener: socket.socket, scheme: str) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _http_server(runtime: Runtime, tls: ssl.SSLContext | None) -> uvicorn.Server:
    options = uvicorn.Config(
        application(runtime),
        http=bounded_protocol(lambda: runtime.writer.config.limits.request_timeout),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    options.load()
    options.ssl = tls
    return uvicorn.Server(options)


async def _run(
    settings: Settings,
    listener: socket.socket,
    tls: ssl.SSLContext | None,
    writer: Writer,
    access: Access,
    files: ConfigFiles,
) -> None:
    """Run the HTTP server, the writer's clock and the components, until a signal or a failure."""
    tasks: set[asyncio.Task[None]] = set()
    writer.url = _url(listener, "https" if tls else "http")
    try:
        runtime = Runtime(writer, access, settings, files)
        server = _http_server(runtime, tls)
        failures: list[BaseException] = []

        def start(work: Coroutine[None, None, None]) -> None:
            tasks.add(task := asyncio.create_task(work))
            task.add_done_callback(ended)

        def ended(task: asyncio.Task[None]) -> None:
            tasks.discard(task)
            # A monitor that has lost a part must not go on looking healthy.
            if not task.cancelled() and (error := task.exception()):
                failures.append(error)
                server.should_exit = True

        async def reload() -> None:
            with suppress(EvalmonError):
                await runtime.reload()

        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, lambda: start(reload()))
        # Uvicorn raises a signal again once it has stopped. With these handlers, the exit is 0.
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, setattr, server, "should_exit", True)
        start(writer.tick_forever())
        for component in runtime.components:
            start(component.run())
        gc.freeze()  # later collections need not go through all that is loaded
        log.info("listening on %s", writer.url)
        await server.serve([listener])
        if failures:
            raise failures[0]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await writer.close()
