import pytest
from hypothesis import HealthCheck, settings

from dvalid.routes import models
from tests.clusters import two_workers
from tests.s3 import s3  # noqa: F401

# Or each test of an estimator of its own would start a process. The fault tests take it out again.
models.TRUSTED.add("tests")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. It is never the current client: pass `client=cluster`."""
    with two_workers() as client:
        yield client
