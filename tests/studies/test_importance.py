import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import dvalid as dv

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(3000, 3)), np.ones(3000)])
SIGNAL = 2 * X[:, 0] + X[:, 1] + RNG.normal(0, 0.5, 3000)
WEIGHTS = np.where(X[:, 1] > 0, 1.3, 0.7)


@pytest.mark.parametrize(
    "kind", [dv.ForestClassifier, dv.ForestRegressor, RandomForestClassifier, RandomForestRegressor]
)
def test_the_rise_is_that_of_a_plain_permutation(kind):
    classifies = "Classifier" in kind.__name__
    y = (SIGNAL > 0).astype(int) if classifies else SIGNAL
    data = dv.Dataset(X, y, weights=WEIGHTS)
    model = kind(20, max_features=2, random_state=0)
    fitted, result = dv.fit(model, data), dv.oob_importance(model, data)
    plain, rng = np.zeros((20, 4)), np.random.default_rng(1)
    for t, (tree, sample) in enumerate(
        zip(fitted.estimators_, fitted.estimators_samples_, strict=True)
    ):
        rows = np.setdiff1d(np.arange(3000), sample)
        for feature in range(4):
            mixed = X[rows]
            mixed[:, feature] = rng.permutation(mixed[:, feature])
            after, before = ((tree.predict(own) - y[rows]) ** 2 for own in (mixed, X[rows]))
            plain[t, feature] = np.average(after - before, weights=WEIGHTS[rows])
    delta = result["delta"]
    assert delta.dims == ("tree", "feature")
    assert_allclose(delta.mean("tree"), plain.mean(axis=0), rtol=0.05, atol=0.01 * plain.max())
    assert_allclose(result["importance"][:3], (delta.mean("tree") / delta.std("tree"))[:3])
    assert result["importance"][3] == 0
    xr.testing.assert_equal(dv.oob_importance(fitted, data), result)
    assert not dv.oob_importance(fitted, data, random_state=1).equals(result)


@pytest.mark.parametrize("kind", [dv.ForestRegressor, RandomForestRegressor])
def test_the_form_of_the_data_and_the_engine_change_nothing(kind, cluster, tmp_path):
    table, y = pd.DataFrame(X[:300], columns=list("abcd")), SIGNAL[:300]
    model = kind(4, min_samples_leaf=9, max_features=None)
    result = dv.oob_importance(model, (table, y), client=cluster)
    assert result["feature"].to_numpy().tolist() == list("abcd")
    for form in (np.asarray, sparse.csr_matrix):
        assert_allclose(dv.oob_importance(model, (form(X[:300]), y))["delta"], result["delta"])
    result.to_netcdf(tmp_path / "importance.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "importance.nc"), result)
