import numpy as np
import pytest
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dvalid as dv
from benchmarks.randomization import is_valid, p_values
from dvalid.data import source
from dvalid.routes.permuted.series import Series
from tests.routes.permuted.plain import assert_as_plain, assert_same, permutations, regression

TREE = DecisionTreeRegressor(max_depth=2, random_state=0)


def classes(n_rows=60):
    X, y = regression(n_rows)
    return X - 50, np.array(["low", "mid", "top"])[np.searchsorted([49.5, 51], y)]


def test_layout_and_definitions(tmp_path):
    (X, y), weights = regression(), np.arange(60.0) % 3
    data = dv.Dataset(X, y, weights=weights)
    result = dv.y_randomization(Ridge(), data, n_permutations=9)
    alone = dv.cross_validate(Ridge(), data, train_score=True)
    assert result.null_score.dims == result.null_train_score.dims == ("permutation", "metric")
    np.testing.assert_allclose(result.score, alone.score)
    np.testing.assert_allclose(result.train_score, alone.train_score)
    np.testing.assert_array_equal(result.p_value, 0.1)
    blind = np.average(abs(y - np.average(y, weights=weights)), weights=weights)
    mae = result.sel(metric="mae", drop=True)
    xr.testing.assert_allclose(result.mae_cce, mae.train_score + blind - mae.null_train_score)
    only_r2 = dv.y_randomization(Ridge(), data, n_permutations=4, metrics="r2")
    np.testing.assert_allclose(only_r2.mae_cce, result.mae_cce[:4])
    result.to_zarr(tmp_path / "result", consolidated=False)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "result", consolidated=False), result)


@pytest.mark.parametrize(
    ("model", "cv"),
    [
        (LinearDiscriminantAnalysis(), dv.KFold(3)),
        (KNeighborsClassifier(3), StratifiedKFold(3)),
        (DecisionTreeClassifier(max_depth=2, random_state=0), dv.KFold(3)),
        (LogisticRegression(solver="newton-cholesky"), dv.Holdout()),
        (dv.ForestClassifier(3, random_state=0), dv.KFold(2)),
        (dv.Search(KNeighborsClassifier(), {"n_neighbors": [1, 5]}, cv=dv.KFold(2)), dv.KFold(2)),
    ],
    ids=str,
)
def test_classes_are_stratified_anew_on_each_route(model, cv):
    assert "mae_cce" not in assert_as_plain(model, *classes(), cv)


def test_regression_that_is_stratified_or_streamed():
    X, y = regression()
    assert_as_plain(Ridge(), X, y, dv.KFold(3, stratify=True))
    streamed = dv.Incremental(SGDRegressor(random_state=0), epochs=1, random_state=0)
    assert_as_plain(streamed, X - 50, y, dv.KFold(2))


def test_whole_groups_of_unequal_size_with_weights():
    (X, y), groups = classes(), np.arange(60) ** 2 % 31
    weights = np.arange(60.0) % 4 + 1
    result = assert_as_plain(GaussianNB(), X, y[groups], dv.KFold(3), None, groups, weights)
    assert result.attrs["permuted"] == "groups"


def test_out_of_bag():
    forest, iris = dv.ForestClassifier(5), load_iris(return_X_y=True)
    result = dv.y_randomization(forest, iris, n_permutations=2, cv="oob", metrics="error")
    assert result.score < 0.2 < 0.5 < result.null_score.min()


@pytest.mark.parametrize("model", [Ridge(), GaussianNB()], ids=str)
def test_unlabelled_rows_and_other_parts_stay_out(model):
    X, y = regression() if isinstance(model, Ridge) else classes()
    y = y.astype(object)
    y[::7] = None
    study = {"n_permutations": 2, "cv": 3}
    kept = np.arange(60) % 7 > 0
    whole = dv.y_randomization(model, (X, y), **study)
    assert_same(whole, dv.y_randomization(model, (X[kept], y[kept]), **study))
    assert whole.attrs["n_unlabelled"] == 9
    part, _ = dv.train_test_split((X, y), stratify=True)
    assert_same(*(dv.y_randomization(model, data, **study) for data in (part, part.load())))


def test_listed_folds_count_all_rows_and_may_be_a_generator():
    X, y = regression()
    y[:10] = np.nan
    folds = iter([(np.arange(40), np.arange(40, 60))])
    listed = dv.y_randomization(TREE, (X, y), n_permutations=2, cv=folds)
    blocked = dv.Holdout(20, order="blocked")
    assert_same(listed, dv.y_randomization(TREE, (X, y), n_permutations=2, cv=blocked))


