import pytest


@pytest.fixture(autouse=True)
def _one_core(monkeypatch):
    """Worker processes would take longer to start than these fits do."""
    monkeypatch.setattr("dvalid.engine.start.CPU_COUNT", 1)
