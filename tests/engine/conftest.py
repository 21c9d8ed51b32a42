import pytest

from dvalid.routes import models
from tests.clusters import fleet_in


@pytest.fixture(scope="session")
def _fleet(tmp_path_factory):
    with fleet_in(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@pytest.fixture
def fleet(_fleet):
    """Two worker processes, which may be killed."""
    _fleet.reset()
    return _fleet


@pytest.fixture
def untrusted(monkeypatch):
    """The tests' estimators are treated as any user's."""
    monkeypatch.setattr(models, "TRUSTED", models.TRUSTED - {"tests"})
