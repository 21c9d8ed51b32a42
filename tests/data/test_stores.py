"""Reading zarr stores: nothing lost, altered or stale passes for data."""

import os
import pickle
import re
import shutil
import sys
import traceback
from itertools import pairwise

import fsspec
import numpy as np
import pytest
import xarray as xr
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from numpy.testing import assert_array_equal
from zarr.storage import LocalStore, MemoryStore, WrapperStore, ZipStore

from dvalid import Dataset, DvalidError, open_dataset
from dvalid.data.stores import as_store, clear, copy, explained, listing, shown

formats = pytest.mark.parametrize("zarr_format", [2, 3])
SHARDED = {"X": {"chunks": (3, 2), "shards": (6, 4)}}


@pytest.fixture
def vault():
    """An in-memory fsspec driver that wants a token, and that can fail, quoting its secrets."""

    class Vault(MemoryFileSystem):
        protocol, cachable, failing = "vault", False, ()

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("vault://"))

        def _check(self, action):
            if action in self.failing or self.storage_options.get("token") != "hunter2":
                raise RuntimeError("403 for vault://me:hunter2@lab/data?signature=hunter2")

        def cat_file(self, path, *arguments, **options):
            self._check("chunks" if "/c/" in path else "metadata")
            return super().cat_file(path, *arguments, **options)

        def find(self, *arguments, **options):
            self._check("listing")
            return {} if "silence" in self.failing else super().find(*arguments, **options)

    Vault.store, Vault.pseudo_dirs = {}, [""]
    fsspec.register_implementation("vault", Vault, clobber=True)
    return Vault


@formats
def test_foreign_stores(foreign, path, xy, zarr_format):
    X, y = xy
    foreign(path, zarr_format, {"X": {"chunks": (5, 3)}}, X=X, y=y, groups=y + 1, weights=y + 2)
    block = open_dataset(path).source.read(0)
    assert_array_equal(block.X, X, strict=True)
    assert_array_equal([block.y, block.groups, block.weights], [y, y + 1, y + 2])
    renamed = open_dataset(path, target="groups", groups="y").source.read(0)
    assert_array_equal([renamed.y, renamed.groups], [y + 1, y])


def test_nested_groups(foreign, path, xy):
    foreign(path, **{"run/X": xy[0], "run/y": xy[1]})
    nested = zarr.open_group(path)["run"]
    for data in (open_dataset(nested), open_dataset(path, features="run/X", target="run/y")):
        assert_array_equal(data.load()[0], xy[0])


def test_zip_file(path, xy):
    Dataset(*xy).to_zarr(path)
    with ZipStore(shutil.make_archive(path, "zip", path), mode="r") as store:
        data = open_dataset(store)
        assert data.source.fingerprint()
        assert_array_equal(data.load()[0], xy[0])


def test_linked_files_and_folders(path, tmp_path, xy):
    Dataset(*xy).to_zarr(path)
    for name in ("X/c", "y/c/0"):
        (path / name).symlink_to((path / name).rename(tmp_path / name[0]))
    assert_array_equal(open_dataset(path).load()[0], xy[0])
    (tmp_path / "y").unlink()
    with pytest.raises(DvalidError, match="y/c/0"):
        open_dataset(path)


@pytest.mark.skipif(not hasattr(zarr.Array, "read_chunk_sizes"), reason="needs a newer zarr")
def test_uneven_chunks(xy):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        array = zarr.create_array({}, shape=(24, 4), dtype=float, chunks=[[3, 20, 1], [1, 3]])
        array[:] = xy[0]
        assert_array_equal(Dataset(array).load()[0], xy[0])


def test_opening_reads_no_chunk_and_labels_read_no_features(foreign, watched, path, xy):
    foreign(path, X=xy[0], y=xy[1])
    data = open_dataset(store := watched(LocalStore(path)))
    assert (data.n_rows, len(data.feature_names), len(data.source.fingerprint())) == (24, 4, 32)
    assert not store.reads
    data.source.read(0, ["y"])
    assert sorted(store.reads) == [f"y/c/{i}" for i in range(4)]


@pytest.mark.parametrize(
    ("zarr_format", "options", "key"),
    [(2, {}, "X/1.0"), (3, {}, "X/c/1/0"), (3, SHARDED, "X/c/1/0")],
)
def test_lost_chunk(foreign, path, xy, zarr_format, options, key):
    foreign(path, zarr_format, options, X=xy[0], y=xy[1])
    earlier = open_dataset(path, missing_chunks="fill")
    (path / key).unlink()
    with pytest.raises(DvalidError, match=rf"'X'.*{key}.*missing_chunks=\['X'\]") as caught:
        open_dataset(path)
    assert isinstance(caught.value, OSError)
    column = pickle.loads(pickle.dumps(earlier.source)).columns["X"]
    for rows in ((0, 24), (7, 8)):
        with pytest.raises(DvalidError, match=f"{key}.*cannot be found now. Restore"):
            column.read(*rows)
    with pytest.raises(DvalidError, match="changed since it was opened"):
        earlier.source.fingerprint()


