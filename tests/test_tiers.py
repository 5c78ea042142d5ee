"""Between them the two tiers run each test once, and the quick one starts no process unasked."""

import os
import subprocess
import sys

import pytest

from tests.support.basics import ROOT

TESTS = """
import os, subprocess, pytest

def note(name):
    with open("ran", "a") as file:
        print(name, file=file)

@pytest.fixture(scope="module")
def server():
    subprocess.run(["sh", "-c", "echo server >> ran"], check=True)

def test_plain():
    note("plain")

@pytest.mark.smoke
def test_smoke():
    os.system("echo smoke >> ran")

def test_shell():
    os.system("echo shell >> ran")

@pytest.mark.parametrize("name", ["first", "second"])
def test_fixture(server, name):
    note(name)
"""


@pytest.mark.parametrize("flags", [[], ["-n", "1"]], ids=["alone", "with xdist"])
def test_each_test_runs_in_exactly_one_tier(tmp_path, flags):
    (tmp_path / "test_some.py").write_text(TESTS)

    def run_tier(tier):
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.tiers", "--tier", tier]
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "text": True}
        printed = subprocess.check_output([*command, *flags], **options)
        return (tmp_path / "ran").read_text().split(), printed

    ran, printed = run_tier("quick")
    assert ran == ["plain", "smoke"]
    assert "2 passed, 3 left for `make test-all`" in printed
    ran, _ = run_tier("rest")
    assert ran == ["plain", "smoke", "shell", "server", "first", "second"]
