"""dvalid's splitters as scikit-learn's `cv=`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_validate

from dvalid.splits.splitters import Holdout, KFold, LeaveOneOut, Resubstitution

RNG = np.random.default_rng(0)
X, Y, GROUPS = RNG.normal(size=(12, 2)), RNG.normal(size=12), np.arange(12) % 4
SPLITTERS = [KFold(3, repeats=2), Holdout(), LeaveOneOut(), Resubstitution()]
SCORING = "neg_mean_absolute_error"


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("given", [{}, {"groups": GROUPS}], ids=["rows", "groups"])
def test_cross_validate_and_grid_search_use_the_same_folds(cv, routing, given):
    expected = [
        -abs(Ridge().fit(X[train], Y[train]).predict(X[test]) - Y[test]).mean()
        for train, test in cv.split(X, Y, **given)
    ]
    with config_context(enable_metadata_routing=routing):
        options = {"params": given} if routing else given
        scores = cross_validate(Ridge(), X, Y, cv=cv, scoring=SCORING, **options)["test_score"]
        search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=cv, scoring=SCORING).fit(X, Y, **given)
    assert scores == pytest.approx(expected)
    assert search.best_score_ == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("features", [X.tolist(), sparse.csr_array(X), pd.DataFrame(X)[::-1]])
def test_any_container_gives_positions(features):
    y = pd.Series(list("abc") * 4, index=range(50, 62), dtype="category")
    folds = KFold(4, order="interleaved").split(features, y)
    assert next(folds)[1].tolist() == [0, 1, 2]


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_splitters_survive_pickling(cv):
    assert pickle.loads(pickle.dumps(cv)) == cv
