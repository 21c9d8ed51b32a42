import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dvalid as dv
from tests.trees.cart import cart

WHOLE = {"n_estimators": 1, "bootstrap": False, "max_features": None}


def test_iris_trees_have_the_sizes_that_matlab_gives(tmp_path):
    X, y = load_iris(return_X_y=True)
    classes = dv.Dataset(X, y).to_zarr(tmp_path / "classes", chunk_rows=16)
    lengths = dv.Dataset(X[:, 1:], X[:, 0]).to_zarr(tmp_path / "lengths", chunk_rows=16)
    assert dv.fit(dv.ForestClassifier(**WHOLE), classes).n_nodes_ == 17
    regression = dv.fit(dv.ForestRegressor(**WHOLE), lengths)
    assert (regression.n_nodes_, regression.n_splits_.tolist()) == (47, [6, 12, 5])


@settings(max_examples=120)
@given(
    seed=st.integers(0, 999),
    n=st.sampled_from([2, 9, 60, 900]),
    n_outputs=st.integers(1, 7),
    classifies=st.booleans(),
    weighted=st.booleans(),
    min_leaf=st.sampled_from([1, 2, 5]),
    depth=st.sampled_from([1, 3, 99]),
)
def test_a_tree_equals_plain_cart(seed, n, n_outputs, classifies, weighted, min_leaf, depth):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [2, 5, 12], (n, 3)) * [1, -2, 0.5]
    weights = rng.integers(0, 4, n) if weighted else np.ones(n, int)
    weights[:2] = 1
    if classifies:
        y = (rng.integers(0, n_outputs + 1, n) * (rng.random(n) < 0.5) + X[:, 1]) % (n_outputs + 1)
        Y = (y[:, None] == np.unique(y)).astype(int)
    else:
        y = Y = rng.integers(0, 9, (n, n_outputs)) + X[:, 1:2].astype(int)
    kind = dv.ForestClassifier if classifies else dv.ForestRegressor
    forest = kind(
        1, max_features=None, min_samples_leaf=min_leaf, max_depth=depth, random_state=seed
    ).fit(X, y, sample_weight=weights if weighted else None)
    counts = np.bincount(forest.estimators_samples_[0], minlength=n)
    if not (counts * weights).any():
        counts, depth = np.ones(n, int), 0
    expected = list(map(cart(X, Y, counts, weights, min_leaf, depth), X))
    actual = forest.predict_proba(X) if classifies else forest.predict(X).reshape(n, -1)
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("limit", [{"max_depth": 3}, {"min_weight_fraction_leaf": 0.07}])
def test_importances_equal_scikit_learns(n_classes, limit):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 100, (3000, 4))
    y = X @ [3, 2, 1, 0] + rng.normal(0, 30, 3000)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    ours = dv.ForestClassifier if n_classes else dv.ForestRegressor
    theirs = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    limits = limit | {"min_samples_leaf": 1}
    expected = theirs(**limits).fit(X, y).feature_importances_
    assert_allclose(ours(**WHOLE, **limits).fit(X, y).feature_importances_, expected)


@pytest.mark.parametrize("n", [40, 2000])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("like", [0, 9, "neither"])
def test_missing_values_learn_their_side(n, n_classes, like):
    x = np.arange(n) % 10.0
    y = (x >= 5) & (like != "neither")
    x[: n // 4], y[: n // 4] = np.nan, like != 0
    y = y.astype(int)
    y[-1] = 2 if n_classes == 3 else y[-1]
    stump = dv.ForestClassifier(**WHOLE, max_depth=1).fit(x[:, None], y)
    assert_array_equal(stump.predict(x[:-1, None]), y[:-1])


def test_a_missing_value_that_training_never_saw_follows_the_heavier_side():
    for y, expected in (([0, 0, 0, 1], 0), ([0, 1, 1, 1], 1)):
        stump = dv.ForestClassifier(**WHOLE).fit([[1], [2], [3], [4]], y)
        assert stump.predict([[np.nan]]) == expected


@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_one_split_separates_any_subset_of_categories(dtype):
    rng = np.random.default_rng(0)
    codes, is_good = rng.integers(0, 200, 5000), rng.random(200) < 0.3
    table = pd.DataFrame({"town": pd.Series([f"t{code}" for code in codes], dtype=dtype)})
    stump = dv.ForestClassifier(**WHOLE, max_depth=1).fit(table, is_good[codes])
    # The new table lists its categories in another order, and has one that is new.
    names = [f"t{code}" for code in range(199, -1, -1)] + ["elsewhere"]
    predicted = stump.predict(pd.DataFrame({"town": pd.Categorical(names, names)}))
    assert_array_equal(predicted, [*is_good[::-1], False])


def test_a_text_column_that_was_empty_in_training_is_ignored():
    table = pd.DataFrame(
        {"x": [0, 1, 2, 3], "note": pd.Series([None] * 3 + ["rare"], dtype=object)}
    )
    forest = dv.ForestClassifier(**WHOLE).fit(table[:3], [0, 0, 1])
    assert forest.predict(table).tolist() == [0, 0, 1, 1]


def test_the_commonest_of_many_categories_keep_their_own_bins():
    codes = np.concatenate([np.repeat(np.arange(1000, 1100), 30), np.arange(1000)])
    table, y = pd.DataFrame({"id": pd.Categorical(codes)}), (codes >= 1000) & (codes % 2 == 0)
    assert_array_equal(dv.ForestClassifier(**WHOLE, max_depth=1).fit(table, y).predict(table), y)


def test_sparse_and_dense_rows_grow_the_same_forest():
    X = sparse.random(500, 20, 0.2, format="csr", random_state=0)
    y = np.asarray(X[:, :5].sum(axis=1)).ravel()
    forests = [dv.ForestRegressor(5, random_state=0).fit(own, y) for own in (X, X.toarray())]
    assert_array_equal(forests[0].predict(X), forests[1].predict(X.toarray()))


@pytest.mark.parametrize(
    ("offset", "scale", "weight"),
    [(2.0**40, 1, 1), (0, 2.0**-300, 1), (0, 2.0**300, 1), (0, 1, 2.0**600), (0, 1, 2.0**-600)],
)
def test_the_units_of_targets_and_weights_change_no_tree(offset, scale, weight):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(500, 3)), rng.integers(1, 4, 500)
    y = np.round(10 * X[:, 0] + rng.normal(size=500))
    forest = dv.ForestRegressor(3, random_state=0)
    expected = forest.fit(X, y, weights).predict(X)
    actual = forest.fit(X, y * scale + offset, weights * weight).predict(X)
    assert_allclose((actual - offset) / scale, expected, atol=1e-3)


def test_infinite_features_are_the_extreme_values():
    X = np.concatenate([[-np.inf] * 5, np.linspace(-1, 1, 990), [np.inf] * 5])[:, None]
    y = np.isinf(X[:, 0])
    assert_array_equal(dv.ForestClassifier(**WHOLE).fit(X, y).predict(X), y)


def test_long_tails_cost_little_against_exact_splits():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (20_000, 2))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    models = dv.ForestRegressor(**WHOLE), DecisionTreeRegressor(min_samples_leaf=5)
    ours, exact = (np.mean((model.fit(X, y).predict(X) - y) ** 2) for model in models)
    assert ours < 1.1 * exact
