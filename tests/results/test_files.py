"""Every result survives both formats."""

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dvalid as dv
from tests.routes.refit.plain import CLASSES, NUMBERS, X

TEXT = np.array(["é", "mid", "high"])[CLASSES]
ALL = {"train_score": True, "predictions": True}
GRIDS = {"a": {"var_smoothing": [1e-9, -1]}, "b": {"priors": [None, [0.2, 0.3, 0.5]]}}
MODELS = dict.fromkeys(GRIDS, GaussianNB())
STUDIES = {
    "sweep": lambda: dv.sweep(MODELS, (X, TEXT), grid=GRIDS, cv=dv.Holdout(repeats=2), **ALL),
    "booleans": lambda: dv.cross_validate(GaussianNB(), (X, CLASSES > 0), cv=2, **ALL),
    "leave-one-out": lambda: dv.cross_validate(
        Ridge(), (X[:5], X[:5, :2]), cv=dv.LeaveOneOut(), **ALL
    ),
    "score": lambda: dv.score(GaussianNB().fit(X, TEXT), (X, TEXT)),
    "predict": lambda: dv.predict(GaussianNB().fit(X, TEXT), X).to_dataset(),
    "probabilities": lambda: dv.predict(
        GaussianNB().fit(X, TEXT), X, method="predict_proba"
    ).to_dataset(),
}


def reopened(result, path):
    if path.suffix == ".nc":
        result.to_netcdf(path)
        return xr.load_dataset(path)
    # Format 3 warns that it has yet to specify text of a fixed width.
    fixed = any(values.dtype.kind == "U" for values in result.values())
    result.to_zarr(path, consolidated=False, zarr_format=2 if fixed else 3)
    return xr.open_zarr(path, consolidated=False)


@pytest.mark.parametrize("name", ["result.zarr", "result.nc"])
@pytest.mark.parametrize("study", STUDIES)
def test_a_result_comes_back_the_same(tmp_path, study, name):
    result = STUDIES[study]()
    back = reopened(result, tmp_path / name)
    xr.testing.assert_identical(back.compute(), result.compute())
    if "score" in result:
        assert dv.summary(back).to_csv() == dv.summary(result).to_csv()
    if "candidate" in result.dims:
        assert dv.best_params(back) == dv.best_params(result)


def test_parameters_keep_their_types_and_an_object_is_lost_only_by_saving(tmp_path):
    model, scaler = make_pipeline(StandardScaler(), Ridge()), StandardScaler(with_std=False)
    plain = {"ridge__alpha": 2.0, "ridge__max_iter": np.int64(5), "ridge__tol": 1.0}
    result = dv.sweep(model, (X, NUMBERS), grid=[plain, {"standardscaler": scaler}], cv=2)
    back = reopened(result, tmp_path / "result.nc")
    best = dv.best_params(back.isel(candidate=[0]))
    assert best == plain
    assert list(map(type, best.values())) == [float, int, float]
    assert dv.best_params(result.isel(candidate=[1])) == {"standardscaler": scaler}
    with pytest.raises(dv.DvalidError, match="before saving"):
        dv.best_params(back.isel(candidate=[1]))