def test_shard_lost_between_its_index_and_its_chunks(foreign, path, xy):
    class Vanishing(LocalStore):
        async def get(self, key, prototype=None, byte_range=None):
            content = await super().get(key, prototype, byte_range)
            if "/c/" in key:
                (self.root / key).unlink(missing_ok=True)
            return content

    foreign(path, options=SHARDED, X=xy[0], y=xy[1])
    with pytest.raises(DvalidError, match="cannot be found now"):
        open_dataset(Vanishing(path)).source.columns["X"].read(7, 8)


@formats
def test_chunks_of_fill_values(foreign, path, xy, zarr_format):
    y = np.repeat([0, 1], 12)
    group = foreign(path, zarr_format, X=xy[0], y=y)
    for refusing in ("error", ["X"]):
        with pytest.raises(DvalidError, match=r"lacks 2 of.*value, 0.*missing_chunks=\['y'\]"):
            open_dataset(path, missing_chunks=refusing)
    with pytest.raises(DvalidError, match="lacks 2 of"):
        Dataset(group["X"], group["y"])
    accepted = [open_dataset(path, missing_chunks=names) for names in ("fill", ["y"], "y")]
    for data in (*accepted, Dataset(group["X"], group["y"], missing_chunks=["y"])):
        assert_array_equal(data.load()[1], y, strict=True)
        assert [column.n_filled for column in data.source.columns.values()] == [0, 2]


def test_a_path_that_a_worker_cannot_see(path, xy, monkeypatch):
    monkeypatch.chdir(path.parent)
    sent = pickle.dumps(Dataset(*xy).to_zarr(path.name))
    monkeypatch.chdir(path / "X")
    assert_array_equal(pickle.loads(sent).load()[0], xy[0])
    monkeypatch.chdir(path.parent)
    shutil.rmtree(path)
    with pytest.raises(DvalidError, match="every worker sees it"):
        pickle.loads(sent).load()
    assert not path.exists()


def test_damaged_chunk(path, xy):
    Dataset(*xy).to_zarr(path)
    chunk = path / "X/c/0/0"
    good = chunk.read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(0, len(good), 61)]
    for damaged in (*flipped, good[:-9], b""):
        chunk.write_bytes(damaged)
        with pytest.raises(DvalidError, match=r"Rows 0 to 24 of 'X'.*Restore"):
            open_dataset(path).load()


@formats
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -9999},
        {"dtype": "uint8", "scale_factor": 0.5, "add_offset": -1.0, "_FillValue": 0},
        {"_FillValue": -1.0},
        {"missing_value": -1.0, "_FillValue": None},
        {},
    ],
)
def test_cf_packing(path, zarr_format, encoding):
    X, y = [[1.5, np.nan], [0, 2]], [True, False]
    days = np.array(["2020-01-01", "2020-03-01"], "M8[ns]")
    variables = {"X": (("day", "band"), X), "y": ("day", y)}
    xr.Dataset(variables, {"day": days, "band": [400, 410]}).to_zarr(
        path, zarr_format=zarr_format, encoding={"X": encoding}, consolidated=False
    )
    data = open_dataset(path)
    assert_array_equal(data.load()[0], X)
    assert_array_equal(data.load()[1], np.array(y), strict=True)
    assert (data.feature_names, data.axes.dimension) == ([400, 410], "day")
    assert_array_equal(data.axes.coordinates["day"].read(0, 2), days)


def test_zeros_in_format_2_are_zeros(foreign, path):
    X, y = np.eye(3), np.array([0, 1, 0])
    group = foreign(path, 2, X=X, y=y)
    group["X"].attrs["_ARRAY_DIMENSIONS"] = ["row", "feature"]
    group["y"].attrs["_ARRAY_DIMENSIONS"] = ["row"]
    assert xr.open_zarr(path, consolidated=False).X.isnull().any()  # The trap.
    assert_array_equal(open_dataset(path).load()[0], X, strict=True)
    assert_array_equal(open_dataset(path).load()[1], y, strict=True)


