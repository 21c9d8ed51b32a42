import pytest


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    """Reads and memory are watched here, so no work may move to another process."""
    monkeypatch.setattr("dvalid.engine.lanes.COLD_DELAY", 600)
    monkeypatch.setattr("dvalid.engine.lanes.WARM_DELAY", 600)
