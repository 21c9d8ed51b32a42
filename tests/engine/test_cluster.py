import os

import dask.array as da
import numpy as np
import pytest
import sklearn
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold

import dvalid as dv
from dvalid.data import source
from dvalid.engine import cluster as engine
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, WEIGHTS, Probe, X, process_id


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 23 * 32)


def worker_ids(cluster):
    return set(cluster.run(os.getpid).values())


@pytest.mark.parametrize("kind", ["memory", "scattered", "store", "dask"])
def test_a_cluster_gives_the_local_result(cluster, tmp_path, monkeypatch, kind):
    lazy = (lambda values: da.from_array(values, 25)) if kind == "dask" else np.asarray
    data = dv.Dataset(lazy(X), lazy(CLASSES), groups=GROUPS, weights=WEIGHTS)
    data = data.to_zarr(tmp_path / "s", chunk_rows=23) if kind == "store" else data
    if kind == "scattered":
        monkeypatch.setattr(engine, "_SMALL", 0)

    def studies(client):
        train, test = dv.train_test_split(data, client=client)
        fitted = dv.fit(LogisticRegression(), train, client=client)
        options = {"grid": {"tol": [-1, 1e-4]}, "cv": GroupKFold(2), "predictions": True}
        return (
            dv.sweep(LogisticRegression(), data, client=client, **options).drop_vars("fit_time"),
            dv.score(fitted, test, metrics=["log_loss", "f1_macro"], client=client),
            dv.predict(fitted, test, client=client).compute(scheduler=client),
        )

    for remote, local in zip(studies(cluster), studies(None), strict=True):
        xr.testing.assert_identical(remote, local)


@pytest.mark.parametrize("cv", [6, dv.LeaveOneOut()])
def test_the_current_client_is_used_and_both_workers_fit(cluster, cv):
    with cluster.as_current():
        result = dv.cross_validate(Probe(process_id), (X[:9], NUMBERS[:9]), cv=cv, predictions=True)
    assert set(result.prediction.values.flat) == worker_ids(cluster)


def test_settings_travel_and_errors_come_back(cluster):
    model = Probe(lambda X, y: sklearn.get_config()["working_memory"])
    with sklearn.config_context(working_memory=77):
        assert dv.fit(model, (X, NUMBERS), client=cluster).seen_ == 77
    with pytest.raises(ValueError, match="Got -1 instead"):
        dv.cross_validate(Ridge(-1), (X, NUMBERS), client=cluster)


def test_a_study_inside_a_fit_runs_in_place(cluster):
    def study(X, y):
        return dv.cross_validate(Probe(process_id), (X, y), predictions=True).prediction.std()

    assert dv.fit(Probe(study), (X, NUMBERS), client=cluster).seen_ == 0


def test_a_lost_chunk_is_an_error_and_not_a_failed_fit(cluster, tmp_path):
    data = dv.Dataset(X, NUMBERS).to_zarr(tmp_path / "s", chunk_rows=23)
    (tmp_path / "s/y/c/1").unlink()
    with pytest.raises(dv.DvalidError, match="y/c/1"):
        dv.cross_validate(Ridge(), data, client=cluster)


def test_inner_jobs_are_capped(cluster):
    class Jobs(Probe):
        def fit(self, X, y):
            self.seen_ = self.n_jobs
            return self

    result = dv.cross_validate(Jobs(n_jobs=-1), (X, NUMBERS), predictions=True, client=cluster)
    assert_allclose(result.prediction, 1)


@pytest.mark.parametrize("remote", [False, True])
def test_progress_counts_fits_and_blocks_on_standard_error(cluster, capsys, remote):
    client, data = cluster if remote else None, (X, NUMBERS)
    dv.cross_validate(Ridge(), data, client=client)
    assert capsys.readouterr() == ("", "")
    dv.sweep(Ridge(), data, grid={"alpha": [1, 2]}, cv=3, progress=True, client=client)
    dv.score(Ridge().fit(*data), data, progress=True, client=client)
    out, err = capsys.readouterr()
    assert not out
    assert "6/6" in err
    assert "3/3" in err
