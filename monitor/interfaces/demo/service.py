"""Runs the real service in a child process for as long as the demo lasts."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.core.errors import EvalmonError

CONFIG = Path(__file__).with_name("monitor.yaml")


@contextmanager
def running(listen: str) -> Iterator[str]:
    """Run `evalmon serve` on a data directory that is thrown away, and give its URL."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("EVALMON_")
    }
    with tempfile.TemporaryDirectory(prefix="evalmon-demo-") as folder:
        log = Path(folder, "log")
        flags = ["--config", str(CONFIG), "--listen", listen, "--data", f"{folder}/data"]
        with log.open("w") as output:
            # -P: a file named monitor.py in the user's folder must not be taken for the package.
            command = [sys.executable, "-P", "-m", "monitor", "serve", *flags]
            process = subprocess.Popen(command, stderr=output, env=environment)
        try:
            while not (listening := re.search(r"listening on (\S+)\n", log.read_text())):
                if process.poll() is not None:
                    raise EvalmonError(f"the service did not start: {log.read_text().strip()}")
                time.sleep(0.05)
            yield listening[1]
        finally:
            process.terminate()
            process.wait()


def available_address(listen: str) -> str:
    """The address if it is free, or else any free port on its host."""
    host, _, port = listen.rpartition(":")
    try:
        socket.create_server((host, int(port))).close()
    except OSError:
        return f"{host}:0"
    return listen
