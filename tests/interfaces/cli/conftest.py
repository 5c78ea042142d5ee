import json
from functools import partial

import pytest

from tests.support import saved


@pytest.fixture
def evalmon(capfd, monkeypatch):
    """Runs a command in this process. Gives its status, output and errors."""
    return partial(saved.command, capfd, monkeypatch)


@pytest.fixture
def answer(evalmon):
    """The JSON that a command prints."""

    def of(*arguments):
        status, out, err = evalmon(*arguments, "--format", "json")
        assert status == 0, err
        return json.loads(out)

    return of


@pytest.fixture
def csv(tmp_path):
    """Saves a polars frame."""

    def write(frame, name="events.csv"):
        frame.write_csv(tmp_path / name)
        return tmp_path / name

    return write
