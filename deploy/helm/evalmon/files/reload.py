"""Becomes the `evalmon serve` command it is given, and sends it SIGHUP when its files change.

Kubernetes updates a mounted ConfigMap or Secret in place, and tells the process nothing. A signal
needs no token.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

COMMAND = sys.argv[1:]
FLAGS = dict(word.split("=", 1) for word in COMMAND if "=" in word)
# A Secret need not have an admin token. Without one, the routes that take it are off.
if not Path(FLAGS["--admin-token-file"]).exists():
    COMMAND.remove("--admin-token-file=" + FLAGS.pop("--admin-token-file"))
FILES = [Path(path) for flag, path in FLAGS.items() if flag.endswith(("--config", "-token-file"))]


def contents() -> list[bytes]:
    return [file.read_bytes() for file in FILES]


def watch(server: int, loaded: list[bytes]) -> None:
    port = int(FLAGS["--listen"].rpartition(":")[2])
    while os.getppid() == server:
        with suppress(OSError):
            if (found := contents()) != loaded:
                # The server ignores SIGHUP until it answers.
                connection = HTTPConnection("127.0.0.1", port, timeout=10)
                connection.request("GET", "/-/healthy")
                connection.getresponse().close()
                os.kill(server, signal.SIGHUP)
                loaded = found
        time.sleep(1)


server, loaded = os.getpid(), contents()
if os.fork():
    os.execvp(COMMAND[0], COMMAND)
watch(server, loaded)
