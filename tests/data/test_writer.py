"""Round trips through `to_zarr`, and writes that fail."""

import datetime
import errno

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from zarr.storage import LocalStore, MemoryStore, ZipStore

from dvalid import Dataset, DvalidError, open_dataset
from dvalid.block import Block

pytestmark = pytest.mark.usefixtures("small_blocks")
ONES = np.ones((24, 1))
TIMES = pd.to_datetime(["2021-10-31 00:30", "2021-10-31 01:30", None])
COLUMNS = {
    "float32": np.array([0.1, np.nan, -np.inf], np.float32),
    "int64": [2**62 + 1, -1, 0],
    "uint8": np.array([0, 1, 255], np.uint8),
    "bool": [True, False, True],
    "Int64": pd.array([1, None, -(2**52)], "Int64"),
    "Float32": pd.array([0.1, None, 2], "Float32"),
    "boolean": pd.array([True, None, False], "boolean"),
    "str": ["", None, "naïve 猫"],
    "string": pd.array(["007", None, "nan"], "string[python]"),
    "object": pd.Series(["a", np.nan, ""], dtype=object),
    "arrow text": pd.array(["a", None, ""], pd.ArrowDtype(pa.string())),
    "arrow int": pd.array([1, None, 3], "int32[pyarrow]"),
    "category": pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True),
    "coded": pd.Categorical(np.array([3, 1, 3], np.int8)),
    "days": pd.Categorical(TIMES),
    "date": TIMES.as_unit("s"),
    "zoned": TIMES.as_unit("ns").tz_localize("UTC").tz_convert("Europe/Paris"),
    "month": TIMES.to_period("M"),
    "duration": TIMES - TIMES[0],
}


def round_trip(*arguments, **options):
    return Dataset(*arguments, **options).to_zarr(MemoryStore(), chunk_rows=10)


def streamed(data):
    return Block.join(list(data.source.stream()))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u8", "bool"])
def test_arrays(xy, dtype):
    X = np.abs(xy[0] * 3).astype(int).astype(dtype)
    read = streamed(round_trip(X, X[:, :2], groups=xy[1], weights=xy[1]))
    native = X.astype(X.dtype.newbyteorder("="))
    assert_array_equal(read.X, native, strict=True)
    assert_array_equal(read.y, native[:, :2], strict=True)
    assert_array_equal(read.groups, xy[1], strict=True)
    assert_array_equal(read.weights, xy[1].astype(float), strict=True)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series])
def test_documents(wrap):
    texts = [f"{'long ' * i}text" for i in range(24)]
    assert round_trip(wrap(texts)).load()[0].tolist() == texts


def test_tables():
    table = pd.DataFrame(COLUMNS).iloc[[0, 1, 2, 1, 0]].reset_index(drop=True)
    data = Dataset(table).to_zarr(MemoryStore(), chunk_rows=3)
    assert data.feature_names == list(COLUMNS)
    assert_frame_equal(streamed(data).X, table, check_exact=True)


@pytest.mark.parametrize("names", [list("aab"), [2, 0, 1], [400.5, 401.0, 401.5], ["a/b", 1, ""]])
def test_column_names(names):
    table = pd.DataFrame({"a": [1.5], "b": ["text"], "c": [2.5]}).set_axis(names, axis=1)
    assert_frame_equal(round_trip(table).load()[0], table)


def test_dask_table():
    table = pd.DataFrame({"kind": np.repeat(list("abc"), 8), "n": np.arange(24)})
    lazy = dd.from_pandas(table, npartitions=3).astype({"kind": "category"})
    X, y = round_trip(lazy, lazy.kind).load()
    assert X.kind.dtype == "category"
    assert X.to_dict("list") == table.to_dict("list")
    assert y.tolist() == table.kind.tolist()


@settings(max_examples=12)
@given(
    st.sampled_from([sparse.csr_matrix, sparse.csr_array]), st.integers(0, 24), st.integers(3, 30)
)
def test_sparse(kind, n_empty, chunk_rows):
    dense = np.random.default_rng(0).poisson(0.5, (24, 7)).astype(np.float32)
    dense[:n_empty] = 0
    read = streamed(Dataset(kind(dense)).to_zarr(MemoryStore(), chunk_rows=chunk_rows)).X
    assert type(read) is kind
    assert read.indices.dtype == np.int32
    assert_array_equal(read.toarray(), dense, strict=True)


@pytest.mark.parametrize("pair", [(3, 7), (True, False), ("a", "longer")])
@pytest.mark.parametrize("gaps_first", [True, False])
def test_labels_with_a_whole_block_missing(pair, gaps_first):
    y = [*pair * 8, *[None] * 8][:: -1 if gaps_first else 1]
    assert repr(round_trip(ONES, y).load()[1].tolist()) == repr(y)


def test_a_missing_group_stays_missing():
    groups = ["a"] * 23 + [None]
    assert streamed(round_trip(ONES, groups=groups)).groups.tolist() == groups


def test_dates_as_groups():
    days = np.datetime64("2020-01-01") + np.arange(24) // 5
    assert_array_equal(streamed(round_trip(ONES, groups=days)).groups, days, strict=True)
    as_text = streamed(round_trip(ONES, groups=days.astype(object))).groups
    assert as_text.tolist() == days.astype(str).tolist()


