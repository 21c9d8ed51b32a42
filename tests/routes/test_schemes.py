"""Every route, on folds whose training rows repeat or leave some rows out."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter

import dvalid as dv

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 4))
NUMBERS = X @ [1, -1, 0.5, 0] + RNG.normal(size=150)
CLASSES = np.digitize(NUMBERS, [-0.7, 0.7])
GROUPS, WEIGHTS = RNG.integers(40, size=150), RNG.uniform(0.2, 3, 150)
BOOTSTRAP, ROLLING = dv.Bootstrap(3), dv.RollingOrigin(3, gap=2, window=70)
NEIGHBORS = {"n_neighbors": [1, 3, 9, 20]}
ROUTES = [
    ("refit", DecisionTreeRegressor(min_samples_leaf=4, random_state=0)),
    ("moments", Ridge()),
    ("moments", LinearDiscriminantAnalysis()),
    ("moments", make_pipeline(StandardScaler(), PLSRegression(2))),
    ("neighbors", KNeighborsClassifier(3)),
    ("neighbors", KNeighborsRegressor(4, weights="distance")),
    ("stream", dv.Incremental(SGDRegressor(), batch_size=32, random_state=0)),
    ("stream", LogisticRegression(solver="newton-cholesky", tol=1e-10)),
    ("subsample", dv.Subsample(Ridge(), 30, random_state=0)),
    ("bagging", dv.ForestRegressor(5, random_state=0)),
    ("bagging", dv.ForestClassifier(5, random_state=0)),
    ("search", dv.Search(Ridge(), {"alpha": [0.1, 10, 30, 100]}, cv=3)),
]


def dataset(y, **labels):
    data = dv.Dataset(X, y, **labels)
    data.source = replace(data.source, bounds=np.array([0, 1, 60, 100, 150]))
    return data


def loss(model, y, rows, weights=None):
    predicted = model.predict(X[rows])
    losses = predicted != y[rows] if is_classifier(model) else (predicted - y[rows]) ** 2
    return np.average(losses, weights=None if weights is None else weights[rows])


def plain_loop(model, y, cv, groups=None, weights=None):
    """Each fold's loss on its test rows and on its training rows."""
    units = np.arange(len(y)) if groups is None and cv is BOOTSTRAP else groups
    losses = []
    for train, test in cv.split(X, y, groups):
        given = {"groups": units, "sample_weight": weights}
        given = {k: v[train] for k, v in given.items() if v is not None}
        given = {k: v for k, v in given.items() if has_fit_parameter(model, k)}
        fitted = clone(model).fit(X[train], y[train], **given)
        losses.append([loss(fitted, y, rows, weights) for rows in (test, train)])
    return np.transpose(losses)


def first_metric(result, name="fold_score"):
    return result[name].isel(metric=0).to_numpy()


@pytest.mark.parametrize("cv", [BOOTSTRAP, ROLLING], ids=["bootstrap", "rolling"])
@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(("route", "model"), ROUTES)
def test_each_route_equals_the_plain_loop(route, model, cv, labelled):
    y, labels = CLASSES if is_classifier(model) else NUMBERS, {"groups": GROUPS} if labelled else {}
    if labelled and has_fit_parameter(model, "sample_weight"):
        labels["weights"] = WEIGHTS
    result = dv.cross_validate(model, dataset(y, **labels), cv=cv, train_score=True)
    tested, trained = plain_loop(model, y, cv, **labels)
    assert result.route.item() == route
    assert first_metric(result) == pytest.approx(tested, abs=1e-9)
    assert first_metric(result, "fold_train_score") == pytest.approx(trained, abs=1e-9)
    assert result.ci_low.isnull().all()


