import numpy as np
import pytest
from sklearn.datasets import make_classification

import dvalid as dv

SAMPLING = [
    {},
    {"max_samples": 0.3},
    {"bootstrap": False, "max_samples": 0.6},
    {"class_weight": "balanced"},
]


@pytest.mark.parametrize("sampling", SAMPLING, ids=str)
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("memory_limit", [None, "2MB"])
def test_coin_flips_score_chance(sampling, copies, memory_limit):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.tile(np.arange(2500), copies))
    X, y = rng.normal(size=(2500, 4))[rows], rng.integers(0, 2, 2500)[rows]
    data = dv.Dataset(X, y, groups=rows if copies > 1 else None)
    forest, options = dv.ForestClassifier(15, **sampling), {"metrics": "error", "in_bag": "skip"}
    cube = dv.oob_error(forest, data, memory_limit=memory_limit, **options)
    assert cube.sel(mode="ensemble")[0].item() == pytest.approx(0.5, abs=0.03)
    assert cube.sel(mode="individual").mean().item() == pytest.approx(0.5, abs=0.02)
    if copies > 1:  # Undeclared, the copies do leak.
        assert dv.oob_error(forest, (X, y), mode="ensemble", **options) < 0.25


@pytest.mark.parametrize("by_class", [False, True])
def test_recall_of_a_rare_weighted_class_agrees_with_fresh_rows(by_class):
    X, y = make_classification(120_000, 8, weights=[0.98], flip_y=0, class_sep=0.7, random_state=1)
    weights = None if by_class else np.where(y[:40_000], 49.0, 1.0)
    data = dv.Dataset(X[:40_000], y[:40_000], weights=weights)
    forest = dv.ForestClassifier(
        60, min_samples_leaf=20, class_weight="balanced" if by_class else None
    )
    fitted = dv.fit(forest, data)
    fresh = fitted.predict(X[40_000:][y[40_000:] == 1]).mean()
    assert 0.3 < fresh < 0.95
    recall = dv.oob_error(fitted, data, metrics="recall", mode="ensemble").item()
    assert recall == pytest.approx(fresh, abs=0.05)
