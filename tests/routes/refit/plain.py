"""The oracle, a plain scikit-learn loop, and estimators that misbehave on request."""

import os
import sys
import time

import cloudpickle
import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import the tests.

_random = np.random.default_rng(0)
X = _random.normal(size=(60, 4))
NUMBERS = X @ [1.0, -2.0, 0.5, 0.0] + _random.normal(size=60)
CLASSES = np.digitize(NUMBERS, [-1, 1])
WEIGHTS = _random.uniform(0.1, 5, 60)
GROUPS = _random.permutation(np.arange(60) % 12)


def rows(values, positions):
    return values.iloc[positions] if isinstance(values, pd.DataFrame) else values[positions]


def loop(model, X, y, folds, method="predict", **per_row):
    """Return the held-out outputs in row order. `per_row` are arguments of the fit."""
    outputs, tested = [], []
    for train, test in folds:
        arguments = {name: values[train] for name, values in per_row.items()}
        fitted = clone(model).fit(rows(X, train).copy(), y[train], **arguments)
        outputs.append(getattr(fitted, method)(rows(X, test).copy()))
        tested.append(test)
    return np.concatenate(outputs)[np.argsort(np.concatenate(tested))]


class Probe(RegressorMixin, BaseEstimator):
    """Predicts what `observe(X, y)` saw during the fit."""

    def __init__(self, observe=None, n_jobs=1):
        self.observe, self.n_jobs = observe, n_jobs

    def fit(self, X, y):
        self.seen_ = self.observe(X, y)
        return self

    def predict(self, X):
        return np.full(X.shape[0], float(self.seen_))


class Vandal(RegressorMixin, BaseEstimator):
    """Overwrites whatever it is given, as scikit-learn's `copy=False` steps do."""

    def __init__(self, shift=0):
        self.shift = shift

    def fit(self, X, y):
        self.mean_ = self.predict(X).mean() + y.mean()
        y[:] = 0
        return self

    def predict(self, X):
        values = sklearn.utils.check_array(X, accept_sparse=True, force_writeable=True)
        sums = np.asarray(values.sum(axis=1)).ravel() + getattr(self, "mean_", 0)
        (values.data if sparse.issparse(values) else values)[:] = 0
        return sums


def process_id(X, y):
    time.sleep(0.02)
    return os.getpid()
