import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import dvalid as dv
from dvalid.data import source
from tests.estimators.test_search import ALPHAS, ROUTES
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, WEIGHTS, X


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


def samples(y, sizes, groups=None, **options):
    """Return, by size and fold, the rows that a model is fitted on."""
    kind = type("Witness", (RegressorMixin if y.dtype == float else ClassifierMixin, Noting), {})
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


@pytest.mark.parametrize(
    "model", [*(model for model, _ in ROUTES.values()), dv.Search(Ridge(), ALPHAS)], ids=str
)
def test_every_route_equals_the_plain_loop(model):
    y, cv = CLASSES if is_classifier(model) else NUMBERS, dv.KFold(3)
    curve = dv.learning_curve(model, (X, y), sizes=[25, 1.0], cv=cv)
    for size, drawn in enumerate(samples(y, [25, 1.0], cv=cv)):
        for fold, (_, test) in enumerate(cv.split(X, y)):
            fitted = clone(model).fit(X[drawn[fold]], y[drawn[fold]])
            for name, rows in {"fold_score": test, "fold_train_score": drawn[fold]}.items():
                made = fitted.predict(X[rows])
                loss = made != y[rows] if is_classifier(model) else (made - y[rows]) ** 2
                assert_allclose(curve[name][size, fold, 0], loss.mean(), rtol=1e-6)


@pytest.mark.parametrize("cv", [7, dv.Holdout(), dv.LeaveOneOut()], ids=str)
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_the_whole_share_is_plain_cross_validation(cv, groups):
    data = dv.Dataset(X, NUMBERS, groups=groups, weights=WEIGHTS)
    curve = dv.learning_curve(Ridge(), data, sizes=[0.5, 1.0], cv=cv)
    assert_allclose(curve.score[1], dv.cross_validate(Ridge(), data, cv=cv).score)
    assert (curve.n_train[0] < curve.n_train[1]).all()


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
