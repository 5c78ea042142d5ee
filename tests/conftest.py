import gc

import pytest
from hypothesis import HealthCheck, settings

from tests.support.basics import Clock

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    """Start the files that take minutes first, so that no process is left with one at the end."""
    slow = (
        "test_workers.py",
        "test_install.py",
        "test_limits.py",
        "test_same_as_live.py",
        "test_against_brute_force.py",
    )
    items.sort(key=lambda item: item.path.name not in slow)


def pytest_collection_finish():
    """Spare the garbage collector from going through every library again and again."""
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test ids. Archives hold the time, and all processes need the same ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def postgres():
    from tests.support.databases import Postgres

    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def mariadb():
    from tests.support.databases import MariaDB

    with MariaDB() as running:
        yield running
