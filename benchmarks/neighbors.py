"""Sweeps of k, beside scikit-learn's search and its grid."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import against, apart, timed

GRID = {"n_neighbors": range(1, 16)}


def data(n_rows, n_features):
    return make_classification(
        n_rows, n_features, n_informative=n_features, n_redundant=0, random_state=0
    )


def ours(shape, cv=None):
    import dvalid as dv

    X, y = data(*shape)
    options = {"grid": GRID, "cv": cv or dv.LeaveOneOut(), "progress": False}
    dv.sweep(KNeighborsClassifier(), (X[:99], y[:99]), **options)  # Loads the kernels.
    return timed(lambda: dv.sweep(KNeighborsClassifier(), (X, y), **options))[0]


def one_search(shape):
    X, y = data(*shape)
    model = KNeighborsClassifier(np.max(GRID["n_neighbors"]), n_jobs=-1)
    return timed(lambda: model.fit(X, y).kneighbors(), 1)[0]


def grid_search(shape):
    X, y = data(*shape)
    search = GridSearchCV(KNeighborsClassifier(), GRID, refit=False)  # Its search uses all cores.
    return timed(lambda: search.fit(X, y), 1)[0]


def run():
    for shape in [(100_000, 28), (1_000_000, 3), (20_000, 400)]:
        work = "k-NN leave-one-out, {:,} x {}".format(*shape)
        yield against(work, apart(ours, shape), "kneighbors", apart(one_search, shape), 1)
    shape = 20_000, 28
    work = "k-NN 15 k x 5 folds, {:,} x {}".format(*shape)
    yield against(work, apart(ours, shape, 5), "GridSearchCV", apart(grid_search, shape), 1)
