"""Pipelines share their equal first steps, and still give the plain loop's answer."""

import threading

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFECV, SelectKBest, f_regression
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

import dvalid as dv
from dvalid.engine import start
from tests.routes.refit.plain import GROUPS, NUMBERS, WEIGHTS, Probe, Vandal, X, loop

ALPHAS = {"ridge__alpha": [1, 10, 100]}
fits = []


class Widen(TransformerMixin, BaseEstimator):
    """Stateless, and records its fits."""

    def __init__(self, times=1):
        self.times = times

    def fit(self, X, y):
        fits.append(self.times)
        return self

    def transform(self, X):
        return np.tile(X, self.times)


@pytest.fixture
def counted(monkeypatch):
    """One thread, so that every fit happens in this process."""
    monkeypatch.setattr(start, "CPU_COUNT", 1)
    fits.clear()
    return fits


def assert_as_plain(model, grid, features=X, cv=None, **options):
    cv = cv or dv.KFold(2)
    options = {"cv": cv, "predictions": True, "train_score": True, "metrics": "mse"} | options
    result = dv.sweep(model, (features, NUMBERS), grid=grid, shortcuts=False, **options)
    folds, tested = list(cv.split(X)), result.tested[0].values
    for i, params in enumerate(ParameterGrid(grid)):
        plain = clone(model).set_params(**params)
        assert_allclose(result.prediction[i, 0, tested], loop(plain, features, NUMBERS, folds))
        inside = loop(plain, features, NUMBERS, [(folds[0][0], folds[0][0])])
        expected = np.mean((inside - NUMBERS[folds[0][0]]) ** 2)
        assert_allclose(result.fold_train_score[i, 0], expected)


STEPS = [
    "passthrough",
    None,
    StandardScaler(copy=False),
    PCA(2, copy=False),
    SelectKBest(f_regression, k=2),
    RBFSampler(n_components=3, random_state=np.random.RandomState(0)),
    FunctionTransformer(lambda rows: np.asarray(rows) + 1),
    FunctionTransformer(lambda rows: np.asarray(rows) + 2),
    TargetEncoder(cv=KFold(2)),  # Its fit_transform is not its transform.
    make_pipeline(StandardScaler(), PCA(2)),
]
choices = st.lists(st.sampled_from(STEPS), min_size=1, max_size=2)


@given(choices, choices, st.sampled_from([dv.KFold(2), dv.Holdout(0.6)]), st.booleans())
def test_any_grid_of_steps_gives_the_plain_answer(first, second, cv, train_score):
    model = Pipeline([("a", None), ("b", None), ("fit", Vandal())])
    grid = {"a": first, "b": second, "fit__shift": [0, 1]}
    options = {"cv": cv, "predictions": True, "train_score": train_score}
    result = dv.sweep(model, (X.round(), NUMBERS), grid=grid, **options)
    for i, params in enumerate(ParameterGrid(grid)):
        plain = model.set_params(**clone(params, safe=False))
        made = loop(plain, X.round(), NUMBERS, cv.split(X))
        assert_allclose(result.prediction[i, 0, result.tested[0].values], made, atol=1e-12)


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, sparse.csr_array])
def test_training_scores_and_other_inputs(kind):
    model = make_pipeline(SelectKBest(f_regression, k=3), Vandal())
    assert_as_plain(model, {"vandal__shift": range(4)}, kind(X))
    encoded = make_pipeline(TargetEncoder(cv=KFold(2)), Ridge())
    assert_as_plain(encoded, ALPHAS, X.round())


def test_each_distinct_prefix_is_fitted_once_per_fold(counted):
    model = Pipeline([("a", Widen(2)), ("b", Widen()), ("ridge", Ridge())])
    dv.sweep(model, (X, NUMBERS), grid=ALPHAS | {"b__times": [3, 4]}, cv=3)
    assert sorted(counted) == [2, 2, 2, 3, 3, 3, 4, 4, 4]


