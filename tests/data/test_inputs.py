"""What `Dataset` takes, and what it refuses."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from zarr.storage import MemoryStore

from dvalid import Dataset, DvalidError
from dvalid.block import Block
from dvalid.data.dataset import as_dataset

pytestmark = pytest.mark.usefixtures("small_blocks")
X4, Y4 = np.arange(8.0).reshape(4, 2), np.array([0, 1, 0, 1])


def streamed(data):
    assert data.source.n_blocks > 1
    return Block.join(list(data.source.stream()))


def test_arrays_are_not_copied(xy):
    X, y = xy
    data = Dataset(X, y, groups=y * 2, weights=y)
    assert (data.n_rows, data.n_features) == (24, 4)
    assert data.feature_names == ["x0", "x1", "x2", "x3"]
    assert repr(data) == "<Dataset: 24 rows, 4 features, with y, groups, weights>"
    assert np.shares_memory(data.source.read(1).X, X)
    block = streamed(data)
    assert_array_equal(block.X, X, strict=True)
    assert_array_equal(block.y, y, strict=True)
    assert_array_equal(block.groups, y * 2, strict=True)
    assert_array_equal(block.weights, y.astype(float), strict=True)


@pytest.mark.parametrize("names", [list("abcd"), list("aabb"), [3, 1, 2, 0], ["chunks", 1, 2.5, 7]])
def test_a_table_stays_a_table(xy, names):
    X = pd.DataFrame(xy[0], index=np.arange(24)[::-1] * 2)
    X[1] = pd.Categorical(list("xy") * 12, list("zyx"))
    X = X.set_axis(names, axis=1)
    data = Dataset(X, xy[1])
    assert data.feature_names == names
    assert_frame_equal(streamed(data).X, X)
    assert list(data.axes.coordinates["row"]) == list(X.index)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_stays_sparse(xy, kind):
    X = np.where(xy[0] > 0.5, xy[0], 0)
    for given in (kind(X), da.from_array(X, chunks=(5, 4)).map_blocks(kind)):
        read = streamed(Dataset(given, xy[1])).X
        assert read.format == "csr"
        assert_array_equal(read.toarray(), X)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["a", None, "b", np.nan], ["a", "b"]),
        (np.array(["a", "", "b", ""], np.dtypes.StringDType()), ["a", "b"]),
        (pd.Series([2**60 + 1, None, 3, None], dtype="Int64"), [2**60 + 1, 3]),
        (pd.Series([True, None, False, None], dtype="boolean"), [True, False]),
        (pd.Series([5, None, 7, None], dtype=object).astype("category"), [5, 7]),
        (np.ma.masked_equal([5, 0, 7, 0], 0), [5, 7]),
        (pd.DataFrame({"y": [0.5, np.nan, 1.5, np.nan]}), [0.5, 1.5]),
    ],
)
def test_labels_keep_their_values_and_gaps_are_left_out(y, expected):
    (block,) = Dataset(X4, y).source.labelled()
    assert repr(block.y.tolist()) == repr(expected)
    assert_array_equal(block.X, X4[[0, 2]])


def test_masked_features_become_nan():
    assert_array_equal(Dataset(np.ma.masked_equal([[1, 9]], 9)).load()[0], [[1, np.nan]])
    assert Dataset(np.ma.array([[1, 9]])).load()[0].dtype == int


def test_rows_in_another_order_are_refused():
    X = pd.DataFrame(X4, index=list("abcd"))
    backward = pd.Series(Y4, X.index)[::-1]
    for name in ("y", "groups", "weights"):
        with pytest.raises(DvalidError, match=f"{name} has the same row labels as X.*to_numpy"):
            Dataset(X, **{name: backward})
    with pytest.raises(DvalidError, match="another order"):
        Dataset(xr.DataArray(X), xr.DataArray(backward))
    assert_array_equal(Dataset(X, pd.Series(Y4)).load()[1], Y4)  # Only position can be meant.


def test_xarray_rows_follow_the_target(xy):
    X, y = xy
    coordinates = {"band": [400, 410, 420, 430], "site": np.arange(24) + 100}
    features = xr.DataArray(X.T, coordinates, ("band", "site"))
    for target in (xr.DataArray(y, dims="site"), xr.DataArray(X[:, :2], dims=("site", "target"))):
        data = Dataset(features, target)
        assert_array_equal(data.load()[0], X)
        assert_array_equal(data.load()[1], target)
    assert data.feature_names == [400, 410, 420, 430]
    assert data.axes.dimension == "site"
    assert_array_equal(data.axes.coordinates["site"], coordinates["site"])


@pytest.mark.parametrize("chunks", [None, {}])
def test_xarray_on_disk_is_not_read(xy, chunks, watched):
    X, y = xy
    labels = np.array(list("abcd"), object)[y]
    store = watched(MemoryStore())
    variables = {"a": ("row", X[:, 0]), "b": ("row", X[:, 1]), "label": ("row", labels)}
    xr.Dataset(variables).to_zarr(store, consolidated=False)
    opened = xr.open_zarr(store, consolidated=False, chunks=chunks)
    store.reads.clear()
    data = Dataset(opened[["a", "b"]], opened.label)
    assert (data.n_rows, data.feature_names) == (24, ["a", "b"])
    assert not store.reads
    assert_array_equal(data.load()[0], X[:, :2])
    assert data.load()[1].tolist() == labels.tolist()


def test_dask_input_is_not_computed(xy):
    def refuse(*arguments, **options):
        raise AssertionError("computed")

    X, y = da.from_array(xy[0], chunks=(5, 3)), da.from_array(xy[1], chunks=7)
    table = dd.from_pandas(pd.DataFrame(xy[0], columns=["chunks", "b", "c", "d"]), npartitions=3)
    with dask.config.set(scheduler=refuse):
        assert Dataset(X, y).n_rows == 24
        assert repr(Dataset(X[y > 1], y[y > 1])) == "<Dataset: ? rows, 4 features, with y>"
        unsized = Dataset(table, table.b)
        assert unsized.feature_names == ["chunks", "b", "c", "d"]
        with pytest.raises(AssertionError, match="computed"):
            _ = unsized.n_rows
    assert unsized.n_rows == 24


def test_dask_table_with_empty_partitions_and_unknown_categories():
    table = pd.DataFrame({"n": np.arange(60), "kind": np.repeat(list("abcdef"), 10)})
    lazy = dd.from_pandas(table, npartitions=6).astype({"kind": "category"})
    kept = ["b", "d", "e"]
    lazy, table = lazy[lazy.kind.isin(kept)], table[table.kind.isin(kept)]
    block = streamed(Dataset(lazy, lazy.kind, weights=table.n.to_numpy()))
    assert block.X.kind.dtype == "category"
    assert block.X.to_dict("list") == table.to_dict("list")
    assert block.y.tolist() == table.kind.tolist()
    assert_array_equal(block.weights, table.n)


def test_shuffled_dask_table_keeps_rows_with_their_targets():
    table = pd.DataFrame({"n": np.arange(60), "key": np.arange(60) % 7})
    lazy = dd.from_pandas(table, npartitions=4).shuffle("key")
    block = streamed(Dataset(lazy, lazy.n * 2))
    assert sorted(block.X.n) == list(range(60))
    assert_array_equal(block.y, block.X.n * 2)


def test_dask_input_that_changes_size_is_refused():
    sizes = iter([4, 3])
    part = dask.delayed(lambda: np.ones((next(sizes), 2)))()
    with pytest.raises(DvalidError, match=r"came back as 3 rows.*write it to a store"):
        Dataset(da.from_delayed(part, (np.nan, 2), float)).load()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": Y4}, r"shape \(4,\).*reshape"),
        ({"X": None}, r"shape \(\).*rows, features"),
        ({"X": np.ones((4, 0))}, r"shape \(4, 0\)"),
        ({"X": np.ones((4, 2, 2))}, r"shape \(4, 2, 2\)"),
        ({"X": sparse.coo_array(Y4)}, r"shape \(4,\)"),
        ({"X": np.ones((0, 2))}, "no rows. Pass"),
        ({"X": [[1, 2], [3]]}, "same length"),
        ({"X": dask.delayed(X4)}, "Pass a Dask array"),
        ({"X": xr.Dataset({"name": ("row", ["a"])})}, r"not numbers, \['name'\]"),
        ({"y": Y4[:3]}, "X has 4, y has 3"),
        ({"y": da.from_array(Y4)[da.from_array(Y4) > 0]}, "X has 4, y has 2"),
        ({"y": "label"}, r"y has the shape \(\)"),
        ({"groups": X4}, r"groups has the shape \(4, 2\)"),
        ({"weights": list("abcd")}, "not numbers.*Convert"),
        ({"missing_chunks": True}, "missing_chunks=True.*Pass"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(DvalidError, match=message) as caught:
        Dataset(**{"X": X4} | arguments).load()
    assert isinstance(caught.value, ValueError)


def test_what_serves_as_data(path):
    data = Dataset(X4, Y4).to_zarr(path)
    assert as_dataset(data) is data
    for given in ((X4, Y4), path, str(path), f"file://{path}"):
        assert_array_equal(as_dataset(given).load()[1], Y4)
    assert_array_equal(as_dataset(X4, needs_target=False).load()[0], X4)
    with pytest.raises(DvalidError, match=r"is a ndarray.*\(X, y\) tuple"):
        as_dataset(X4)
    with pytest.raises(DvalidError, match=r"no target. Pass y"):
        as_dataset(Dataset(X4))


def test_names_stay_text_in_a_notebook():
    names = ["<b>bold</b>", *map(str, range(30))]
    page = Dataset(pd.DataFrame(np.ones((2, 31)), columns=names))._repr_html_()
    assert "&lt;Dataset: 2 rows, 31 features&gt;" in page
    assert "Features: &lt;b&gt;bold&lt;/b&gt;, 0, 1" in page
    assert "18, …" in page
