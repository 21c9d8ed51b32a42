"""Permutations that share their passes give what each gives alone."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dvalid as dv
from dvalid.routes.moments.shared import footprint, reading, sweep
from dvalid.routes.permuted.procedure import Procedure
from tests.routes.permuted.plain import assert_as_plain, assert_same, regression

MODELS = [
    Ridge(),
    Ridge(fit_intercept=False),
    LinearRegression(),
    PLSRegression(3),
    PLSRegression(3, scale=False),
    make_pipeline(StandardScaler(), PCA(3, svd_solver="full"), Ridge()),
]


@pytest.fixture
def shared(monkeypatch):
    """Fail if a permutation is taken on its own."""
    monkeypatch.delattr(Procedure, "verdicts")


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("shape", [(60, 5), (60, 5, 2), (24, 70), (24, 70, 2)], ids=str)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_equals_the_plain_loop(model, shape):
    X, y = regression(*shape)
    X[:, 3] = 2
    assert_as_plain(model, X, y, dv.KFold(3))


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize(
    "cv",
    [
        dv.LeaveOneOut(),
        dv.Holdout(),
        dv.Resubstitution(),
        dv.RollingOrigin(2),
        dv.Bootstrap(1),
        model_selection.KFold(3),
    ],
    ids=str,
)
def test_any_blind_splitter(cv):
    assert_as_plain(Ridge(), *regression(16), cv)


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("is_constant", [False, True])
def test_groups_and_weights(is_constant, monkeypatch):
    monkeypatch.setattr(footprint, "_PARTED_FROM", 1)
    monkeypatch.setattr(reading, "run_length", lambda width: 7)
    (X, y), groups = regression(), np.arange(60) % 11
    y, weights = y[groups] if is_constant else y, np.arange(60.0) % 7
    assert_as_plain(Ridge(), X, y, dv.KFold(3), groups=groups, weights=weights)


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("model", [LinearRegression(), PLSRegression(8)], ids=str)
@pytest.mark.parametrize("n_rows", [24, 200])
def test_collinear_features_are_read_again(model, n_rows):
    X, y = regression(n_rows, 30)
    X = X[:, :3] @ np.random.default_rng(1).normal(size=(3, 30)) + 1e-3 * X
    assert_as_plain(model, X, y, dv.KFold(3))


@pytest.mark.usefixtures("shared")
def test_a_search_is_tuned_anew_for_each_permutation():
    grid, inner = {"plsregression__n_components": [1, 2, 3, 4]}, model_selection.KFold(3)
    model = make_pipeline(StandardScaler(), PLSRegression())
    # The inner folds are of equal size, so the mean over them is the pooled error.
    plain = model_selection.GridSearchCV(model, grid, cv=inner, scoring="neg_mean_squared_error")
    assert_as_plain(dv.Search(model, grid, cv=inner), *regression(45), dv.KFold(3), plain)


SEARCH = {"cv": 3, "rule": "one_se", "simpler": ("n_components", "low")}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Lasso(0.1, tol=1e-12), {"cv": dv.KFold(2, repeats=2)}),
        (Ridge(), {"cv": 2, "metrics": ["neg_median_absolute_error", "r2"]}),
        (dv.Search(PLSRegression(), {"n_components": [1, 2, 9]}, **SEARCH), {"cv": 2}),
        (dv.Search(Ridge(), {"alpha": [1, 1e2, 1e4]}, cv=2, metric="neg_max_error"), {"cv": 2}),
    ],
)
def test_equals_one_permutation_at_a_time(model, options, monkeypatch):
    data, options = regression(), options | {"n_permutations": 3}
    alone = dv.y_randomization(model, data, shortcuts=False, **options)
    monkeypatch.delattr(Procedure, "verdicts")
    assert_same(dv.y_randomization(model, data, **options), alone)


@pytest.mark.usefixtures("shared")
def test_a_small_budget_takes_fewer_permutations_and_folds_at_a_time(monkeypatch):
    data, layouts, together = regression(200, 20), [], sweep.Sweep._together

    def noted(self, layout, sets, picks):
        layouts.append((len(sets), len(layout.waves)))
        return together(self, layout, sets, picks)

    monkeypatch.setattr(sweep.Sweep, "_together", noted)
    options = {"n_permutations": 39, "cv": 20}
    ample = dv.y_randomization(Ridge(), data, **options)
    assert layouts == [(40, 1)]
    assert_same(dv.y_randomization(Ridge(), data, memory_limit="2.5MB", **options), ample)
    assert all(n_sets < 40 and n_waves > 1 for n_sets, n_waves in layouts[1:])


def test_what_rounding_decides_is_left_to_scikit_learn():
    X, y = regression()
    X[:, 3] = X[:, 2]
    assert_as_plain(PLSRegression(4), X, y, dv.KFold(3))
