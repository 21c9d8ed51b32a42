"""LightGBM and XGBoost give what they give in the plain loop."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import dvalid as dv
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, WEIGHTS, X, loop

LIGHT = {"n_estimators": 3, "min_child_samples": 2, "verbose": -1, "colsample_bytree": 0.7}
EXTREME = {"n_estimators": 3, "enable_categorical": True, "subsample": 0.7}
MODELS = [
    (LGBMClassifier(**LIGHT), CLASSES, "predict_proba"),
    (LGBMRegressor(**LIGHT), NUMBERS, "predict"),
    (XGBClassifier(**EXTREME), CLASSES, "predict_proba"),
    (XGBRegressor(**EXTREME), NUMBERS, "predict"),
]
TABLE = pd.DataFrame(np.where(X > 1.5, np.nan, X), columns=list("abcd")).assign(
    kind=pd.Categorical(np.array(list("xyz"))[CLASSES])
)
CV = dv.KFold(2)
each_model = pytest.mark.parametrize(("model", "y", "method"), MODELS)


def held_out(result, method):
    return result["prediction" if method == "predict" else "probability"].isel(repeat=0)


@each_model
@pytest.mark.parametrize("on_cluster", [False, True])
def test_categories_gaps_weights_and_seeds(model, y, method, on_cluster, request):
    client = request.getfixturevalue("cluster") if on_cluster else None
    data, grid = dv.Dataset(TABLE, y, groups=GROUPS, weights=WEIGHTS), {"max_depth": [1, 3]}
    result = dv.sweep(
        model, data, grid=grid, cv=CV, predictions=True, client=client, random_state=4
    )
    for made, depth in zip(held_out(result, method), grid["max_depth"], strict=True):
        plain = clone(model).set_params(max_depth=depth, random_state=4, n_jobs=1)
        expected = loop(plain, TABLE, y, CV.split(X, y, GROUPS), method, sample_weight=WEIGHTS)
        assert_allclose(made, expected, rtol=1e-6)


@each_model
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # LightGBM invents some.
def test_behind_a_shared_step(model, y, method):
    models = {d: make_pipeline(PCA(3), clone(model).set_params(max_depth=d)) for d in (1, 3)}
    result = dv.sweep(models, (X, y), cv=CV, predictions=True)
    for made, plain in zip(held_out(result, method), models.values(), strict=True):
        plain[-1].set_params(random_state=0, n_jobs=1)
        assert_allclose(made, loop(plain, X, y, CV.split(X, y), method), rtol=1e-6)
