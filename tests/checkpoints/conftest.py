import pytest


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """Keep local work in this process, where it is counted, and where none waits for a start."""
    monkeypatch.setattr("dvalid.engine.start.CPU_COUNT", 1)