@pytest.mark.parametrize("cv", [BOOTSTRAP, ROLLING], ids=["bootstrap", "rolling"])
def test_a_store_on_a_cluster_gives_the_same(cv, cluster, tmp_path):
    models = {str(i): model for i, (_, model) in enumerate(ROUTES) if not is_classifier(model)}
    store = dv.Dataset(X, NUMBERS).to_zarr(tmp_path / "data", chunk_rows=40)
    store.source = replace(store.source, bounds=np.array([0, 40, 120, 150]))
    far = dv.sweep(models, store, cv=cv, predictions=True, client=cluster)
    near = dv.sweep(models, (X, NUMBERS), cv=cv, predictions=True)
    for name in {"score", "prediction", "score_632plus"} & set(near):
        np.testing.assert_allclose(far[name], near[name], atol=1e-9)
    tests = [test for _, test in cv.split(X)]
    assert np.nonzero(far.tested.to_numpy())[1].tolist() == np.concatenate(tests).tolist()


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(KNeighborsRegressor(), NEIGHBORS, cv=3, scoring="neg_mean_squared_error"),
        make_pipeline(StandardScaler(), LassoCV(alphas=40)),
        dv.Subsample(LassoCV(alphas=40), 90, random_state=0),
        dv.Search(KNeighborsRegressor(), NEIGHBORS, cv=3),
        dv.Search(KNeighborsRegressor(), NEIGHBORS, cv=dv.LeaveOneOut()),
        dv.Search(KNeighborsRegressor(), NEIGHBORS, cv=dv.Holdout(order="kennard_stone")),
        dv.Search(dv.ForestRegressor(8, random_state=0), {"min_samples_leaf": [1, 9]}, cv="oob"),
    ],
)
def test_inner_splits_take_the_copies_of_a_row_as_a_group(model):
    expected = []
    for train, test in BOOTSTRAP.split(X):
        fitted = dv.fit(model, dv.Dataset(X[train], NUMBERS[train], groups=train))
        expected.append(loss(fitted, NUMBERS, test))
    result = dv.cross_validate(model, dataset(NUMBERS), cv=BOOTSTRAP)
    assert first_metric(result) == pytest.approx(expected)


def test_a_search_is_not_fooled_by_copies():
    search = dv.Search(KNeighborsRegressor(), {"n_neighbors": [1, 20]})
    result = dv.cross_validate(search, (X, RNG.normal(size=150)), cv=BOOTSTRAP)
    assert set(result.chosen.to_numpy()) == {'{"n_neighbors": 20}'}


def test_inner_folds_follow_the_studys_seed():
    model, cv = LassoCV(cv=3), dv.Holdout()
    data, ((train, test),) = dataset(NUMBERS, groups=GROUPS), cv.split(X, groups=GROUPS)
    scores = []
    for seed in (0, 7):
        folds = list(dv.KFold(3, random_state=seed).split(train, groups=GROUPS[train]))
        fitted = clone(model).set_params(cv=folds).fit(X[train], NUMBERS[train])
        scores += [first_metric(dv.cross_validate(model, data, cv=cv, random_state=seed), "score")]
        assert scores[-1] == pytest.approx(loss(fitted, NUMBERS, test))
    assert scores[0] != scores[1]


def efron_tibshirani(model, y, left_out, weights):
    """Their equations 24 and 26 to 32, with the no-information rate summed over all pairs."""
    model = clone(model).fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    predicted, own = model.predict(X), np.ones(len(y)) if weights is None else weights
    if is_classifier(model):
        pairs = (y[:, None] != predicted).astype(float)
    else:
        pairs = np.square(y[:, None] - predicted).reshape(len(y), len(y), -1).mean(axis=2)
    inside, blind = np.average(np.diag(pairs), weights=own), own @ pairs @ own / own.sum() ** 2
    plain, capped = 0.368 * inside + 0.632 * left_out, min(left_out, blind)
    rate = (capped - inside) / (blind - inside) if min(left_out, blind) > inside else 0
    return plain, plain + (capped - inside) * 0.368 * 0.632 * rate / (1 - 0.368 * rate)


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (Ridge(), NUMBERS + 1e6, None),
        (Ridge(), np.c_[NUMBERS, CLASSES], WEIGHTS),
        (KNeighborsRegressor(1), RNG.normal(size=150), None),
        (KNeighborsClassifier(1), RNG.permutation(CLASSES), None),
        (DecisionTreeClassifier(max_depth=3, random_state=0), CLASSES, WEIGHTS),
        (DecisionTreeClassifier(min_samples_split=999), CLASSES, None),
        (dv.ForestRegressor(5, random_state=0), NUMBERS, WEIGHTS),
        (dv.Subsample(Ridge(), 30, random_state=0), NUMBERS, None),
        (LassoCV(alphas=20), NUMBERS, None),
    ],
)
def test_the_632_estimates_follow_the_paper(model, y, weights):
    result = dv.cross_validate(model, dataset(y, weights=weights), cv=BOOTSTRAP)
    expected = efron_tibshirani(model, y, first_metric(result, "score"), weights)
    for name, value in zip(("score_632", "score_632plus"), expected, strict=True):
        assert first_metric(result, name) == pytest.approx(value)
        assert result[name][1:].isnull().all()


def test_the_632_estimates_are_only_for_a_bootstrap_that_fits():
    grid, metrics = {"alpha": [1, -1]}, {"r2": "r2", "loss": "mse"}
    result = dv.sweep(Ridge(), (X, NUMBERS), grid=grid, cv=BOOTSTRAP, metrics=metrics)
    assert result.score_632plus.notnull().to_numpy().tolist() == [[False, True], [False, False]]
    assert "score_632" not in dv.cross_validate(Ridge(), (X, NUMBERS), cv=ROLLING)