@formats
@pytest.mark.filterwarnings("ignore:Consolidated metadata is currently not part")
def test_stale_consolidated_metadata(foreign, path, xy, zarr_format):
    X, y = xy
    foreign(path, zarr_format, X=X[:12], y=y[:12])
    zarr.consolidate_metadata(path)
    zarr.open_array(path / "X").append(X[12:])
    zarr.open_array(path / "y").append(y[12:])
    stale = zarr.open_group(path)
    assert stale["X"].shape == (12, 4)
    for data in (open_dataset(path), open_dataset(stale), Dataset(stale["X"], stale["y"])):
        assert_array_equal(data.load()[0], X)


def test_a_mistyped_path_creates_nothing(tmp_path):
    wrong = tmp_path / "no" / "such.zarr"
    for place in (wrong, str(wrong), f"file://{wrong}", LocalStore(wrong)):
        with pytest.raises(DvalidError, match=r"No zarr group.*such\.zarr.*Check the path"):
            open_dataset(place)
    assert not list(tmp_path.iterdir())


@formats
def test_reading_needs_no_right_to_write(foreign, path, xy, zarr_format):
    def stamps():  # These show a write even by root, whom the modes do not stop.
        return {item: item.stat().st_mtime_ns for item in (path, *path.rglob("*"))}

    foreign(path, zarr_format, X=xy[0], y=xy[1])
    for item in stamps():
        os.utime(item, (0, 0))
        item.chmod(0o555)
    before = stamps()
    for place in (path, LocalStore(path), WrapperStore(LocalStore(path))):
        assert_array_equal(open_dataset(place).load()[0], xy[0])
    assert stamps() == before


@formats
def test_text_labels_reach_estimators_as_objects(foreign, path, xy, zarr_format):
    labels = ["cat", "dog"] * 12
    foreign(path, zarr_format, X=xy[0], y=np.array(labels, np.dtypes.StringDType()))
    assert_array_equal(open_dataset(path).load()[1], np.array(labels, object), strict=True)


@pytest.mark.parametrize("kind", ["folder", "wrapped", "memory", "url"])
def test_rewritten_data_changes_the_fingerprint(foreign, path, xy, kind):
    store = {
        "folder": LocalStore(path),
        "wrapped": WrapperStore(LocalStore(path)),
        "memory": MemoryStore(),
        "url": zarr.storage.FsspecStore.from_url(f"file://{path}", {"auto_mkdir": True}),
    }[kind]
    group = foreign(store, options={"X": {"compressors": None}}, X=xy[0], y=xy[1])
    for file in path.rglob("*"):
        os.utime(file, (0, 0))  # The file system's clock may not tick during the test.
    earlier = open_dataset(store)
    digest = earlier.source.fingerprint()
    assert open_dataset(store).source.fingerprint() == digest
    group["X"][7, 1] = 5.0  # The chunk keeps its size.
    assert open_dataset(store).source.fingerprint() != digest
    with pytest.raises(DvalidError, match="Open the dataset again"):
        earlier.source.fingerprint()


