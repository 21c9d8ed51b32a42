import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import dvalid as dv
from dvalid.data import source
from tests.estimators.test_search import ROUTES
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, X


class Noting(BaseEstimator):
    """Fails with the rows that it is given, whose one feature is their number, if they are few."""

    def __init__(self, most=0):
        self.most = most

    def fit(self, X, y):
        if len(X) <= self.most:
            raise ValueError(" ".join(map(str, X[:, 0])))
        self.first_, self.classes_ = y[0], np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.first_)


class NotingRegressor(RegressorMixin, Noting):
    pass


class NotingClassifier(ClassifierMixin, Noting):
    pass


def samples(y, sizes, groups=None, **options):
    """Return, by size and fold, the rows that a model is fitted on."""
    kind = NotingRegressor if y.dtype == float else NotingClassifier
    data = dv.Dataset(np.arange(len(y))[:, None], y, groups=groups)
    failures = dv.learning_curve({"a": kind(len(y)), "b": kind()}, data, sizes=sizes, **options)
    texts = failures.failure.isel(candidate=0).to_numpy()
    return [[np.array(text.split()[1:], int) for text in size] for size in texts]


@given(
    st.lists(st.integers(2, 30), min_size=2, max_size=6),
    st.lists(st.floats(0.01, 1), min_size=2, max_size=3).map(sorted),
)
def test_samples_are_nested_stratified_and_of_the_training_rows(counts, shares):
    y = np.repeat(np.arange(len(counts)), counts)
    sizes = sorted({max(1, int(share * (len(y) // 2))) for share in shares})
    drawn = samples(y, sizes, cv=2)
    for fold, (train, _) in enumerate(dv.KFold(2).split(y, y)):
        chain = [size[fold] for size in drawn]
        for size, rows, larger in zip(sizes, chain, [*chain[1:], train], strict=True):
            assert len(rows) == size
            assert set(rows) <= set(larger)
            taken = np.bincount(y[rows], minlength=len(counts))
            assert np.count_nonzero(taken) == min(size, len(counts))
            assert (taken <= np.bincount(y[train]) * size / len(train) + 2).all()


def test_samples_keep_groups_whole_and_follow_the_seed_but_not_the_blocks(monkeypatch):
    drawn = samples(NUMBERS, [3], GROUPS, cv=dv.KFold(3))
    for rows in drawn[0]:
        assert_array_equal(np.unique(GROUPS[rows], return_counts=True)[1], [5, 5, 5])
    assert not np.array_equal(drawn, samples(NUMBERS, [3], GROUPS, cv=dv.KFold(3), random_state=1))
    by_class = samples(CLASSES, [9])
    monkeypatch.setattr(source, "BLOCK_BYTES", 32 * 7)
    assert_array_equal(drawn, samples(NUMBERS, [3], GROUPS, cv=dv.KFold(3)))
    assert_array_equal(by_class, samples(CLASSES, [9]))


@pytest.mark.parametrize("train_score", [False, True])
@pytest.mark.parametrize("route", ["refit", "moments", "neighbors", "bagging", "subsample"])
def test_leaving_rows_out_has_no_folds_and_trains_on_the_samples(route, train_score):
    model, cv = ROUTES[route][0], dv.LeaveOneOut()
    rows, y = X[:14], (CLASSES if is_classifier(model) else NUMBERS)[:14]
    curve = dv.learning_curve(model, (rows, y), sizes=[7, 1.0], cv=cv, train_score=train_score)
    whole = dv.cross_validate(model, (rows, y), cv=cv, train_score=train_score)
    assert "fold" not in curve.dims
    assert set(curve) == set(whole)
    assert_allclose(curve.ci_high[1], whole.ci_high)
    assert curve.n_train.to_numpy().tolist() == [7, 13]
    # Folds that each list one test row draw the same samples, and keep each fold's failure.
    (drawn,) = samples(y, [7], cv=list(cv.split(y)))
    losses = np.zeros((14, 2))
    for test, train in enumerate(drawn):
        made = clone(model).fit(rows[train], y[train]).predict(rows)
        loss = made != y if is_classifier(model) else (made - y) ** 2
        losses[test] = loss[test], loss[train].mean()
    for name, expected in zip(["score", "train_score"][: 1 + train_score], losses.T, strict=False):
        assert_allclose(curve[name][0, 0], expected.mean(), rtol=1e-6)


def test_a_small_sample_of_many_rows_keeps_a_useful_interval():
    models = {"weak": Ridge(), "strong": Ridge(30)}
    curve = dv.learning_curve(models, (X, NUMBERS), sizes=[6], metrics="r2").isel(train_size=0)
    folds = curve.fold_score.to_numpy()[..., 0]
    factor = stats.t.ppf(0.975, 4) * np.sqrt(1 / 5 + 12 / 48)
    assert_allclose((curve.score - curve.ci_low)[:, 0], factor * folds.std(axis=1, ddof=1))
    table = dv.compare(curve)
    assert_allclose((table.ci_high - table.difference).max(), factor * np.diff(folds.T).std(ddof=1))


def test_a_size_that_is_too_small_fails_alone_and_the_curve_survives_a_file(tmp_path, cluster):
    curve = dv.learning_curve(KNeighborsClassifier(9), (X, CLASSES), sizes=[4, 30], client=cluster)
    assert curve.score.sel(metric="error").isnull().to_numpy().tolist() == [True, False]
    assert (curve.ci_low[1] <= curve.score[1]).all()
    curve.to_netcdf(tmp_path / "curve.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "curve.nc"), curve)


@pytest.mark.parametrize("sizes", [5, [], [0], [1.5], ["a"], [True], [np.nan], [np.inf], [49]])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(dv.DvalidError, match="sizes"):
        dv.learning_curve(Ridge(), (X, NUMBERS), sizes=sizes)
