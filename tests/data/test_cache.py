"""A small store is decoded once in a study."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import Lasso
from zarr.storage import MemoryStore

import dvalid as dv
from dvalid.data.cache import Cache
from dvalid.data.columns import MemoryColumn
from dvalid.engine import start

X = np.random.default_rng(0).normal(3, size=(600, 8))
Y = X[:, 0] - X[:, 1] ** 2


@pytest.mark.parametrize(("memory_limit", "is_kept"), [(None, True), ("800kB", False)])
def test_folds_share_a_read_if_the_store_is_small(watched, monkeypatch, memory_limit, is_kept):
    monkeypatch.setattr(start, "CPU_COUNT", 1)
    data = dv.Dataset(X, Y).to_zarr(store := watched(MemoryStore()), chunk_rows=200)
    options = {"grid": {"alpha": [0.1, 1]}, "shortcuts": False, "train_score": True}
    expected = dv.sweep(Lasso(), (X, Y), **options).fold_score
    for _ in range(2):  # Nothing is kept from one study to the next.
        store.reads.clear()
        # This model centres its rows in place.
        result = dv.sweep(Lasso(copy_X=False), data, memory_limit=memory_limit, **options)
        xr.testing.assert_allclose(result.fold_score.variable, expected.variable)
        assert (set(Counter(store.reads).values()) == {1}) == is_kept


def test_it_holds_no_more_than_its_bytes_and_travels_empty():
    column, cache = MemoryColumn(X), Cache(X.nbytes // 2)
    first, second = cache.read(column, 0, 200), cache.read(column, 200, 400)
    assert cache.read(column, 0, 200) is first
    assert cache.read(column, 200, 400) is not second
    assert len(pickle.dumps(cache)) < 200


@pytest.mark.parametrize(
    "form",
    [
        lambda texts: np.array(texts, object),
        lambda texts: np.array(texts, np.dtypes.StringDType()),
        lambda texts: pd.DataFrame({"number": 1.0, "text": texts}),
        lambda texts: pd.DataFrame({"text": texts}, dtype=object),
        lambda texts: pd.DataFrame(np.zeros((len(texts), 1250), np.float32)),
    ],
)
def test_rows_count_by_what_they_hold(form):
    class Documents:
        def read(self, start, stop):
            return form([f"{row}" + "x" * 5000 for row in range(start, stop)])

    cache, column = Cache(80_000), Documents()
    first, second = cache.read(column, 0, 10), cache.read(column, 10, 20)
    assert cache.read(column, 0, 10) is first
    assert cache.read(column, 10, 20) is not second