@pytest.mark.parametrize("failing", ["metadata", "listing", "silence", "chunks"])
def test_no_secret_is_shown(vault, xy, failing):
    url, options = "vault://me:hunter2@lab/data", {"token": "hunter2"}
    data = Dataset(*xy).to_zarr(url, storage_options=options)
    assert_array_equal(data.load()[0], xy[0])
    with pytest.raises(DvalidError, match="lab/data already exists") as taken:
        data.to_zarr(url, storage_options=options)
    vault.failing = [failing]
    with pytest.raises(DvalidError, match=r"lab/data.*(403|cannot be listed)") as caught:
        open_dataset(url, storage_options=options).load()
    seen = [data, data.source, data.axes, taken.value, traceback.format_exception(caught.value)]
    assert "hunter2" not in repr(seen)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("vault://lab/data", {"token": "first-secret"}),
        ("vault://lab/data", {"client_kwargs": {"aws_secret_access_key": "second-secret"}}),
        ("vault://lab/data", {"token": {"refresh": "third\nsecret"}}),
        ("vault://me:fourth/secret@lab/data", {}),
        ("vault://lab/data?sig=fifth-secret", {}),
    ],
)
@pytest.mark.usefixtures("vault")
def test_a_driver_that_quotes_its_arguments(url, options):
    store = as_store(url, options)
    with pytest.raises(DvalidError, match="lab/data") as caught, explained(shown(store), ""):
        raise RuntimeError(f"no such key in {options}, for {url.split('/')}, at {url}")
    assert not re.search("(first|second|third|fourth|fifth)", str(caught.value))


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [("s3://a", "s3fs", "s3"), ("gs://a", "gcsfs", "gcs"), ("zip://::az://a", "adlfs", "azure")],
)
def test_a_missing_driver_names_the_extra(url, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    with pytest.raises(DvalidError, match=rf"not installed.*dvalid\[{extra}\]"):
        open_dataset(url)


@formats
@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_a_chunk_that_is_rewritten_in_mid_study(foreign, path, xy, zarr_format, kind, request):
    if kind == "s3":
        options = request.getfixturevalue("s3").options
        path = as_store(f"s3://lab/{path.parent.name}", options)
    group = foreign(path, zarr_format, {"X": {"compressors": None}}, X=xy[0], y=xy[1])
    for file in path.rglob("*") if kind == "folder" else ():
        os.utime(file, (0, 0))
    source = pickle.loads(pickle.dumps(open_dataset(path).source))
    source.probe()
    group["X"][7, 1] = 5.0
    assert_array_equal(source.columns["X"].read(0, 6), xy[0][:6])
    with pytest.raises(DvalidError, match=r"has changed since.*X/(c/1/0|1\.0) is not the one"):
        source.read(0)


def test_a_rewrite_that_keeps_the_times_changes_the_fingerprint(foreign, path, xy):
    group = foreign(path, options={"X": {"compressors": None}}, X=xy[0], y=xy[1])
    chunk, digest = path / "X/c/1/0", open_dataset(path).source.fingerprint()
    before, latest = chunk.stat(), max(file.stat().st_ctime_ns for file in path.rglob("*"))
    group["X"][7, 1] = 5.0
    os.utime(chunk, ns=(0, before.st_mtime_ns))
    while chunk.stat().st_ctime_ns <= latest:  # The file system's clock ticks slowly.
        os.utime(chunk, ns=(0, before.st_mtime_ns))
    assert open_dataset(path).source.fingerprint() != digest


def test_clearing_a_bucket_spares_its_neighbours(s3, xy):
    for name in ("cleared", "cleared-not"):
        Dataset(*xy).to_zarr(f"s3://lab/{name}", storage_options=s3.options)
    clear(as_store("s3://lab/cleared", s3.options))
    assert not s3.files.find("lab/cleared/")
    assert open_dataset("s3://lab/cleared-not", storage_options=s3.options).n_rows == 24


def test_copying_to_a_bucket_and_back(s3, xy):
    stores = [MemoryStore(), as_store("s3://lab/copied", s3.options), MemoryStore()]
    Dataset(*xy).to_zarr(stores[0])
    for source, target in pairwise(stores):
        for key in listing(source, ""):
            copy(source, target, key)
    assert_array_equal(open_dataset(stores[-1]).load()[0], xy[0])


def test_unknown_protocol():
    with pytest.raises(DvalidError, match=r"nonesuch://lab/data cannot.*driver") as caught:
        open_dataset("nonesuch://me:p@ss@lab/data?token=hunter2")
    assert "ss@" not in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "label"}, r"no array 'label'. It has \['X', 'short', 'y'\].*target="),
        ({"weights": "w"}, "no array 'w'"),
        ({"features": None}, "None is not the name"),
        ({"features": "y"}, r"X has the shape \(24,\)"),
        ({"target": "short"}, "X has 24, y has 5"),
        ({"missing_chunks": "fil"}, "names 'fil'.*Pass 'error', 'fill'"),
        ({"missing_chunks": None}, "missing_chunks=None"),
        ({"store": 3}, "int is not a store"),
    ],
)
def test_bad_arguments(foreign, xy, options, message):
    foreign(store := MemoryStore(), X=xy[0], y=xy[1], short=xy[1][:5])
    with pytest.raises(DvalidError, match=message):
        open_dataset(**{"store": store} | options)


def test_bad_stores(path, xy):
    Dataset(*xy).to_zarr(path)
    with pytest.raises(DvalidError, match="No zarr group"):
        open_dataset(path / "X")
    (path / "y" / "zarr.json").write_text("{")
    with pytest.raises(DvalidError, match=r"'y'.*cannot be opened.*Restore"):
        open_dataset(path)
    zarr.open_group(path).attrs["dvalid"] = {"format": 99}
    with pytest.raises(DvalidError, match=r"format 99.*Upgrade"):
        open_dataset(path)


def test_groups_that_lost_their_metadata_are_not_ignored(path, xy):
    Dataset(*xy, groups=xy[1]).to_zarr(path)
    shutil.rmtree(path / "groups")
    with pytest.raises(DvalidError, match=r"lost its array 'groups'.*Restore"):
        open_dataset(path)


def test_rows_must_come_first(path):
    variables = {"X": (("band", "site"), np.eye(2)), "y": ("site", [1, 2])}
    xr.Dataset(variables).to_zarr(path, consolidated=False)
    with pytest.raises(DvalidError, match="'site', must come first"):
        open_dataset(path)
