import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import confusion_matrix, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dvalid as dv
from dvalid.data import source
from tests.routes.refit.plain import CLASSES, NUMBERS, WEIGHTS, X

TEXT = np.array(["a", "bbb", "cc"])[CLASSES]
TABLE = pd.DataFrame(X, [f"r{i}" for i in range(60)], list("pqrs"))
CUBE = xr.DataArray(X, {"time": np.arange(60) * 2, "site": ("time", TEXT)}, ("time", "band"))
STACKED = xr.DataArray(X.reshape(6, 10, 4), dims=("a", "b", "band")).stack(cell=("a", "b")).T


def stored_by_xarray(path):
    CUBE.drop_vars("site").to_dataset(name="X").to_zarr(path, consolidated=False)
    return xr.open_zarr(path, consolidated=False).X


KINDS = {
    "numpy": lambda _: X,
    "lists": lambda _: X.tolist(),
    "pandas": lambda _: TABLE,
    "sparse": lambda _: sparse.coo_matrix(X),
    "xarray": lambda _: CUBE,
    "stacked": lambda _: STACKED,
    "xarray on disk": stored_by_xarray,
    "dask": lambda _: da.from_array(X, (25, 2)),
    "dask of unknown size": lambda _: da.from_array(X, 25)[da.ones(60, chunks=25) > 0],
    "dask table": lambda _: dd.from_pandas(TABLE, 3, sort=False),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 23 * 32)


@pytest.mark.parametrize("kind", KINDS)
def test_fit_predict_and_score_on_every_kind_of_input(tmp_path, kind):
    features = KINDS[kind](tmp_path / "store")
    data, model = dv.Dataset(features, TEXT, weights=WEIGHTS), LogisticRegression(tol=1e-10)
    fitted = dv.fit(model, data)
    assert not hasattr(model, "coef_")
    model.fit(X, TEXT, WEIGHTS)
    made = dv.predict(fitted, features)
    assert made.chunks is not None
    assert_array_equal(made, model.predict(X))
    chances = dv.predict(fitted, data, method="predict_proba")
    assert_allclose(chances.sel(label="cc"), model.predict_proba(X)[:, 2], atol=1e-6)
    scores = dv.score(fitted, data, metrics="log_loss")
    assert_allclose(scores.score, log_loss(TEXT, chances.values, sample_weight=WEIGHTS))
    assert_allclose(scores.confusion, confusion_matrix(TEXT, made.values, sample_weight=WEIGHTS))


@pytest.mark.parametrize("view", [False, True])
@pytest.mark.parametrize("features", [CUBE, STACKED, TABLE], ids=["xarray", "stacked", "pandas"])
def test_predictions_lie_on_the_datas_own_coordinates(features, view):
    data = dv.Dataset(features, NUMBERS)
    fitted, part = dv.fit(Ridge(), data), slice(45 if view else 0, None)
    made = dv.predict(fitted, dv.train_test_split(data, order="blocked")[1] if view else data)
    if isinstance(features, pd.DataFrame):
        expected = xr.DataArray(fitted.predict(features), {"row": features.index})
    else:
        expected = features[:, 0].copy(data=fitted.predict(X))
    xr.testing.assert_allclose(made, expected[part])
    assert set(made.xindexes) == set(expected.xindexes)


def test_a_store_is_predicted_on_its_coordinates_with_several_targets(tmp_path):
    stored_by_xarray(tmp_path)
    fitted = Ridge().fit(X, X[:, :2])
    made = dv.predict(fitted, tmp_path)
    assert made.dims == ("time", "target")
    assert_array_equal(made.time, CUBE.time)
    assert_allclose(made, fitted.predict(X))


def test_a_prediction_keeps_the_model_and_the_settings_of_its_call():
    with sklearn.config_context(transform_output="pandas"):
        fitted = make_pipeline(StandardScaler(), Ridge()).fit(TABLE, NUMBERS)
        expected, made = fitted.predict(TABLE), dv.predict(fitted, TABLE)
    fitted[-1].coef_[:] = 0
    assert_allclose(made, expected)


def test_score_knows_the_classes_of_both_the_model_and_the_data():
    fitted = LogisticRegression().fit(X[CLASSES < 2], TEXT[CLASSES < 2])
    new, y = X[CLASSES > 0], TEXT[CLASSES > 0]
    result = dv.score(fitted, (new, y))
    assert result.actual.values.tolist() == ["a", "bbb", "cc"]
    assert_array_equal(result.confusion, confusion_matrix(y, fitted.predict(new)))


@pytest.mark.parametrize("use", [dv.predict, dv.score])
@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {}, "not fitted"),
        ("ridge", {}, "is a str"),
        (Ridge().fit(X[:, :3], NUMBERS), {}, "fitted on 3 features.*has 4"),
        (Ridge().fit(X, NUMBERS), {"client": "here"}, "distributed.Client"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(use, model, options, message):
    with pytest.raises(dv.DvalidError, match=message):
        use(model, (X, NUMBERS), **options)


def test_a_method_or_a_target_that_the_model_lacks_is_refused():
    fitted = Ridge().fit(X, NUMBERS)
    with pytest.raises(dv.DvalidError, match="no predict_proba"):
        dv.predict(fitted, X, method="predict_proba")
    with pytest.raises(dv.DvalidError, match=r"1 target.*has 2"):
        dv.score(fitted, (X, X[:, :2]))