def test_an_output_too_large_to_keep_is_made_again(counted):
    model, options = make_pipeline(Widen(400), Ridge()), {"grid": ALPHAS, "cv": 2}
    ample = dv.sweep(model, (X, NUMBERS), **options)
    assert len(counted) == 2
    tight = dv.sweep(model, (X, NUMBERS), memory_limit="1MB", **options)
    assert len(counted) == 2 + 2 * (1 + 3)
    assert_array_equal(tight.score, ample.score)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_weights_and_groups_reach_shared_steps(routing, nested):
    scaler = make_column_transformer((StandardScaler(), slice(4))) if nested else StandardScaler()
    model = make_pipeline(scaler, RFECV(Ridge(), cv=3), PCA(1), Ridge())
    data = dv.Dataset(X, NUMBERS, groups=GROUPS, weights=WEIGHTS)
    with sklearn.config_context(enable_metadata_routing=routing):
        together = dv.sweep(model, data, grid=ALPHAS, cv=2).score
        for score, params in zip(together, ParameterGrid(ALPHAS), strict=True):
            assert_allclose(score, dv.cross_validate(model.set_params(**params), data, cv=2).score)


def test_steps_that_differ_only_in_their_output_are_not_shared():
    fit = Probe(lambda X, y: isinstance(X, pd.DataFrame))
    models = {k: make_pipeline(PCA().set_output(transform=k), fit) for k in ("default", "pandas")}
    result = dv.sweep(models, (X, NUMBERS), predictions=True)
    assert result.prediction[:, 0, 0].values.tolist() == [0, 1]


def test_a_step_that_cannot_be_pickled_is_not_shared():
    lock = threading.Lock()
    step = FunctionTransformer(lambda rows: rows + lock.locked())
    assert_as_plain(make_pipeline(PCA(3), step, Ridge()), ALPHAS)


def test_a_shared_step_that_fails_fails_its_candidates_alone():
    grid = {"pca__n_components": [9, 2]} | ALPHAS
    result = dv.sweep(make_pipeline(PCA(), Ridge()), (X, NUMBERS), grid=grid, shortcuts=False)
    assert ["n_components=9" in text for text in result.failure.values[:, 0]] == [1, 1, 1, 0, 0, 0]
    assert result.score[3:].notnull().all()


def test_noise_with_feature_selection_scores_chance():
    noise, y = np.random.default_rng(0).normal(size=(100, 2000)), np.arange(100) % 2
    model = make_pipeline(SelectKBest(k=20), LogisticRegression())
    result = dv.sweep(model, (noise, y), grid={"logisticregression__fit_intercept": [False, True]})
    assert (abs(result.score.sel(metric="error") - 0.5) < 0.17).all()  # 0.1 if selection leaks.


def test_on_a_cluster(cluster):
    assert_as_plain(make_pipeline(PCA(3), Ridge()), ALPHAS, cv=dv.KFold(3), client=cluster)


@pytest.mark.parametrize(("step", "n_tasks"), [(PCA(), 4 + 2), (StandardScaler(), 5 * 6)])
def test_costly_steps_make_whole_jobs_and_no_thread_idles(step, n_tasks, monkeypatch):
    monkeypatch.setattr(start, "CPU_COUNT", 2)
    model, grid = make_pipeline(step, Vandal()), {"vandal__shift": range(6)}
    assert dv.plan(model, (X, NUMBERS), grid=grid).routes.tasks["refit"] == n_tasks


def test_pipelines_of_different_lengths_share_a_first_step():
    models = [make_pipeline(PCA(2), *more, Ridge()) for more in ([], [StandardScaler()])]
    together = dv.sweep(dict(zip("ab", models, strict=True)), (X, NUMBERS), shortcuts=False)
    for model, score in zip(models, together.score, strict=True):
        assert_allclose(score, dv.cross_validate(model, (X, NUMBERS)).score.squeeze())
