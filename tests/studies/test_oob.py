import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.metrics import max_error, roc_auc_score
from zarr.storage import MemoryStore

import dvalid as dv
from dvalid.data import source
from dvalid.routes.bagging import footprint
from tests.studies.plain_cube import CLASS_METRICS, REGRESSION_METRICS, plain_cube

IRIS = load_iris(return_X_y=True)


def example(kind, n=200, seed=0):
    """Return an unfitted forest, X, y and the names of the metrics."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    signal = X[:, :2] + rng.normal(0, 0.5, (n, 2))
    X[rng.random(X.shape) < 0.05] = np.nan
    if kind == "classes":
        forest = dv.ForestClassifier(8, min_samples_leaf=2, random_state=seed)
        return forest, X, np.digitize(signal[:, 0], [-0.5, 0.8]), list(CLASS_METRICS)
    y = signal if kind == "targets" else signal[:, :1]
    return dv.ForestRegressor(8, random_state=seed), X, y, list(REGRESSION_METRICS)


def outputs_of(forest, X):
    return [getattr(tree, "predict_proba", tree.predict)(X) for tree in forest.estimators_]


@pytest.mark.parametrize("kind", ["classes", "target", "targets"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("in_bag", ["fill", "skip"])
@pytest.mark.parametrize("trees", [None, [7, 2, 5, 0, 1, 3, 6, 4], [6, 1, 4]])
@pytest.mark.parametrize("tree_weights", [None, [0, 2, 0.5, 0, 1, 3, 1, 1]])
def test_the_cube_equals_its_definition(kind, weighted, in_bag, trees, tree_weights):
    forest, X, y, metrics = example(kind)
    weights = np.random.default_rng(1).choice([0, 0.5, 1, 4], len(y)) if weighted else None
    data = dv.Dataset(X, y, weights=weights)
    fitted = dv.fit(forest, data)
    tree_weights = tree_weights and tree_weights[: len(trees or tree_weights)]
    options = {"trees": trees, "tree_weights": tree_weights, "in_bag": in_bag}
    samples = fitted.estimators_samples_
    values, coverage = plain_cube(outputs_of(fitted, X), samples, y, weights, **options)
    for model in (forest, fitted):
        cube = dv.oob_error(model, data, metrics=metrics, **options)
        assert cube.dims == ("mode", "tree", "metric")
        assert cube["mode"].to_numpy().tolist() == ["cumulative", "individual", "ensemble"]
        assert cube["tree"].to_numpy().tolist() == (trees or list(range(8)))
        assert_allclose(cube, values, atol=1e-12)
        assert_allclose(cube["coverage"], coverage)
    for i, mode in enumerate(["cumulative", "individual", "ensemble"]):
        own = options | ({"tree_weights": None} if mode == "individual" else {})
        part = dv.oob_error(forest, data, metrics=metrics, mode=mode, **own)
        assert part.dims == (("metric",) if mode == "ensemble" else ("tree", "metric"))
        assert_allclose(part, values[i, 0] if mode == "ensemble" else values[i], atol=1e-12)
    assert forest.grown() is None


def test_one_tree_of_a_forest_keeps_its_own_bag():
    forest = dv.ForestClassifier(4, random_state=0).fit(*IRIS)
    tree = forest.estimators_[3]
    assert_array_equal(dv.oob_error(tree, IRIS), dv.oob_error(forest, IRIS, trees=[3]))


def test_iris_has_the_individual_error_that_matlab_shows():
    forest = dv.ForestClassifier(100)
    for in_bag, expected in (("fill", 0.44), ("skip", 0.06)):
        errors = dv.oob_error(forest, IRIS, metrics="error", mode="individual", in_bag=in_bag)
        assert errors.mean() == pytest.approx(expected, abs=0.015)


def test_ranking_and_users_metrics_see_the_ensembles_votes():
    forest, X, y, _ = example("classes")
    y = y > 0
    fitted = dv.fit(forest.set_params(n_estimators=30), (X, y))
    left_out = np.array([~np.isin(np.arange(len(y)), s) for s in fitted.estimators_samples_])
    shares = (np.array(outputs_of(fitted, X))[..., 1] * left_out).sum(0) / left_out.sum(0)
    worst = dv.Metric("worst", max_error, greater_is_better=False, needs="predict_proba")
    scores = dv.oob_error(forest, (X, y.astype(int)), metrics=["roc_auc", worst], mode="ensemble")
    assert_allclose(scores, [roc_auc_score(y, shares), abs(y - shares).max()])


@settings(max_examples=15)
@given(
    kind=st.sampled_from(["classes", "target", "targets"]),
    seed=st.integers(0, 99),
    chunk_rows=st.integers(20, 600),
    grouped=st.booleans(),
    wave_bytes=st.sampled_from([1, 2**28]),
)
def test_chunks_and_waves_change_no_tree(kind, seed, chunk_rows, grouped, wave_bytes):
    forest, X, y, metrics = example(kind, 600, seed)
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(X).assign(kind=pd.Categorical(rng.choice(list("abc"), 600)))
    y = y.astype(float)
    y[100:160] = np.nan
    groups = rng.integers(0, 90, 600) if grouped else None
    data = dv.Dataset(table.rename(columns=str), y, groups=groups, weights=rng.random(600))
    expected = dv.fit(forest, data).grown(), dv.oob_error(forest, data, metrics=metrics)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK_BYTES", 1)
        patch.setattr(footprint, "WAVE_BYTES", wave_bytes)
        stored = data.to_zarr(MemoryStore(), chunk_rows=chunk_rows)
        assert stored.source.n_blocks == -(-600 // chunk_rows)
        trees, cube = (
            dv.fit(forest, stored).grown().trees,
            dv.oob_error(forest, stored, metrics=metrics),
        )
    for tree, same in zip(trees, expected[0].trees, strict=True):
        assert_array_equal(tree.nodes, same.nodes)
        assert_array_equal(tree.leaf_values, same.leaf_values)
    xr.testing.assert_allclose(cube, expected[1], rtol=1e-10)


def test_sampled_bin_edges_do_not_depend_on_the_chunks(monkeypatch):
    forest, X, y, _ = example("target", 90_000)
    expected = dv.fit(forest.set_params(n_estimators=1), (X, y)).predict(X)
    monkeypatch.setattr(source, "BLOCK_BYTES", 1)
    stored = dv.Dataset(X, y).to_zarr(MemoryStore(), chunk_rows=7001)
    assert_array_equal(dv.fit(forest, stored).predict(X), expected)


@pytest.mark.parametrize("kind", ["classes", "target"])
def test_a_cluster_gives_the_local_cube_with_trees_on_both_workers(kind, cluster, tmp_path):
    forest, X, y, _ = example(kind, 60_000)
    data = dv.Dataset(X, y).to_zarr(tmp_path / "store", chunk_rows=9000)
    with get_task_stream(cluster) as stream:
        cube = dv.oob_error(forest, data, client=cluster)
    trees = [task["worker"] for task in stream.data if task["key"].startswith("tree-")]
    assert (len(trees), len(set(trees))) == (8, 2)
    xr.testing.assert_allclose(cube, dv.oob_error(forest, data), rtol=1e-12)
    fitted = dv.fit(forest, data, client=cluster)
    assert_array_equal(fitted.predict(X), dv.fit(forest, data).predict(X))
    xr.testing.assert_allclose(dv.oob_error(fitted, data, client=cluster), cube, rtol=1e-12)


@pytest.mark.parametrize("mode", [None, "individual", "ensemble"])
def test_the_cube_survives_netcdf_and_has_a_summary(mode, tmp_path):
    cube = dv.oob_error(dv.ForestClassifier(5), IRIS, mode=mode)
    cube.to_netcdf(tmp_path / "cube.nc")
    saved = xr.load_dataarray(tmp_path / "cube.nc")
    xr.testing.assert_identical(saved, cube)
    assert dv.summary(saved).columns[[0, -1]].tolist() == ["error", "coverage"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "all"}, "mode='all' is not known"),
        ({"in_bag": "drop"}, "in_bag='drop' is not known"),
        ({"trees": [0, 3]}, "from 0 to 2"),
        ({"trees": [1, 1]}, "different tree numbers"),
        ({"trees": []}, "from 0 to 2"),
        ({"trees": 2}, "not a list"),
        ({"trees": [-1]}, "0 or more"),
        ({"trees": [0.5]}, "whole number"),
        ({"tree_weights": [1, 2]}, "Pass 3 finite numbers"),
        ({"tree_weights": [1, -1, 1]}, "none negative"),
        ({"tree_weights": [0, 0, 0]}, "not all zero"),
        ({"tree_weights": [1, np.nan, 1]}, "finite"),
        ({"tree_weights": [1, 1, 1], "mode": "individual"}, "Leave one of them out"),
        ({"metrics": "mse"}, "is for regression"),
        ({"model": Ridge()}, "has no bags"),
        ({"model": dv.ForestClassifier(bootstrap=False)}, "no row is out of bag"),
        ({"data": (IRIS[0], IRIS[0][:, 0])}, "target is continuous"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(options, message):
    with pytest.raises(dv.DvalidError, match=message):
        dv.oob_error(**{"model": dv.ForestClassifier(3), "data": IRIS} | options)


@pytest.mark.parametrize(
    "data",
    [
        (IRIS[0][::-1], IRIS[1][::-1]),
        (IRIS[0][1:], IRIS[1][1:]),
        (IRIS[0][:, :3], IRIS[1]),
        (IRIS[0], IRIS[1] + 1),
        dv.Dataset(*IRIS, groups=np.arange(150) // 2),
    ],
)
def test_a_fitted_forest_refuses_other_data(data):
    with pytest.raises(dv.DvalidError, match="fitted on other"):
        dv.oob_error(dv.ForestClassifier(3).fit(*IRIS), data)
