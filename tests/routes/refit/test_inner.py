"""A model's own folds keep groups whole."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import dvalid as dv
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, Probe, X

DATA = dv.Dataset(X, NUMBERS, groups=GROUPS)


def whole_groups(X, y):
    """Fails unless the rows, whose last feature is the group, are whole groups of five."""
    assert set(np.unique(X[:, -1], return_counts=True)[1]) == {5}
    return 0


def search(model, cv=None):
    return GridSearchCV(model, {}, cv=cv, error_score="raise")


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        search,
        lambda model: search(model, 3),
        lambda model: make_pipeline("passthrough", search(model)),
        lambda model: VotingRegressor([("a", search(model))]),
        lambda model: StackingRegressor([("a", model)], Ridge()),
        lambda model: search(search(model, 2), 3),
        lambda model: search(make_pipeline(search(model, 2)), dv.KFold(3)),
    ],
)
def test_no_inner_fit_sees_part_of_a_group(wrap, routing):
    model, rows = wrap(Probe(whole_groups)), np.c_[X, GROUPS]
    with sklearn.config_context(enable_metadata_routing=routing):
        result = dv.cross_validate(model, dv.Dataset(rows, NUMBERS, groups=GROUPS), cv=2)
    assert not result.failure.values.any()


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (LassoCV(alphas=5), NUMBERS, "predict"),
        (RidgeCV(np.logspace(-1, 2, 30)), NUMBERS.round().astype(int), "predict"),
        (RFECV(Ridge(), cv=3), NUMBERS, "predict"),
        (CalibratedClassifierCV(LogisticRegression()), CLASSES.astype(float), "predict_proba"),
        # It lacks metadata routing.
        (search(AdaBoostRegressor(n_estimators=2, random_state=0), 2), NUMBERS, "predict"),
    ],
)
def test_the_folds_are_those_of_dvalids_kfold(model, y, method):
    splitter = dv.KFold(model.cv or 5, stratify=method == "predict_proba")
    fitted = dv.fit(model, dv.Dataset(X, y, groups=GROUPS))
    plain = clone(model).set_params(cv=list(splitter.split(X, y, GROUPS))).fit(X, y)
    assert_allclose(getattr(fitted, method)(X), getattr(plain, method)(X))
    assert fitted.cv == splitter


def test_an_encoder_of_the_groups_learns_nothing_of_its_own_rows():
    encoder = make_column_transformer((TargetEncoder(smooth=0), [0]))
    fit = Probe(lambda X, y: np.corrcoef(X[:, 0], y)[0, 1])
    data = dv.Dataset(GROUPS[:, None], GROUPS + 0.5, groups=GROUPS)
    assert dv.fit(make_pipeline(encoder, StandardScaler(), fit), data)[-1].seen_ < 0


def test_an_encoder_shuffles_alike_in_every_run():
    model, data = make_pipeline(TargetEncoder(), Ridge()), (X.round(), NUMBERS)
    assert_allclose(dv.fit(model, data)[-1].coef_, dv.fit(model, data)[-1].coef_)


def test_without_groups_the_model_is_left_alone():
    assert dv.fit(search(Ridge(), 3), (X, NUMBERS)).cv == 3


def test_folds_that_the_groups_cannot_reach_are_refused():
    with pytest.raises(dv.DvalidError, match="cannot reach the folds of StackingRegressor"):
        dv.cross_validate(search(StackingRegressor([("a", Ridge())], Ridge())), DATA)
