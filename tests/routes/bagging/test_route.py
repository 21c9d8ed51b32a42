import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline

import dvalid as dv
from dvalid.routes.bagging import forests, grower, route
from tests.routes.bagging.examples import example, forest_for

KEPT = {"train_score": True, "predictions": True}


def measured(result):
    return result.drop_vars("fit_time").reset_coords(drop=True)


@pytest.mark.parametrize("target", [(2, 1), (4, 1), (0, 2)])
@pytest.mark.parametrize("by_tree", [False, True])
@pytest.mark.parametrize(
    ("cv", "grouped"),
    [
        (dv.KFold(3, repeats=2), False),
        (dv.KFold(4, order="blocked"), False),
        (dv.LeaveOneOut(), True),
        (dv.Holdout(), True),
        (dv.Resubstitution(), False),
        (TimeSeriesSplit(2), False),
    ],
    ids=str,
)
def test_a_sweep_equals_refitting_each_candidate(target, by_tree, cv, grouped, monkeypatch):
    monkeypatch.setattr(route, "_SMALL_ROWS", 0 if by_tree else 10_000)
    X, y = example(400, *target)
    rng, order = np.random.default_rng(0), np.argsort(y.reshape(400, -1)[:, 0], kind="stable")
    X, y = X.iloc[order], y[order].astype(float)  # Blocked folds now lack a class.
    y[::37] = np.nan
    groups = rng.integers(0, 5, 400) if grouped else None
    data = dv.Dataset(X, y, groups=groups, weights=rng.random(400))
    forest = dv.ForestClassifier(class_weight="balanced") if target[0] else dv.ForestRegressor()
    grid = {"n_estimators": [4, 1], "max_depth": [2, None]}
    result = dv.sweep(forest, data, grid=grid, cv=cv, **KEPT)
    wrapped = {f"forest__{name}": values for name, values in grid.items()}
    plain = dv.sweep(Pipeline([("forest", forest)]), data, grid=wrapped, cv=cv, **KEPT)
    assert (set(result["route"].values), set(plain["route"].values)) == ({"bagging"}, {"refit"})
    xr.testing.assert_allclose(measured(result), measured(plain), rtol=1e-10)


def test_leave_one_out_equals_the_plain_loop():
    X, y = example(25)
    forest = dv.ForestRegressor(3, random_state=1)
    result = dv.cross_validate(forest, (X, y), cv=dv.LeaveOneOut(), predictions=True)
    loop = [
        clone(forest).fit(X.drop(i), np.delete(y, i)).predict(X[i : i + 1])[0] for i in range(25)
    ]
    assert_allclose(result["prediction"][0], loop)


def test_a_fold_is_binned_once_and_only_the_largest_forests_grow(monkeypatch):
    calls = []
    for module, name in ((forests, "choose_bins"), (grower, "grow")):
        call = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, n=name, f=call: calls.append(n) or f(*a))
    grid = {"n_estimators": [2, 5, 3], "min_samples_leaf": [1, 9]}
    dv.sweep(dv.ForestClassifier(), example(11_000, 2), grid=grid, cv=3)
    assert (calls.count("choose_bins"), calls.count("grow")) == (3, 3 * 2 * 5)


@pytest.mark.parametrize("n_rows", [300, 12_000])
def test_a_cluster_gives_the_local_sweep(cluster, n_rows):
    X, y = example(n_rows, 3)
    study = {"model": forest_for(y), "data": (X, y), "grid": {"n_estimators": [2, 4]}, **KEPT}
    results = dv.sweep(**study, client=cluster), dv.sweep(**study)
    xr.testing.assert_allclose(*map(measured, results), rtol=1e-12)


@pytest.mark.parametrize("kind", [dv.ForestClassifier, RandomForestClassifier])
def test_cv_oob_gives_the_ensemble_of_each_candidate(kind):
    X, y = example(300, 3)
    X, model = X.drop(columns="town"), kind(random_state=3)
    grid = {"n_estimators": [3, 12], "max_depth": [2, None]}
    result = dv.sweep(model, (X, y), grid=grid, cv="oob", **KEPT)
    for i in range(4):
        own = result.isel(candidate=i)
        model.set_params(n_estimators=int(own["param_n_estimators"]), max_depth=[2, None][i // 2])
        assert_allclose(own["score"], dv.oob_error(model, (X, y), mode="ensemble"))
        assert_allclose(own["train_score"], dv.score(dv.fit(model, (X, y)), (X, y))["score"])
        assert np.mean(own["prediction"] != own["observed"]) == pytest.approx(
            own["score"][0].item()
        )


def test_cv_oob_refuses_a_model_without_bags():
    with pytest.raises(dv.DvalidError, match="has no bags"):
        dv.cross_validate(Ridge(), example(50), cv="oob")


def test_a_bad_candidate_fails_alone():
    grid = [{"max_depth": 0}, {"max_samples": 45}, {"max_depth": 2}]
    result = dv.sweep(dv.ForestRegressor(2), example(50), grid=grid)
    assert np.isnan(result["score"][:, 0]).to_numpy().tolist() == [True, True, False]
    assert "max_depth=0" in result["failure"][0, 0].item()
    assert "max_samples=45" in result["failure"][1, 4].item()


def test_folds_whose_rows_are_shuffled_are_refitted():
    plan = dv.plan(dv.ForestRegressor(2), example(50), cv=ShuffleSplit(2, random_state=0))
    assert "out of order" in plan.routes.loc["refit", "why"]
