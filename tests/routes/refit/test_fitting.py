"""Weights, groups, seeds and settings reach every part of a model."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import make_scorer, mean_absolute_error, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import ExtraTreeRegressor

import dvalid as dv
from dvalid.engine.sharing import one_at_a_time
from dvalid.routes.refit.fitting import Fitter
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, WEIGHTS, Probe, X, loop

DATA = dv.Dataset(X, NUMBERS, groups=GROUPS, weights=WEIGHTS)
FOLDS = list(dv.KFold(2).split(X, NUMBERS, GROUPS))
SCALED = Pipeline([("scale", StandardScaler()), ("skip", "passthrough"), ("fit", Ridge(50))])
BOTH = {"scale__sample_weight": WEIGHTS, "fit__sample_weight": WEIGHTS}
PLAIN = {"sample_weight": WEIGHTS}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("model", "same", "arguments"),
    [
        (Ridge(), None, PLAIN),
        (SCALED, None, BOTH),
        (make_pipeline(MinMaxScaler(), Ridge()), None, {"ridge__sample_weight": WEIGHTS}),
        (
            make_pipeline(make_column_transformer((StandardScaler(), slice(4))), Ridge(50)),
            SCALED,
            BOTH,
        ),
        (TransformedTargetRegressor(SCALED), SCALED, BOTH),
        (VotingRegressor([("a", SCALED), ("b", "drop")]), SCALED, BOTH),
        (StackingRegressor([("a", Ridge())], Ridge(), cv=KFold()), None, PLAIN),
        (GridSearchCV(SCALED, {"fit__alpha": [50]}, cv=2), SCALED, BOTH),
    ],
)
def test_weights_reach_every_step_and_the_score(model, same, arguments, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        result = dv.cross_validate(model, DATA, cv=2, metrics="mse", predictions=True)
    made = loop(same or model, X, NUMBERS, FOLDS, **arguments)
    assert_allclose(result.prediction[0], made)
    assert_allclose(result.score, mean_squared_error(NUMBERS, made, sample_weight=WEIGHTS))


def test_a_model_without_metadata_routing_gets_weights_or_is_refused():
    model = AdaBoostRegressor(n_estimators=2, random_state=0)
    made = model.fit(X, NUMBERS, sample_weight=WEIGHTS).predict(X)
    for wrapped in (model, make_pipeline(model)):
        assert_allclose(dv.fit(wrapped, DATA).predict(X), made)
    with pytest.raises(dv.DvalidError, match="AdaBoostRegressor lacks it"):
        dv.fit(GridSearchCV(model, {}), DATA)


MAE = make_scorer(mean_absolute_error, greater_is_better=False)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("cv", [GroupKFold(3), dv.KFold(3)], ids=repr)
@pytest.mark.parametrize(
    "scoring", [None, "neg_mean_absolute_error", MAE, ["neg_mean_absolute_error"], {"score": MAE}]
)
def test_an_inner_search_gets_groups_and_weights(scoring, cv, wrapped):
    name = next(iter(scoring)) if isinstance(scoring, list | dict) else "score"
    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=cv, scoring=scoring, refit=name)
    fitted = dv.fit(make_pipeline(search) if wrapped else search, DATA)
    scores = []
    for train, test in cv.split(X, NUMBERS, GROUPS):
        model = Ridge().fit(X[train], NUMBERS[train], WEIGHTS[train])
        scorer = MAE if scoring else Ridge.score
        scores.append(scorer(model, X[test], NUMBERS[test], sample_weight=WEIGHTS[test]))
    results = (fitted[-1] if wrapped else fitted).cv_results_
    assert_allclose(results[f"mean_test_{name}"], np.mean(scores))


@pytest.mark.parametrize("model", [LassoCV(alphas=5), RidgeCV([0.1, 10, 100])])
def test_a_model_that_tunes_itself_gets_groups(model):
    fitted = dv.fit(clone(model).set_params(cv=GroupKFold(3)), DATA)
    plain = clone(model).set_params(cv=list(GroupKFold(3).split(X, NUMBERS, GROUPS)))
    plain.fit(X, NUMBERS, sample_weight=WEIGHTS)
    path = "mse_path_" if isinstance(model, LassoCV) else "best_score_"
    assert_allclose(getattr(fitted, path), getattr(plain, path))


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        TransformedTargetRegressor,
        lambda model: GridSearchCV(model, {}),
        lambda model: VotingRegressor([("a", Ridge()), ("b", model)]),
    ],
)
def test_a_predictor_that_cannot_take_weights_is_refused(wrap):
    with pytest.raises(dv.DvalidError, match="KNeighborsRegressor takes no sample_weight"):
        dv.cross_validate(wrap(KNeighborsRegressor()), DATA)


def test_unseeded_parts_get_the_studys_seed_and_the_users_objects_stay_as_they_were():
    tree, own = ExtraTreeRegressor(), ExtraTreeRegressor(random_state=1)
    pair = VotingRegressor([("a", tree), ("b", tree), ("c", own)])
    search = GridSearchCV(make_pipeline(Ridge()), {"ridge": [pair]}, cv=KFold(2, shuffle=True))
    fitted = dv.fit(search, (X, NUMBERS), random_state=2**32 + 7)
    assert [tree.random_state for tree in fitted.best_estimator_[0].estimators_] == [7, 8, 1]
    assert fitted.cv.random_state == 7
    assert (tree.random_state, search.cv.random_state) == (None, None)


def test_a_frozen_model_is_neither_changed_nor_fitted():
    model = Ridge().fit(X[:9], NUMBERS[:9])
    result = dv.cross_validate(FrozenEstimator(model), DATA, cv=2, predictions=True)
    assert_allclose(result.prediction[0], model.predict(X))
    assert model.random_state is None


@pytest.mark.parametrize(
    ("model", "exclusive"),
    [
        (LogisticRegression(), False),
        (LogisticRegression(solver="liblinear"), True),
        (make_pipeline(StandardScaler(), LinearSVC()), True),
        (GridSearchCV(LogisticRegression(), {"solver": ["lbfgs", "liblinear"]}), True),
        (GridSearchCV(make_pipeline(Ridge()), [{"ridge": [SVC()]}]), True),
    ],
)
def test_liblinear_and_libsvm_are_found_wherever_they_are(model, exclusive):
    assert Fitter.of(model, ()).exclusive == exclusive


def test_liblinear_fits_hold_the_lock_and_repeat():
    held = []

    class Watched(LinearSVC):
        def fit(self, X, y):
            held.append("unlocked" not in repr(one_at_a_time))
            return super().fit(X, y)

    y, model = CLASSES > 0, Watched(dual=True, tol=0.5)
    fitted = dv.fit(model, (X, y), random_state=3)
    assert held == [True]
    assert_allclose(fitted.coef_, model.set_params(random_state=3).fit(X, y).coef_, rtol=0)


def test_scikit_learns_settings_travel_with_the_fit():
    model = Probe(lambda X, y: sklearn.get_config()["working_memory"])
    with sklearn.config_context(working_memory=77):
        result = dv.cross_validate(model, (X, NUMBERS), predictions=True)
    assert (result.prediction == 77).all()
