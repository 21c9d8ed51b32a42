"""The neighbors route against the plain loop."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import dvalid as dv
from dvalid.data import source
from dvalid.metrics.protocol import MergeableMetric
from tests.memory import traced
from tests.routes.neighbors.test_nearest import squared_distances
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, X

GRID = {"n_neighbors": [4, 1], "weights": ["uniform", "distance"]}
SCHEMES = [
    3,
    dv.KFold(2, repeats=2),
    dv.KFold(3, order="blocked", stratify=False),
    dv.Holdout(0.3, repeats=2),
    dv.Holdout(0.6, order="blocked"),
    dv.LeaveOneOut(),
    dv.Resubstitution(),
]


def assert_same(ours, theirs):
    assert set(ours.route.values) == {"neighbors"}
    varying = ["route", "fit_time", "neighbor", "nearest"]
    xr.testing.assert_allclose(
        *(result.drop_vars(varying, errors="ignore") for result in (ours, theirs)), 1e-9, 1e-9
    )


def assert_as_refit(model, data, plain_data=None, **options):
    options = {"grid": GRID, "train_score": True, "predictions": True} | options
    ours = dv.sweep(model, data, **options)
    # A tree computes distances directly; scikit-learn's brute force loses digits to an offset.
    exact = type(model)(algorithm="kd_tree")
    assert_same(ours, dv.sweep(exact, plain_data or data, shortcuts=False, **options))
    return ours


def features(kind, random, n):
    plain = random.normal(size=(n, 3))
    return {
        "offset": plain + 1e7,
        "constant": np.c_[plain, np.full(n, 5.0)],
        "collinear": plain[:, :1] + 1e-9 * plain,
        "wide": random.normal(size=(n, 50)),
        "float32": (plain + 100).astype(np.float32),
        "integers": random.integers(-(10**8), 10**8, (n, 2)),
        "table": pd.DataFrame(plain, columns=list("abc")).assign(d=plain[:, 0] > 0),
    }[kind]


@given(
    kind=st.sampled_from(
        ["offset", "constant", "collinear", "wide", "float32", "integers", "table"]
    ),
    target=st.sampled_from(["classes", "text", "numbers", "several"]),
    cv=st.sampled_from(SCHEMES),
    grouped=st.booleans(),
    seed=st.integers(0, 99),
)
def test_the_answer_is_that_of_refit(kind, target, cv, grouped, seed):
    random, n = np.random.default_rng(seed), 16
    classes = np.r_[2, random.permutation(n - 1) % 2]  # One class is missing from some fold.
    y = {
        "classes": classes,
        "text": np.array(["b", "a", "c"], object)[classes],
        "numbers": np.where(np.arange(n) == 3, np.nan, random.normal(size=n)),
        "several": random.normal(size=(n, 2)),
    }[target]
    data = dv.Dataset(features(kind, random, n), y, groups=np.arange(n) % 8 if grouped else None)
    if target in ("numbers", "several"):
        assert_as_refit(KNeighborsRegressor(), data, cv=cv)
    else:
        metrics = ["error", "kappa", "brier", "log_loss", "margin"]
        assert_as_refit(KNeighborsClassifier(), data, cv=cv, metrics=metrics)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.TimeSeriesSplit(2),
        [(np.r_[40:5:-1, 10:20], np.r_[0:8, 50:60])],  # Out of order, repeated and overlapping.
    ],
)
def test_foreign_folds_and_metrics(cv):
    metrics = ["roc_auc", "average_precision", "f1_macro", "neg_log_loss"]
    assert_as_refit(KNeighborsClassifier(), (X, NUMBERS > 0), cv=cv, metrics=metrics)


@dataclass
class Count:
    """A metric that ignores weights."""

    n: int

    @classmethod
    def summarise(cls, predictions):
        return cls(len(predictions.rows))

    def merge(self, other):
        return Count(self.n + other.n)


@pytest.mark.parametrize(
    "metric",
    [
        "neg_median_absolute_error",
        MergeableMetric("count", Count, lambda state: state.n, greater_is_better=True),
    ],
)
def test_a_users_metric_sees_every_training_row_of_leave_one_out(metric):
    data = X[:9], NUMBERS[:9]
    assert_as_refit(KNeighborsRegressor(), data, cv=dv.LeaveOneOut(), metrics=metric)


@pytest.mark.parametrize("cv", SCHEMES, ids=repr)
def test_duplicated_rows_stay_in(cv):
    data = np.tile(X[:7], (3, 1)), np.tile(NUMBERS[:7], 3)
    assert_as_refit(KNeighborsRegressor(), data, cv=cv)


@pytest.mark.parametrize("cv", [dv.KFold(3), dv.LeaveOneOut(), dv.Holdout()], ids=repr)
def test_ties_go_to_the_lowest_row_and_the_first_class(cv):
    random = np.random.default_rng(0)
    points, y = random.integers(0, 3, (50, 2)) + 1e7, random.integers(0, 3, 50).astype(float)
    y[[0, 20]] = np.nan  # The source's row numbers are reported, not ranks.
    cv = cv if isinstance(cv, dv.LeaveOneOut) else type(cv)(stratify=False)
    model, squares = KNeighborsClassifier(4), squared_distances(points)
    result = dv.cross_validate(model, (points, y), cv=cv, predictions=True, train_score=True)
    assert result.neighbor.dims == ("row", "nearest")

    def predict(train, rows):
        nearest = train[np.argsort(squares[np.ix_(rows, train)], axis=1, kind="stable")[:, :4]]
        return nearest, np.array([np.bincount(y[own].astype(int)).argmax() for own in nearest])

    wrong = []
    for train, test in cv.split(points, y):
        nearest, classes = predict(train, test)
        assert_array_equal(result.neighbor.sel(row=test), nearest)
        assert_array_equal(result.prediction.sel(row=test, repeat=0), classes)
        wrong.extend(predict(train, train)[1] != y[train])
    assert_allclose(result.train_score.sel(metric="error"), np.mean(wrong))
    assert_array_equal((result.neighbor == -1).all("nearest"), ~result.tested[0])


def test_repeats_have_their_own_neighbours():
    cv, model = dv.KFold(2, repeats=2), KNeighborsRegressor(1)
    result = dv.cross_validate(model, (X, NUMBERS), cv=cv, predictions=True)
    assert result.neighbor.dims == ("repeat", "row", "nearest")
    assert_array_equal(NUMBERS[result.neighbor[..., 0]], result.prediction)


def test_iris_by_leave_one_out():
    model, iris = KNeighborsClassifier(1), load_iris(return_X_y=True)
    result = dv.cross_validate(model, iris, cv=dv.LeaveOneOut(), predictions=True)
    assert np.trace(result.confusion) == 144
    assert result.neighbor.sel(row=[101, 142]).values.tolist() == [[142], [101]]  # Duplicates.


class Subclass(KNeighborsRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "rows", "why"),
    [
        (KNeighborsRegressor(p=1), X, "p=1"),
        (KNeighborsRegressor(metric="cosine"), X, "metric='cosine'"),
        (KNeighborsRegressor(metric_params={"w": np.ones(4)}), X, "metric_params="),
        (KNeighborsRegressor(weights=np.exp), X, "weights="),
        (KNeighborsRegressor(0), X, "n_neighbors=0"),
        (KNeighborsRegressor(2.0), X, "n_neighbors=2.0"),
        (KNeighborsRegressor(algorithm="fast"), X, "algorithm='fast'"),
        (KNeighborsRegressor(49), X, "more than a fold's training rows"),
        (Subclass(), X, "subclass"),
        (KNeighborsRegressor(), sparse.csr_array(X), "sparse"),
    ],
)
def test_what_is_not_understood_is_declined(model, rows, why):
    assert why in dv.plan(model, (rows, NUMBERS)).routes.why["refit"]


def test_too_many_neighbours_fail_alone():
    result = dv.sweep(KNeighborsRegressor(), (X, NUMBERS), grid={"n_neighbors": [48, 49]})
    assert result.route.values.tolist() == ["neighbors", "refit"]
    assert result.score.isnull().all("metric").values.tolist() == [False, True]


def test_weights_are_refused():
    with pytest.raises(dv.DvalidError, match="takes no sample_weight"):
        dv.sweep(KNeighborsRegressor(), dv.Dataset(X, NUMBERS, weights=np.arange(60) % 2))


@pytest.mark.parametrize("cv", [3, dv.LeaveOneOut(), dv.Holdout()], ids=repr)
@pytest.mark.parametrize(("value", "text"), [(np.nan, "NaN"), (np.inf, "inf"), ("a", "convert")])
def test_bad_features_raise_the_estimators_error(cv, value, text):
    table = pd.DataFrame(X).astype(object if value == "a" else float)
    table.iloc[7, 1] = value
    with pytest.raises(ValueError, match=text):
        dv.sweep(KNeighborsRegressor(), (table, NUMBERS), cv=cv)


def test_a_nan_fails_only_the_folds_that_meet_it():
    rows = np.where(np.arange(60)[:, None] == 59, np.nan, X)
    cv = model_selection.TimeSeriesSplit(3)
    result = assert_as_refit(KNeighborsRegressor(), (rows, NUMBERS), cv=cv)
    assert (result.failure[0] != "").values.tolist() == [False, False, True]


def test_features_whose_squares_might_overflow_are_handed_back():
    result = dv.sweep(KNeighborsRegressor(), (X * 1e145, NUMBERS), predictions=True)
    assert (result.route.item(), "neighbor" in result) == ("refit", False)
    assert_allclose(result.score, dv.sweep(KNeighborsRegressor(), (X, NUMBERS)).score)


@pytest.mark.parametrize("cv", [3, dv.LeaveOneOut(), dv.Holdout(order="blocked")], ids=repr)
def test_blocks_memory_and_workers_change_nothing(cv, cluster, monkeypatch):
    random = np.random.default_rng(0)
    rows, y = random.integers(0, 5, (1500, 3)), random.integers(0, 3, 1500)
    options = {"grid": GRID, "cv": cv, "predictions": True, "train_score": True}
    whole = dv.sweep(KNeighborsClassifier(), (rows, y), **options)
    monkeypatch.setattr(source, "BLOCK_BYTES", 2**13)
    for run in ({"memory_limit": "2MB"}, {"client": cluster}):
        result = dv.sweep(KNeighborsClassifier(), (rows, y), **options, **run)
        assert_same(result, whole)
        assert_array_equal(result.neighbor, whole.neighbor)


def test_leaving_groups_out_on_a_cluster(cluster):
    data = dv.Dataset(X, CLASSES, groups=GROUPS)
    assert_as_refit(KNeighborsClassifier(), data, cv=dv.LeaveOneOut(), client=cluster)


def test_memory_follows_the_plan_where_refit_is_refused(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 2**16)
    rows = np.random.default_rng(0).normal(size=(60_000, 3))
    arguments, options = (KNeighborsRegressor(), (rows, rows[:, 0])), {"memory_limit": "16MB"}
    with pytest.raises(MemoryError):
        dv.sweep(*arguments, shortcuts=False, **options)
    expected, plan = dv.sweep(*arguments), dv.plan(*arguments, **options)
    bound = plan.routes.memory["neighbors"]
    result, peak = traced(lambda: dv.sweep(*arguments, **options), bound)
    assert peak < bound <= 4e6
    assert_same(result, expected)
