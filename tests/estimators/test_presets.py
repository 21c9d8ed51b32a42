import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

import dvalid as dv
from dvalid.estimators.presets import PRESETS

_random = np.random.default_rng(0)
N_ROWS = 300
X = _random.normal(size=(N_ROWS, 3))
KINDS = _random.integers(3, size=N_ROWS)
DAYS = _random.integers(1000, size=N_ROWS)
Y = X[:, 0] + 2 * (KINDS == 1) + DAYS / 300
GAPPY = np.where(_random.random(X.shape) < 0.03, np.nan, X)
TABLE = pd.DataFrame(
    {
        "x": GAPPY[:, 0],
        "kind": pd.Categorical.from_codes([-1, *KINDS[1:]], ["a", "b", "c"]),
        "when": pd.to_datetime([None, *DAYS[1:]], unit="D", utc=True),
        "name": pd.Categorical(np.arange(N_ROWS).astype(str)),
        "flag": KINDS == 2,
    }
)


@pytest.mark.parametrize("name", PRESETS)
def test_each_model_learns_from_categories_dates_and_missing_values(name):
    y = np.median(Y) < Y if PRESETS[name].regressor is None else Y
    weights = None if name in ("pls", "lda", "qda", "knn") else 1 + KINDS
    data = dv.Dataset(TABLE.drop(columns="name" if name == "forest" else []), y, weights=weights)
    model = dv.named_models(name, data)[name]
    model = model.set_params(model__alpha=0.01) if name == "lasso" else model
    metric = "accuracy" if is_classifier(model) else "r2"
    assert dv.cross_validate(model, data, cv=3, metrics=metric).score > 0.75


def test_missing_values_are_filled_within_each_fold(cluster, tmp_path):
    data = dv.Dataset(GAPPY, Y).to_zarr(tmp_path / "rows", chunk_rows=50)
    model = dv.named_models("ridge", data, scale=False, client=cluster)["ridge"]
    ((train, test),) = dv.Holdout().split(X)
    filled = np.where(np.isnan(GAPPY), np.nanmedian(GAPPY[train], axis=0), GAPPY)
    expected = Ridge().fit(filled[train], Y[train]).score(filled[test], Y[test])
    assert_allclose(dv.cross_validate(model, data, cv=dv.Holdout(), metrics="r2").score, expected)


def test_complete_numbers_keep_their_fast_routes_and_sparse_rows_stay_sparse():
    models = dv.named_models(["logistic", "lda", "qda", "forest"], (X, KINDS))
    assert set(dv.plan(models, (X, KINDS)).routes.index) == {"stream", "moments", "bagging"}
    data = sparse.csr_array(X), X[:, 0]
    assert dv.sweep(dv.named_models("ridge", data), data, metrics="r2").score > 0.99


@pytest.mark.parametrize(
    ("names", "y", "task", "classifies"),
    [
        (["forest"], KINDS, None, True),
        (["forest"], np.where(KINDS, KINDS, np.nan), None, True),
        (["forest"], DAYS, None, False),
        (["forest"], KINDS / 2, None, False),
        (["forest"], KINDS, "regression", False),
        (["forest", "ridge"], KINDS, None, False),
        (["ridge", "logistic"], KINDS, None, True),
        (["ridge"], KINDS.astype(str), None, True),
    ],
)
def test_the_task_follows_the_target_and_the_models(names, y, task, classifies):
    models = dv.named_models(names, (X, y), task=task)
    assert [is_classifier(model) for model in models.values()] == [classifies] * len(names)


@pytest.mark.parametrize(("name", "message"), [("svm", "not known"), ("pls", "is for regression")])
def test_a_model_that_does_not_suit_is_refused(name, message):
    with pytest.raises(dv.DvalidError, match=message):
        dv.named_models(name, (X, KINDS.astype(str)))


def test_a_few_rows_of_prices_are_no_classes():
    assert not is_classifier(dv.named_models("knn", (X[:18], DAYS[:18]))["knn"])
