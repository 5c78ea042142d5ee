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


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def postgres():
    from tests.support.databases import Postgres

    with Postgres() as running:
        yield running
