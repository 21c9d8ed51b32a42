"""Many classes share one scatter, and give what the plain loop does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import dvalid as dv
from tests.routes.moments.cases import TWISTS, compare, in_blocks, make, weights_for
from tests.routes.moments.test_agreement import FRONTS, SPLITS, UNSHRUNK, check

N_CLASSES = 9
POOLING = [
    RidgeClassifier(),
    RidgeClassifier(2.0, solver="svd"),
    LDA(),
    LDA(solver="lsqr", shrinkage=0.2),
    LDA(solver="eigen", shrinkage=0.1),
]


@pytest.mark.parametrize("twist", [twist for twist in TWISTS if twist != "wide"])
@settings(max_examples=4, phases=UNSHRUNK)
@given(
    st.sampled_from(POOLING),
    st.sampled_from(FRONTS),
    st.sampled_from(SPLITS),
    st.booleans(),
    st.integers(0, 99),
)
def test_folds_equal_the_plain_loop(twist, model, front, cv, weighted, seed):
    check(model, front, twist, cv, weighted, N_CLASSES - 1, seed, n_rows=120, train_score=True)


def test_models_that_weigh_each_scatter_keep_their_own(cluster):
    X, y, _ = make(n_classes=N_CLASSES, n_rows=150)
    priors = np.arange(1, N_CLASSES + 1) / 45
    models = [
        LDA(priors=priors),
        LDA(solver="lsqr", priors=priors),
        RidgeClassifier(class_weight={0: 9.0}),
        RidgeClassifier(fit_intercept=False),
        GaussianNB(),
    ]
    assert compare({repr(model): model for model in models}, (X, y), cv=3, client=cluster)


def test_classes_that_blocks_lack_or_that_have_no_weight(monkeypatch):
    in_blocks(monkeypatch)
    monkeypatch.setattr("dvalid.routes.moments.gathering.BATCH_BYTES", 256)
    X, y, _ = make(n_classes=N_CLASSES, n_rows=90)
    X, y = X[y.argsort()], np.sort(y)
    assert compare(RidgeClassifier(), dv.Dataset(X, y, weights=weights_for(y) * (y > 0)), cv=3)


def test_classes_far_apart_keep_their_digits():
    X, y, _ = make(n_classes=N_CLASSES, n_rows=120)
    X[:, 0] += 1e3 * (y == 4)
    assert compare(LDA(), (X, y), cv=3, metrics="log_loss")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_feature_fails_even_without_weight(value):
    X, y, _ = make(n_classes=N_CLASSES, n_rows=90)
    X[7, 1] = value
    with pytest.raises(ValueError, match="NaN"):
        dv.cross_validate(RidgeClassifier(), dv.Dataset(X, y, weights=weights_for(y)))
