"""Small things that most tests need."""

import io
import logging
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tests.support.tiers import needs_another_process

ROOT = Path(__file__).parents[2]
REAL_DATA = Path(os.environ.get("EVALMON_TEST_DATA", ROOT.parent / "shared/data"))
EVALMON = [sys.executable, "-m", "monitor"]
# Text that breaks whatever fails to escape it.
HOSTILE = ['a"b\\c', "two\nlines", "<script>alert(1)</script>", "=1+1"]


class Clock:
    """Time that moves only when a test moves it."""

    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now


def run(*arguments, **options):
    """Run the evalmon command to its end, and give what `subprocess.run` would.

    A new process spends a second or two on imports, so the command runs in this one if it can.
    It cannot if it would take over the process's signals, or is given a pipe or an environment.
    """
    arguments = [*map(str, arguments)]
    if arguments[0] not in ("serve", "worker", "demo") and options.keys() <= {"cwd"}:
        with chdir(options.get("cwd", ".")):
            return _run_in_this_process(arguments)
    options = {"capture_output": True, "text": True, "timeout": 180, **options}
    return subprocess.run([*EVALMON, *arguments], check=False, **options)


def _run_in_this_process(arguments):
    from monitor.interfaces.cli.main import main

    output, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.multiple(sys, argv=["evalmon", *arguments], stdout=output, stderr=errors),
        mock.patch.object(logging.root, "handlers", []),  # so that the command sets up its own
        usual_umask(),
        pytest.raises(SystemExit) as end,
    ):
        main()
    printed = (stream.buffer.getvalue().decode() for stream in (output, errors))
    return subprocess.CompletedProcess(arguments, end.value.code, *printed)


@contextmanager
def usual_umask():
    """Some commands narrow the whole process's umask, which must not reach the next one."""
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """Wait for a real process to make `condition` true, and return its value."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"still not true after {seconds}s"
        time.sleep(min(0.05 + waited / 20, 0.25))  # asking takes time from what is waited for
    return value


def unavailable(reason):
    """Skip on a user's machine. In CI everything is installed, so fail."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    """The path of an outside program, on PATH or where .ci/tools puts it."""
    needs_another_process()
    path = os.pathsep.join([str(ROOT / ".tools/bin"), os.environ.get("PATH", "")])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    return found or unavailable(f"{names[0]} is not installed: .ci/tools installs it")


def dataset(name):
    """A file of real predictions, which the repository does not hold."""
    if not (path := REAL_DATA / name).exists():
        pytest.skip(f"{name} is not here: set EVALMON_TEST_DATA to its folder")
    return path
