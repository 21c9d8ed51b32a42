import pytest
from zarr.storage import MemoryStore

import dvalid as dv


@pytest.fixture
def read(tmp_path):
    """Ingest text or bytes, by default with the target y."""

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return dv.ingest(path, MemoryStore(), **{"target": "y"} | options)

    return read


@pytest.fixture
def small_batches(monkeypatch):
    """Let a few hundred rows span many batches."""
    monkeypatch.setattr("dvalid.data.ingest.text.BLOCK_SIZE", 256)
    monkeypatch.setattr("dvalid.data.ingest.text.HEAD_ROWS", 5)
    monkeypatch.setattr("dvalid.data.ingest.parquet.BATCH_CELLS", 1024)
    monkeypatch.setattr("dvalid.data.ingest.xlsx.BATCH_CELLS", 64)
