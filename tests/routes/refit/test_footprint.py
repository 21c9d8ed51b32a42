"""What the routes hold and take, against what `plan` says of them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import accuracy_score, confusion_matrix
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import dvalid as dv
from dvalid.engine.budget import RESERVE
from tests.memory import traced
from tests.routes.stream.stream_cases import in_blocks

NEWTON = LogisticRegression(solver="newton-cholesky")
GATHERED = dv.Metric("right", accuracy_score, greater_is_better=True)
X = np.random.default_rng(0).normal(size=(60_000, 2))
Y = X[:, 0] + X[:, 1] ** 3 > X[::-1, 0]


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        NEWTON,
        dv.Incremental(SGDClassifier(), batch_size=1000),
        dv.Subsample(DummyClassifier(), 100),
    ],
)
def test_predictions_that_cannot_be_pooled_are_refused(model):
    data, options = in_blocks(dv.Dataset(X, Y), 2000), {"cv": 20, "memory_limit": "16MB"}
    assert not dv.plan(model, data, **options).refusal
    with pytest.raises(MemoryError, match="Gathering 60,000 predictions"):
        dv.sweep(model, data, metrics=GATHERED, **options)


def test_refit_counts_the_training_rows_of_every_fold():
    options = {"cv": 20, "memory_limit": "80MB", "metrics": GATHERED}
    assert not dv.plan(DummyClassifier(), (X, Y), **options).refusal
    refusal = dv.plan(DummyClassifier(), (X, Y), train_score=True, **options).refusal
    assert "Gathering 1,200,000 predictions" in refusal


@pytest.mark.parametrize(
    "model", [DummyRegressor(), Ridge(), KNeighborsRegressor(), dv.ForestRegressor(2)], ids=str
)
def test_every_route_counts_each_target_of_a_gathered_row(model):
    options = {"memory_limit": "200MB", "metrics": "neg_median_absolute_error"}
    wide = X, np.tile(X, 10)
    assert not dv.plan(model, wide, memory_limit="200MB").refusal
    assert not dv.plan(model, (X, X[:, 0]), **options).refusal
    assert "Gathering" in dv.plan(model, wide, **options).refusal


def test_a_refit_task_plans_for_the_predictions_of_all_its_candidates(monkeypatch):
    monkeypatch.setattr("dvalid.routes.refit.schedule._JOBS_IN_MEMORY", 1)
    monkeypatch.setattr("dvalid.engine.local._may_start_processes", bool)  # Or they are not traced.
    options = {"grid": {"random_state": range(60)}, "cv": 2, "memory_limit": "80MB"}
    options["metrics"] = dv.Metric("one", lambda *_: 1.0, greater_is_better=True)
    plan = dv.plan(DummyClassifier(), (X, Y), **options)
    bound = 2 * plan.room  # The tasks' room, and as much for pooling in the caller.
    _, peak = traced(lambda: dv.sweep(DummyClassifier(), (X, Y), **options), bound)
    assert plan.memory - RESERVE <= plan.room
    assert peak < bound


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("model", "rows", "why"),
    [
        (KNeighborsClassifier(), sparse.csr_array(X[:60]), "sparse"),
        (NEWTON, pd.DataFrame({"a": X[:60, 0], "b": pd.Categorical([1, 2] * 30)}), "of numbers"),
    ],
)
def test_the_plan_names_the_route_that_is_taken(model, rows, why, stored, tmp_path):
    data = dv.Dataset(rows, Y[:60])
    data = data.to_zarr(tmp_path / "rows.zarr") if stored else data
    assert why in dv.plan(model, data).routes.why["refit"]
    assert dv.sweep(model, data).route.item() == "refit"


@pytest.mark.parametrize(
    "model", [DummyClassifier(), KNeighborsClassifier(), dv.ForestClassifier(2)], ids=str
)
def test_confusion_tables_that_cannot_fit_are_refused(model):
    rows, labels = X[:10_000], np.arange(10_000)
    assert not dv.plan(model, (rows, labels % 500), memory_limit="200MB").refusal
    with pytest.raises(MemoryError, match=r"each pair of 2,000 classes.*merge the rare classes"):
        dv.sweep(model, (rows, labels % 2000), memory_limit="200MB")


def test_a_refit_task_plans_for_the_confusion_tables_of_all_its_candidates(monkeypatch):
    monkeypatch.setattr("dvalid.routes.refit.schedule._JOBS_IN_MEMORY", 1)
    monkeypatch.setattr("dvalid.engine.local._may_start_processes", bool)
    monkeypatch.setattr("dvalid.results.held_out.IN_MEMORY_BYTES", 2**20)
    data, room = (X[:1200], np.arange(1200) % 300), 20_000_000
    options = {"grid": {"random_state": range(60)}, "cv": dv.Holdout(), "memory_limit": 4 * room}
    result, peak = traced(lambda: dv.sweep(DummyClassifier(), data, **options), 2 * room)
    assert peak < 2 * room < result.confusion.nbytes
    assert (result.confusion.sum(["actual", "predicted"]) == result.n_test.item()).all()


@pytest.mark.parametrize("shortcuts", [True, False])
def test_a_fold_of_few_rows_keeps_no_table_of_many_classes(shortcuts, monkeypatch, tmp_path):
    monkeypatch.setattr("dvalid.engine.local._may_start_processes", bool)
    labels, bound = np.arange(1500) % 300, 15 * 8 * 300**2  # There are 30 fits.
    options = {"grid": {"n_neighbors": [1, 2, 3]}, "cv": 10, "shortcuts": shortcuts}
    sweep = partial(dv.sweep, KNeighborsClassifier(), (X[:1500], labels), **options)
    saved = sweep(predictions=True, checkpoint=tmp_path)
    result, peak = traced(sweep, bound)
    assert peak < bound
    assert sweep(predictions=True, checkpoint=tmp_path).confusion.equals(result.confusion)
    for table, predicted in zip(result.confusion, saved.prediction, strict=True):
        assert (table == confusion_matrix(labels, predicted.squeeze())).all()


def test_neighbours_plan_for_the_confusion_tables_of_all_candidates():
    data = np.zeros((400_000, 1)), np.arange(400_000) % 1000
    plan = partial(dv.plan, KNeighborsClassifier(), data, memory_limit="400MB")
    assert not plan().refusal
    assert "each pair of 1,000 classes" in str(plan(grid={"n_neighbors": range(1, 31)}).refusal)
