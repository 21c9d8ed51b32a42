import numpy as np
import pytest
import zarr
from zarr.storage import WrapperStore

from dvalid.data import source


@pytest.fixture
def xy():
    random = np.random.default_rng(0)
    return random.normal(size=(24, 4)), random.integers(1, 4, 24)


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of at most eight rows, where the chunks allow it."""
    monkeypatch.setattr(source, "BLOCK_BYTES", 256)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.zarr"


@pytest.fixture
def foreign():
    """Write arrays as plain zarr does, by default in chunks of six rows."""

    def write(store, zarr_format=3, options=None, **arrays):
        group = zarr.create_group(store, zarr_format=zarr_format)
        for name, values in arrays.items():
            settings = {"chunks": (6, *values.shape[1:])} | (options or {}).get(name, {})
            group.create_array(name, data=values, **settings)
        return group

    return write


@pytest.fixture
def watched():
    """Wrap a store, to record the chunks that are read and written."""

    class Watched(WrapperStore):
        def __init__(self, store):
            super().__init__(store)
            self.reads, self.writes = [], []

        def _with_store(self, store):
            other = Watched(store)
            other.reads, other.writes = self.reads, self.writes
            return other

        async def get(self, key, prototype, byte_range=None):
            self.reads += [key] * ("/c/" in key)
            return await super().get(key, prototype, byte_range)

        def get_sync(self, key, **options):
            self.reads += [key] * ("/c/" in key)
            return super().get_sync(key, **options)

        async def set(self, key, value):
            self.writes += [key] * ("/c/" in key)
            await super().set(key, value)

        def set_sync(self, key, value):
            self.writes += [key] * ("/c/" in key)
            super().set_sync(key, value)

    return Watched
