"""Awkward data, cut into blocks of any size, and the plain loop to hold the routes to."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection
from sklearn.base import clone

import dvalid as dv

QUIRKS = ("offset", "constant", "collinear", "separable", "wide", "float32", "duplicated", "rare")
# With weights, StandardScaler can round a constant's variance to below zero, and then masks it.
scaler_may_round = pytest.mark.filterwarnings(
    "ignore:invalid value encountered in sqrt:RuntimeWarning"
)
FORMS = {
    "array": np.asarray,
    "table": lambda X: pd.DataFrame(X).add_prefix("x"),
    "sparse": sparse.csr_array,
}


def make(seed=0, n_rows=90, n_classes=2, quirk=None):
    """Return rows that are sorted by their target. With no classes it is a number."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_rows + 5 if quirk == "wide" else 4))
    y = X[:, :3] @ [1, -2, 0.5] + random.normal(size=n_rows) * (quirk != "separable")
    X, y = X[np.argsort(y)], np.sort(y)
    y = np.arange(n_rows) * n_classes // n_rows if n_classes else y
    if quirk == "offset":
        X += 1e7
    elif quirk == "constant":
        X[:, 3] = 2.5
        X[1, 3] += seed % 2  # Then it is constant in one fold only.
    elif quirk == "collinear":
        X[:, 3] = X[:, 0] + 1e-7 * X[:, 3]
    elif quirk == "duplicated":
        X[1::2] = X[:-1:2]
    elif quirk == "rare":
        y[seed % n_rows] = -1
    return X.astype(np.float32 if quirk == "float32" else float), y


def in_blocks(data, n_rows):
    data.source = replace(data.source, bounds=np.r_[0 : data.n_rows : n_rows, data.n_rows])
    return data


@st.composite
def weights(draw, n_rows):
    random = np.random.default_rng(draw(st.integers(0, 9)))
    some = random.uniform(0.2, 3, n_rows) * (random.random(n_rows) > 0.2)
    return draw(st.sampled_from([None, some]))


def schemes(n_rows):
    """Each tests no row twice. The last two train on reordered, and on repeated, rows."""
    drawn = np.random.default_rng(0).integers(n_rows, size=n_rows)
    return st.sampled_from(
        [
            dv.KFold(3),
            dv.KFold(3, order="interleaved", stratify=False),
            dv.Holdout(0.3),
            model_selection.ShuffleSplit(1, test_size=0.3, random_state=0),
            [(drawn, np.setdiff1d(np.arange(n_rows), drawn))],
        ]
    )


def rows(X, positions):
    return X.iloc[positions] if isinstance(X, pd.DataFrame) else X[positions]


def assert_is_plain_loop(result, model, X, y, cv, atol=1e-9, **per_row):
    """Check one candidate's predictions, and its training score, against fits by scikit-learn."""
    folds = cv if isinstance(cv, list) else cv.split(X, y)
    for number, (train, test) in enumerate(folds):
        arguments = {name: own[train] for name, own in per_row.items() if own is not None}
        fitted = clone(model).fit(rows(X, train), y[train], **arguments)
        held_out = result.isel(repeat=0).sel(row=test)
        assert_allclose(held_out.prediction, fitted.predict(rows(X, test)), atol=atol)
        if hasattr(fitted, "predict_proba"):
            shares = held_out.probability.sel(label=fitted.classes_)
            assert_allclose(shares, fitted.predict_proba(rows(X, test)), atol=atol)
        inside = fitted.score(rows(X, train), y[train], next(iter(arguments.values()), None))
        metric = "accuracy" if hasattr(fitted, "classes_") else "r2"
        assert_allclose(result.fold_train_score.sel(fold=number, metric=metric), inside, atol=atol)