@pytest.mark.parametrize("model", [Ridge(), TREE, GaussianNB()], ids=str)
def test_same_in_any_blocks_and_on_a_cluster(model, cluster, tmp_path, monkeypatch):
    X, y = classes() if isinstance(model, GaussianNB) else regression()
    labels = {"groups": np.arange(60) % 9, "weights": np.arange(60.0) % 4 + 1}
    study = {"n_permutations": 3, "cv": 2}
    here = dv.y_randomization(model, dv.Dataset(X, y, **labels), **study)
    monkeypatch.setattr(source, "BLOCK_BYTES", 500)
    stored = dv.Dataset(X, y, **labels).to_zarr(tmp_path / "data.zarr", chunk_rows=13)
    assert stored.source.n_blocks > 2
    assert_same(dv.y_randomization(model, stored, client=cluster, **study), here)


def test_many_sets_of_targets_on_rows_that_are_turned_to_fewer(monkeypatch):
    turned, qr = [], np.linalg.qr
    monkeypatch.setattr(np.linalg, "qr", lambda X: turned.append(X.shape) or qr(X))
    X = np.random.default_rng(0).normal(size=(70, 30))
    data, model = (X, X[:, 0] + X[::-1, 1]), PLSRegression(6)
    many = dv.y_randomization(model, data)
    plain = dv.y_randomization(model, data, n_permutations=3, shortcuts=False)
    assert turned
    np.testing.assert_allclose(many.null_score[:3], plain.null_score, rtol=1e-8)


def test_the_seed_decides_the_permutations():
    data = dv.Dataset(*regression())
    assert (permutations(data, 1, seed=0)[1] != permutations(data, 1, seed=1)[1]).mean() > 0.8


@pytest.mark.parametrize("model", [Ridge(), TREE], ids=str)
def test_a_checkpoint_computes_only_what_is_new(model, tmp_path, monkeypatch):
    data, asked, run = regression(), [], Series.run
    clean = dv.y_randomization(model, data, n_permutations=4, cv=2)
    monkeypatch.setattr(Series, "run", lambda s, numbers: (asked.append(numbers), run(s, numbers)))
    for n, seed in (2, 1), (2, 0), (4, 0), (4, 0):
        options = {"cv": 2, "checkpoint": tmp_path, "random_state": seed}
        assert (
            dv.y_randomization(model, data, n_permutations=n, **options).sizes["permutation"] == n
        )
    assert asked == [[0, 1, 2], [0, 1, 2], [3, 4], []]
    assert_same(dv.open_result(tmp_path), clean)


class Picky(RegressorMixin, BaseEstimator):
    """Fails unless the target follows the first feature."""

    def fit(self, X, y):
        if np.corrcoef(X[:, 0], y)[0, 1] < 0.7:
            raise ValueError("No signal.")
        return self

    def predict(self, X):
        return X[:, 0]


def test_a_failed_permutation_counts_against_the_model():
    X, y = regression()
    result = dv.y_randomization(Picky(), (X, y), n_permutations=3, cv=2)
    assert result.score.notnull().all()
    assert (result.null_failure == "ValueError: No signal.").all()
    assert (result.p_value == 1).all()
    with pytest.raises(ValueError, match="No signal"):
        dv.y_randomization(Picky(), (X, -y), cv=2)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_ties_count_whatever_the_rounding_and_the_units(scale):
    X, y = regression()
    options = {"n_permutations": 19, "cv": dv.Resubstitution()}
    tied = dv.y_randomization(DummyRegressor(), (X, y * scale), **options)
    assert (tied.null_score != tied.score).any()
    assert (tied.p_value == 1).all()
    assert (dv.y_randomization(Ridge(), (X, y * scale), **options).p_value == 0.05).all()


@pytest.mark.parametrize(
    ("kind", "n_replicates"), [("regression", 150), ("groups", 100), ("classes", 25)]
)
def test_p_values_on_noise_are_valid(kind, n_replicates):
    values = p_values(kind, n_replicates)
    assert all(is_valid(values, level) for level in (0.05, 0.1, 0.2, 0.5))
    assert values.min() <= 0.2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data": (np.eye(6), np.ones(6))}, "no permutation can change y"),
        ({"data": (np.eye(6), [1, 1, 1, 1, 1, np.nan])}, "no permutation can change y"),
        ({"model": {"ridge": Ridge()}}, "one model"),
        ({"n_permutations": 0}, "n_permutations=0"),
        ({"n_permutations": 10**12}, "at most 1,000,000"),
        (
            {"data": regression(5000), "memory_limit": "200kB"},
            "Permuting the targets of 5,000 rows",
        ),
    ],
)
def test_refusals(changes, words):
    with pytest.raises(dv.DvalidError, match=words):
        dv.y_randomization(**{"model": Ridge(), "data": regression()} | changes)
