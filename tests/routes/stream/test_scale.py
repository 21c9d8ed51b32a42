"""What all streamed models promise about reads, memory and workers."""

import errno
import pickle
from collections import Counter
from itertools import count

import dask.config
import numpy as np
import pytest
from dask.system import CPU_COUNT
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import dvalid as dv
from dvalid.data.source import Source
from dvalid.engine.budget import RESERVE
from tests.memory import traced
from tests.routes.stream import stream_cases as cases

NEWTON = LogisticRegression(solver="newton-cholesky")
MODELS = {
    "newton": make_pipeline(StandardScaler(), NEWTON),
    "incremental": dv.Incremental(SGDClassifier(), epochs=2, batch_size=1000, random_state=0),
    "subsample": dv.Subsample(DecisionTreeClassifier(max_depth=4), 500, random_state=0),
}


@pytest.fixture(scope="module")
def rows():
    X, y = cases.make(n_rows=30_000, n_classes=3)
    return np.hstack([X, np.random.default_rng(1).normal(size=(len(X), 8))]), y


@pytest.fixture(scope="module")
def store(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "rows.zarr"
    return cases.in_blocks(dv.Dataset(*rows).to_zarr(path, chunk_rows=3000), 3000)


@pytest.fixture
def reads(monkeypatch):
    counts, read = Counter(), Source.read

    def counting(source, number, *fields):
        block = read(source, number, *fields)
        counts[number] += block.X is not None
        return block

    monkeypatch.setattr(Source, "read", counting)
    return counts


def test_blocks_workers_and_the_budget_change_nothing(rows, store, cluster):
    options = {"cv": 3, "predictions": True}
    here = dv.sweep(MODELS, rows, **options)
    there = dv.sweep(MODELS, store, client=cluster, memory_limit="8MB", **options)
    assert there.route.values.tolist() == ["stream", "stream", "subsample"]
    assert_array_equal(there.prediction, here.prediction)
    assert_allclose(there.probability, here.probability, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_fit_works_beyond_memory(name, rows, store, cluster):
    fitted = dv.fit(MODELS[name], store, client=cluster, memory_limit="8MB")
    plain = dv.fit(MODELS[name], rows, shortcuts=False)
    assert type(fitted) is type(MODELS[name])
    assert_array_equal(fitted.predict(rows[0]), plain.predict(rows[0]))


def test_incremental_reads_once_for_all_folds_candidates_and_epochs(store, reads, tmp_path):
    grid = {"model__alpha": [0.1, 1], "random_state": [0, 1]}
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        dv.sweep(MODELS["incremental"], store, grid=grid, cv=3, memory_limit="8MB")
    assert set(reads.values()) == {1}
    assert not list(tmp_path.iterdir())


def test_newton_reads_once_a_step_for_all_folds_and_candidates(rows, store, reads):
    n_steps = clone(NEWTON).fit(*rows).n_iter_.item()
    dv.sweep(NEWTON, store, grid={"tol": [1e-2, 1e-3, 1e-4], "fit_intercept": [True, False]})
    # The survey, the starting point and the scoring take one each; a fold may take one more step.
    assert 3 < max(reads.values()) <= n_steps + 4


def test_folds_share_the_reads_of_small_samples(store, reads):
    model = dv.Subsample(DecisionTreeClassifier(), 50)
    planned = dv.plan(model, store, cv=64).routes.passes.item()
    dv.sweep(model, store, cv=64)
    assert set(reads.values()) == {planned}
    assert planned <= 2 * max(2, CPU_COUNT)


@pytest.mark.parametrize("name", MODELS)
def test_memory_follows_the_plan_and_not_the_rows(name):
    X = np.random.default_rng(0).normal(size=(250_000, 16))
    data = cases.in_blocks(dv.Dataset(X, X[:, 0] + X[:, 1] ** 3 > X[:, 2] ** 5), 5000)
    options = {"cv": dv.Holdout(), "memory_limit": "24MB"}
    planned = dv.plan(MODELS[name], data, **options).memory - RESERVE
    dv.sweep(MODELS[name], cases.make())  # Or first imports would be counted.
    bound = planned + 4 * 5000 * 16 * 8  # The reserve covers the blocks.
    _, peak = traced(lambda: dv.sweep(MODELS[name], data, **options), bound)
    assert peak < bound < X.nbytes / 3


def test_without_shortcuts_only_scikit_learns_own_model_is_refitted(rows):
    routes = dv.plan(MODELS, rows, shortcuts=False).routes.candidates
    assert routes.to_dict() == {"stream": 1, "subsample": 1, "refit": 1}


@pytest.mark.parametrize("study", [dv.fit, dv.sweep])
def test_a_refusal_for_memory_names_the_ways_out(study, store):
    def refusal(model, **options):
        with pytest.raises(MemoryError) as error:
            study(model, store, memory_limit="8MB", **options)
        return str(error.value)

    assert "dv.Subsample" in (general := refusal(SVC()))
    assert "dv.Incremental" in general
    assert "newton" not in general
    other = make_pipeline(StandardScaler(), LogisticRegression(solver="lbfgs"))
    assert 'solver="newton-cholesky") works at any size' in refusal(other)
    assert "is not streamed" in refusal(NEWTON, shortcuts=False)


@pytest.mark.parametrize("study", [dv.fit, dv.sweep])
@pytest.mark.parametrize("n_writes", [0, 25])
def test_a_full_disk_is_explained_and_left_clean(study, n_writes, store, monkeypatch, tmp_path):
    dump, calls = pickle.dump, count()

    def filling(*arguments, **options):
        if next(calls) >= n_writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        dump(*arguments, **options)

    monkeypatch.setattr(pickle, "dump", filling)
    monkeypatch.setattr("dvalid.engine.local._may_start_processes", bool)  # Stay in this process.
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        pytest.raises(dv.DvalidError, match=r"No space left.*temporary-directory") as error,
    ):
        study(MODELS["incremental"], store, memory_limit="8MB")
    assert str(tmp_path) in str(error.value)
    assert not list(tmp_path.iterdir())
