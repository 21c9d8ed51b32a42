"""Where a checkpoint may be, and what it leaves there."""

import shutil

import fsspec
import numpy as np
import pytest
import zarr
from sklearn.linear_model import Ridge

import dvalid as dv
from dvalid.results import held_out
from tests.checkpoints import cases
from tests.checkpoints.cases import Traced, assert_same, done, entry_files, n_entries
from tests.s3 import SECRET, s3  # noqa: F401

DATA = cases.rows(60)


@pytest.mark.parametrize("kind", ["s3 URL", "s3 mapper", "memory"])
def test_object_storage(kind, s3, tmp_path, monkeypatch):  # noqa: F811
    url, data = f"s3://lab/{tmp_path.name}", DATA
    if kind == "s3 URL":
        monkeypatch.setitem(fsspec.config.conf, "s3", s3.options)
        data = dv.Dataset(*DATA)
        data.to_zarr(f"{url}.zarr")
        data = dv.open_dataset(f"{url}.zarr", storage_options=s3.options)
    places = {
        "s3 URL": url,
        "s3 mapper": s3.files.get_mapper(url),
        "memory": f"memory://{tmp_path}",
    }
    checkpoint, clean = places[kind], cases.sweep(tmp_path, data, 3, predictions=True)
    cases.sweep(tmp_path, data, 2, predictions=True, checkpoint=checkpoint)
    done(tmp_path)
    assert_same(cases.sweep(tmp_path, data, 3, predictions=True, checkpoint=checkpoint), clean)
    assert done(tmp_path) == [2, 2, 2]
    assert_same(dv.open_result(checkpoint), clean)
    if kind != "memory":
        files = s3.files.cat(s3.files.find(f"{url}/"))
        assert len(files) >= 4
        assert not any(SECRET.encode() in content for content in files.values())


def test_a_store_that_lists_only_sizes_is_known_by_its_content(tmp_path):
    for name, seed, n_fits in [("first", 0, 3), ("other", 1, 3), ("copy", 0, 0)]:
        group = zarr.open_group(tmp_path / name, mode="w")
        data = cases.rows(60, seed)[0], DATA[1]
        for key, values in zip("Xy", data, strict=True):
            group.create_array(key, data=values, compressors=None)
        url = "zip://::file://" + shutil.make_archive(tmp_path / name, "zip", tmp_path / name)
        result = cases.sweep(tmp_path, url, 1, checkpoint=tmp_path)
        assert len(done(tmp_path)) == n_fits
        np.testing.assert_allclose(result.score, cases.sweep(tmp_path, data, 1).score)
        done(tmp_path)


def test_a_mappers_secret_stays_out_of_errors(tmp_path):
    class Talkative(fsspec.AbstractFileSystem):
        def ls(self, *_, **__):
            raise PermissionError(f"{self.storage_options['token']} is not accepted")

    with pytest.raises(dv.DvalidError, match=r"\*\*\* is not accepted"):
        cases.sweep(tmp_path, DATA, checkpoint=Talkative(token="open-sesame").get_mapper("run"))


def test_a_missing_bucket_is_refused_before_any_fit(s3, tmp_path):  # noqa: F811
    with pytest.raises(dv.DvalidError, match="cannot be written") as refusal:
        cases.sweep(tmp_path, DATA, checkpoint=s3.files.get_mapper("absent/run"))
    assert SECRET not in str(refusal.value)
    assert not done(tmp_path)


@pytest.mark.parametrize("place", [True, "", 3.5, "a file", "unknown://run"])
def test_a_bad_place_is_refused_before_any_fit(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a file").write_text("mine")
    with pytest.raises(dv.DvalidError):
        cases.sweep(tmp_path, DATA, checkpoint=place)
    with pytest.raises(dv.DvalidError):
        dv.open_result(place)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a file": "mine"}


def test_a_users_files_stay(tmp_path):
    folder = tmp_path / "runs [1] *"
    (folder / "entries").mkdir(parents=True)
    own = [folder / name for name in ("result", "format-9", "notes.tmp", "entries/a.entries")]
    for file in own:
        file.write_text("mine")
    for _ in range(2):
        result = cases.sweep(tmp_path, DATA, 1, checkpoint=folder)
    assert done(tmp_path) == [0, 0, 0]
    assert dv.open_result(folder).identical(result)
    assert [file.read_text() for file in own] == ["mine"] * 4


def test_calls_that_keep_nothing(tmp_path):
    checkpoint, fitted = tmp_path / "run", Ridge().fit(*DATA)
    for call in (dv.fit, dv.predict, dv.score):
        with pytest.raises(dv.DvalidError, match=f"{call.__name__} takes no checkpoint"):
            call(fitted, DATA, checkpoint=checkpoint)
    dv.plan(Traced(), DATA, checkpoint=checkpoint)
    with pytest.raises(dv.DvalidError, match="no checkpoint or result"):
        dv.open_result(checkpoint)
    assert not checkpoint.exists()


def test_tiny_outcomes_share_files(tmp_path):
    dv.sweep(Ridge(), DATA, grid={"alpha": np.arange(1, 401)}, checkpoint=tmp_path)
    assert n_entries(tmp_path) >= 400
    assert len(entry_files(tmp_path)) <= n_entries(tmp_path) // 10


def test_a_damaged_result_is_refused_and_then_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(held_out, "IN_MEMORY_BYTES", 0)
    result = cases.sweep(tmp_path, DATA, 2, predictions=True, checkpoint=tmp_path)
    file = tmp_path / "dvalid-checkpoint" / "result"
    for content in (file.read_bytes()[:-20], b""):
        file.write_bytes(content)
        with pytest.raises(dv.DvalidError, match="damaged"):
            dv.open_result(tmp_path)
    done(tmp_path)
    cases.sweep(tmp_path, DATA, 2, predictions=True, checkpoint=tmp_path)
    assert not done(tmp_path)
    opened = dv.open_result(tmp_path)
    assert opened.identical(result)
    assert dv.best_params(opened) == dv.best_params(result)
    opened.to_zarr(tmp_path / "copy.zarr", consolidated=False)
    assert_same(dv.open_result(tmp_path / "copy.zarr"), result)
