"""y-randomization as a plain scikit-learn loop, on dvalid's permutations."""

import numpy as np
from sklearn.base import clone, is_classifier

import dvalid as dv
from dvalid.routes.permuted.column import permutable, permuted
from dvalid.studies.run import Run


def permutations(data, n, classifies=False, seed=0):
    """Return the labelled rows' true targets, and then each permutation of them."""
    with Run(random_state=seed).start(data, classifies) as problem:
        source = permutable(problem, "").source
    views = (permuted(number, source) for number in range(n + 1))
    return [np.concatenate([block.y for block in view.labelled()]) for view in views]


def plain_scores(model, X, y, cv, groups=None, weights=None):
    """Return the pooled error or mean absolute error: on the test and on the training rows."""
    sides = [], []
    for train, test in cv.split(X, y, groups):
        options = {} if weights is None else {"sample_weight": weights[train]}
        fitted = clone(model).fit(X[train], y[train], **options)
        for found, rows in zip(sides, (test, train), strict=True):
            predicted = fitted.predict(X[rows])
            losses = predicted != y[rows] if is_classifier(model) else abs(predicted - y[rows])
            own = np.ones(len(rows)) if weights is None else weights[rows]
            found.append([losses.reshape(len(rows), -1).mean(axis=1), own])
    return [np.average(losses, weights=own) for losses, own in map(np.hstack, sides)]


def assert_as_plain(model, X, y, cv, plain=None, groups=None, weights=None, **options):
    """Compare three permutations with the loop over `plain`, by default the same model."""
    data, classifies = dv.Dataset(X, y, groups=groups, weights=weights), is_classifier(model)
    metric = "error" if classifies else "mae"
    result = dv.y_randomization(model, data, n_permutations=3, cv=cv, metrics=metric, **options)
    plain = model if plain is None else plain
    expected = [
        plain_scores(plain, X, p, cv, groups, weights) for p in permutations(data, 3, classifies)
    ]
    found = [np.append(result[name], result[f"null_{name}"]) for name in ("score", "train_score")]
    np.testing.assert_allclose(np.transpose(found), expected, atol=1e-8)
    return result


def assert_same(first, second):
    for name in ("score", "train_score", "null_score", "null_train_score", "p_value"):
        np.testing.assert_allclose(first[name], second[name], rtol=1e-8, atol=1e-10)


def regression(n_rows=60, n_features=4, n_targets=None, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features)) * random.uniform(0.5, 3, n_features) + 50
    y = X[:, : n_targets or 1] + random.normal(size=(n_rows, n_targets or 1))
    return X, y if n_targets else y[:, 0]
