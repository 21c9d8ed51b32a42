"""Streamed models on the data that people bring."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import dvalid as dv


def test_float32_features_get_the_answer_of_their_float64_copy():
    X, y = load_breast_cancer(return_X_y=True)
    X, model = X.astype(np.float32), LogisticRegression(solver="newton-cholesky")
    assert_allclose(dv.fit(model, (X, y)).coef_, clone(model).fit(X.astype(float), y).coef_, 1e-6)


def test_a_fold_without_weight_fails_for_that_reason():
    X, y = load_wine(return_X_y=True)
    rows = np.arange(len(y))
    data = dv.Dataset(X, y, weights=rows >= 50)
    folds = [(rows[:cut], rows[cut:]) for cut in (50, 100)]
    first, second = dv.cross_validate(dv.Incremental(GaussianNB()), data, cv=folds).failure.values
    assert "All weights are zero" in first
    assert not second
