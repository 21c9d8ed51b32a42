import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

import dvalid as dv
from dvalid.trees import listing
from tests.routes.bagging.examples import forest_for

TARGETS = st.sampled_from([(2, 1), (3, 1), (7, 1), (0, 1), (0, 3)])


def mostly_zero(seed, n_rows, n_classes=0, n_targets=1):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 80)).round(1) * (random.random((n_rows, 80)) < 0.02)
    X[:, 0], X[::9, 1], X[:, 2] = random.normal(size=n_rows), np.nan, np.abs(X[:, 2])
    X[:, 3], X[:, 4] = random.random((2, n_rows)) < [[0.25], [0.5]]
    y = np.nansum(X, axis=1, keepdims=True) + random.normal(size=(n_rows, n_targets)) / 4
    kinds = random.integers(1, 6, n_rows) * (random.random(n_rows) < 0.1)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(kinds))
    y = y[:, 0] if n_targets == 1 else y
    return table, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def trees(forest, data, is_listed, **options):
    seen, note = [], listing.Listing.__new__
    with pytest.MonkeyPatch.context() as patch:
        # A forest on disk has no listing, even where one is allowed.
        patch.setattr(listing, "_MOST_LISTED", 1 if is_listed or options else -1)
        patch.setattr(listing.Listing, "__new__", lambda *given: seen.append(1) or note(*given))
        fitted = dv.fit(forest, data, **options)
    assert bool(seen) == is_listed
    return [array for tree in fitted.grown().trees for array in vars(tree).values()]


@settings(max_examples=60)
@given(
    st.integers(0, 99),
    st.sampled_from([8, 60, 2500]),
    TARGETS,
    st.sampled_from([1, 4]),
    st.sampled_from([None, 1, 12]),
)
def test_neither_a_listing_nor_the_disk_changes_a_tree(seed, n_rows, target, min_leaf, decades):
    X, y = mostly_zero(seed, n_rows, *target)
    weights = decades and 0.1 ** np.random.default_rng(seed).uniform(0, decades, n_rows)
    balanced = {"class_weight": "balanced"} if target[0] and seed % 2 else {}
    case = forest_for(y, 1, min_samples_leaf=min_leaf, random_state=seed, **balanced)
    data = dv.Dataset(X, y, weights=weights)
    others = [trees(case, data, False)]
    if n_rows > 1000:
        others.append(trees(case, data, False, memory_limit="2MB"))
    for ours, *expected in zip(trees(case, data, True), *others, strict=True):
        for other in expected:
            assert_array_equal(ours, other)


def test_weighted_classes_round_alike_in_large_nodes():
    random = np.random.default_rng(0)
    X, y = (random.random((3000, 16)) < 0.15) * 1.0, random.integers(3, size=3000)
    case = dv.ForestClassifier(2), dv.Dataset(X, y, weights=random.uniform(0.1, 2, 3000))
    for ours, expected in zip(trees(*case, True), trees(*case, False), strict=True):
        assert_array_equal(ours, expected)


@pytest.mark.parametrize("n_targets", [1, 3])
def test_a_weighted_tree_of_sparse_rows_is_scikit_learns(n_targets):
    random = np.random.default_rng(0)
    X = random.integers(-3, 9, (1500, 90)) * (random.random((1500, 90)) < 0.03)
    y = (X @ random.normal(size=(90, n_targets))).squeeze()
    weights, limits = random.uniform(0.1, 2, 1500), {"max_depth": 25, "min_samples_leaf": 5}
    ours = dv.ForestRegressor(1, max_features=None, bootstrap=False, **limits)
    ours.fit(sparse.csr_array(X), y, weights)
    expected = DecisionTreeRegressor(random_state=0, **limits).fit(X, y, weights).predict(X)
    assert_allclose(ours.predict(sparse.csr_array(X)), expected, atol=1e-9)
