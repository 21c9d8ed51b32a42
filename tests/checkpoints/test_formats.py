"""Files that released versions wrote still open, and those of a newer format are refused.

Each sample holds `table()`, or a study of it. A new format gets a new sample beside the old.
"""

import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier

import dvalid as dv

SAMPLES = Path(__file__).parent / "samples"


def table():
    size = np.arange(24) * 7 % 24 / 2
    X = pd.DataFrame({"size": size, "site": pd.Categorical(["north", "south"] * 12)})
    return X, np.where((size > 3) & (size < 9), "good", "bad")


def study(**options):
    (X, y), grid = table(), {"max_depth": [1, 2]}
    cv = dv.KFold(2, order="blocked")
    return dv.sweep(DecisionTreeClassifier(), (X[["size"]], y), grid=grid, cv=cv, **options)


def unpacked(name, folder):
    shutil.unpack_archive(SAMPLES / f"{name}.zip", folder)
    return folder


def test_a_store(tmp_path):
    X, y = dv.open_dataset(unpacked("store-1", tmp_path)).load()
    assert X.to_dict("list") == table()[0].to_dict("list")
    assert X["site"].dtype == "category"
    assert list(y) == list(table()[1])


@pytest.mark.parametrize("name", ["result-1", "checkpoint-1"])
def test_a_result(name, tmp_path):
    result, (X, y) = dv.open_result(unpacked(name, tmp_path)), table()
    for candidate, depth in enumerate([1, 2]):
        model = DecisionTreeClassifier(max_depth=depth).fit(X[["size"]][12:], y[12:])
        expected = accuracy_score(y[:12], model.predict(X[["size"]][:12]))
        assert result.fold_score.sel(metric="accuracy")[candidate, 0] == pytest.approx(expected)
    assert dv.best_params(result) == {"max_depth": 2}
    assert len(dv.summary(result))


def test_a_study_goes_on_in_an_old_checkpoint(tmp_path):
    old = dv.open_result(unpacked("checkpoint-1", tmp_path))
    np.testing.assert_allclose(study(checkpoint=tmp_path).score, old.score)


def test_a_saved_cube(tmp_path):
    cube = dv.oob_error(dv.ForestClassifier(3), table())
    cube.to_zarr(tmp_path / "cube.zarr", consolidated=False)
    assert dv.open_result(tmp_path / "cube.zarr").identical(cube)


def test_results_in_netcdf(tmp_path):
    cube = dv.oob_error(dv.ForestClassifier(3), table())
    for result in (study(predictions=True), cube):
        result.to_netcdf(file := tmp_path / "result.nc")
        fsspec.filesystem("memory").put_file(file, f"memory://{file}")
        assert dv.open_result(file).identical(result)
        assert dv.open_result(f"memory://{file}").identical(result)


def test_a_newer_store(tmp_path):
    group = zarr.open_group(unpacked("store-1", tmp_path), mode="r+")
    group.attrs["dvalid"] = group.attrs["dvalid"] | {"format": 99}
    with pytest.raises(dv.DvalidError, match=r"format 99.*Upgrade"):
        dv.open_dataset(tmp_path)


def test_a_newer_result(tmp_path):
    zarr.open_group(unpacked("result-1", tmp_path), mode="r+").attrs["schema_version"] = 99
    with pytest.raises(dv.DvalidError, match=r"schema version 99.*Upgrade"):
        dv.open_result(tmp_path)


def test_a_newer_checkpoint(tmp_path):
    own = unpacked("checkpoint-1", tmp_path) / "dvalid-checkpoint"
    (own / "format-1").rename(own / "format-99")
    before = sorted(tmp_path.rglob("*"))
    for call in (lambda: dv.open_result(tmp_path), lambda: study(checkpoint=tmp_path)):
        with pytest.raises(dv.DvalidError, match=r"format 99.*Upgrade"):
            call()
    assert sorted(tmp_path.rglob("*")) == before