def test_names_and_the_positive_label_are_kept(xy, path):
    features = xr.DataArray(xy[0], {"band": list("abcd")}, ("site", "band"))
    Dataset(features, xy[1], pos_label=np.int64(2)).to_zarr(path)
    assert (open_dataset(path).feature_names, open_dataset(path).pos_label) == (list("abcd"), 2)
    assert open_dataset(path, pos_label=1).pos_label == 1


def test_xarray_opens_the_store(xy, path):
    X, labels = np.round(xy[0]), list("ab") * 12
    Dataset(X, labels, groups=xy[1] - 1).to_zarr(path)
    opened = xr.open_zarr(path, consolidated=False)
    assert opened.X.dims == ("row", "feature")
    assert_array_equal(opened.X.to_numpy(), X, strict=True)
    assert_array_equal(opened.groups.to_numpy(), xy[1] - 1, strict=True)
    assert opened.y.to_numpy().tolist() == labels


@pytest.mark.parametrize(("chunk_rows", "n_chunks"), [(5, 5), (20, 2), (10**12, 1)])
def test_every_chunk_is_written_once_even_if_all_zero(watched, chunk_rows, n_chunks):
    store = watched(MemoryStore())
    Dataset(ONES * 0).to_zarr(store, chunk_rows=chunk_rows)
    assert sorted(store.writes) == [f"X/c/{i}/0" for i in range(n_chunks)]


def test_stored_zeros_of_a_sparse_matrix_are_written():
    zeros = sparse.csr_array((np.zeros(3), np.zeros(3, int), np.arange(4)), (3, 2))
    assert round_trip(zeros).load()[0].nnz == 3


def test_zarr_settings_do_not_change_the_format(path):
    with zarr.config.set({"default_zarr_format": 2}):
        Dataset(ONES).to_zarr(path)
    assert (path / "X" / "zarr.json").exists()


def column(values, dtype=None):
    return {"X": pd.DataFrame({"odd": pd.Series(values, dtype=dtype)})}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (column([2**53 + 1, None], "Int64"), "'odd'.*without loss. Give it"),
        (column([1, "a"]), "'odd'"),
        (column([datetime.date(2020, 1, 1)]), "'odd'"),
        (column(["\x00"]), "'odd'"),
        (column(pd.cut([1, 2, 3], 2)), "'odd'"),
        ({"X": np.array([[1, "a"]], object)}, "pass a DataFrame"),
        ({"y": [1, "a"] * 12}, "int and str.*Convert"),
        ({"y": [1] * 16 + ["a"] * 8}, "int64 and str.*Convert"),
        ({"y": [2**53 + 1, None] * 12}, r"beyond 2\*\*53"),
    ],
)
def test_what_would_be_altered_is_refused(arguments, message, tmp_path):
    with pytest.raises(DvalidError, match=message):
        Dataset(**{"X": ONES} | arguments).to_zarr(tmp_path / "new" / "data.zarr")
    assert not list(tmp_path.iterdir())


def test_a_type_that_changes_between_blocks_is_refused():
    def retyped(part, block_id):
        return part.astype("f4" if block_id[0] else "f8")

    with pytest.raises(DvalidError, match="float64 in the first rows and float32"):
        round_trip(da.ones((24, 4), chunks=(8, 4)).map_blocks(retyped, dtype="f8"))


@pytest.mark.parametrize("existed", [True, False])
def test_a_full_disk_leaves_the_place_as_it_was(path, existed):
    class Full(LocalStore):
        async def set(self, key, value):
            self.set_sync(key, value)

        def set_sync(self, key, value):
            if key == "X/c/2/0":
                raise OSError(errno.ENOSPC, "No space left")
            (self.root / key).parent.mkdir(parents=True, exist_ok=True)
            (self.root / key).write_bytes(value.to_bytes())

    if existed:
        path.mkdir()
    with pytest.raises(DvalidError, match=r"No space left.*Make room"):
        Dataset(ONES).to_zarr(Full(path), chunk_rows=8)
    assert list(path.parent.rglob("*")) == [path] * existed


def test_an_unfinished_store_is_refused_and_an_interrupt_removes_it(path, monkeypatch):
    def interrupted(*arguments):
        with pytest.raises(DvalidError, match=r"did not finish. Delete it"):
            open_dataset(path)
        raise KeyboardInterrupt

    monkeypatch.setattr("dvalid.data.writer.flatten", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Dataset(ONES).to_zarr(path)
    assert not path.exists()


def test_existing_data_is_never_touched(tmp_path, path):
    def everything():
        return {item: item.is_file() and item.read_bytes() for item in tmp_path.rglob("*")}

    data = Dataset(ONES).to_zarr(path)
    (file := tmp_path / "notes.zip").write_text("precious")
    (tmp_path / "folders" / "empty").mkdir(parents=True)
    before = everything()
    for place in (path, tmp_path, file, tmp_path / "folders", f"file://{path}"):
        with pytest.raises(DvalidError, match=r"already exists. Choose another"):
            data.to_zarr(place)
    for place in (file / "below", ZipStore(file, mode="w"), LocalStore(path / "a", read_only=True)):
        with pytest.raises(DvalidError, match=r"cannot be written|open for writing"):
            data.to_zarr(place)
    with pytest.raises(DvalidError, match="chunk_rows=0"):
        data.to_zarr(tmp_path / "new", chunk_rows=0)
    assert everything() == before
