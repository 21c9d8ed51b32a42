import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

import dvalid as dv

X, y = load_iris(return_X_y=True)
RESAMPLING = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "A bag draws rows whatever their weights.",
)


@parametrize_with_checks(
    [dv.ForestClassifier(5), dv.ForestRegressor(5)], expected_failed_checks=lambda _: RESAMPLING
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_forest_is_the_mean_of_its_trees_and_survives_pickling():
    forest = dv.ForestClassifier(7, min_samples_leaf=4, random_state=0).fit(X, y)
    copy = pickle.loads(pickle.dumps(forest))
    by_tree = [tree.predict_proba(X) for tree in copy.estimators_]
    assert_allclose(np.mean(by_tree, axis=0), forest.predict_proba(X))
    assert_array_equal(copy.estimators_[3].estimators_samples_[0], forest.estimators_samples_[3])


def test_a_tree_depends_only_on_the_seed_and_its_number():
    def last(n_trees, seed):
        forest = dv.ForestRegressor(n_trees, random_state=seed).fit(X[:, 1:], X[:, 0])
        return forest.estimators_[2].predict(X[:, 1:])

    assert_array_equal(last(3, 0), last(40, 0))
    assert not np.array_equal(last(3, 0), last(3, 1))


@pytest.mark.parametrize("seed", [0, None])
def test_a_warm_start_keeps_its_trees(seed):
    warm = dv.ForestClassifier(3, warm_start=True, random_state=seed).fit(X, y)
    before = warm.grown().trees
    after = warm.set_params(n_estimators=8).fit(X, y).grown()
    assert all(a is b for a, b in zip(before, after.trees[:3], strict=True))
    cold = dv.ForestClassifier(8, random_state=after.recipe.seed).fit(X, y)
    assert_array_equal(warm.predict_proba(X), cold.predict_proba(X))
    more = dv.fit(warm.set_params(n_estimators=9), (X, y))
    assert more.grown().trees[0] is before[0]


@pytest.mark.parametrize(
    ("change", "rows", "message"),
    [
        ({"n_estimators": 2}, slice(None), "below the 3 trees"),
        ({"max_depth": 2}, slice(None), "other than n_estimators"),
        ({"n_estimators": 5}, slice(None, None, -1), "fitted on other rows"),
    ],
)
def test_a_warm_start_refuses_to_mix_forests(change, rows, message):
    warm = dv.ForestClassifier(3, warm_start=True).fit(X, y)
    with pytest.raises(dv.DvalidError, match=message):
        warm.set_params(**change).fit(X[rows], y[rows])


def test_class_weights_are_row_weights():
    rows = slice(30, 120)
    by_class = {0: 1.5, 1: 0.6, 2: 1.5}
    weights = [by_class[label] for label in y[rows]]
    settings = {"n_estimators": 5, "max_depth": 1, "random_state": 0}
    expected = dv.ForestClassifier(**settings).fit(X[rows], y[rows], weights).predict_proba(X)
    for class_weight in (by_class, "balanced"):
        forest = dv.ForestClassifier(**settings, class_weight=class_weight).fit(X[rows], y[rows])
        assert_allclose(forest.predict_proba(X), expected)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_bags_draw_whole_groups(bootstrap):
    groups = np.random.default_rng(0).permutation(150) // 5
    forest = dv.ForestClassifier(4, max_samples=0.41, bootstrap=bootstrap).fit(X, y, groups=groups)
    for sample in forest.estimators_samples_:
        counts = pd.Series(np.bincount(sample, minlength=150)).groupby(groups)
        assert (counts.nunique() == 1).all()
        assert counts.first().sum() == 13


def test_many_rows_are_predicted_as_few_are():
    X, y = make_classification(20_000, random_state=0)
    forest = dv.ForestClassifier(3, random_state=0).fit(X[:500], y[:500])
    parts = [forest.predict_proba(part) for part in np.split(X, 4)]
    assert_array_equal(forest.predict_proba(X), np.concatenate(parts))


def test_it_works_inside_scikit_learn_with_text_labels():
    names = np.array(["setosa", "versicolor", "virginica"])[y]
    predicted = cross_val_predict(dv.ForestClassifier(20, random_state=0), X, names)
    assert np.mean(predicted == names) > 0.93


@pytest.mark.parametrize(
    "setting",
    [
        {"n_estimators": 0},
        {"max_features": "all"},
        {"max_features": 1.5},
        {"min_samples_leaf": 0.1},
        {"min_weight_fraction_leaf": 0.6},
        {"max_depth": -1},
        {"max_samples": 151},
        {"bootstrap": "yes"},
        {"class_weight": "heavy"},
        {"class_weight": {"a": 1}},
        {"class_weight": {0: -1}},
        {"random_state": "seed"},
    ],
)
def test_a_bad_parameter_is_named(setting):
    with pytest.raises(dv.DvalidError, match=next(iter(setting))):
        dv.ForestClassifier(**setting).fit(X, y)
