"""Hard data, and the comparison with the plain loop."""

import warnings
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import dvalid as dv

TWISTS = (
    "plain",
    "offset",
    "scales",
    "constant",
    "duplicate",
    "collinear",
    "perfect",
    "wide",
    "float32",
    "copies",
    "outlier",
    "rare class",
)


def make(twist="plain", n_classes=0, n_targets=1, seed=0, n_rows=48):
    """Return X, y, and the X on which the plain loop is exact."""
    random = np.random.default_rng(seed)
    n_rows, n_features = (15, 20) if twist == "wide" else (n_rows, 5)
    X = random.normal(size=(n_rows, n_features)) * random.uniform(0.5, 2, n_features)
    if n_classes:
        y = random.permutation(n_rows) % n_classes
        X += random.normal(size=(n_classes, n_features))[y]
    else:
        y = X @ random.normal(size=(n_features, n_targets)) + 3
        y = np.squeeze(y + random.normal(size=y.shape) * (1e-9 if twist == "perfect" else 0.5))
    if twist == "scales":
        X *= [1, 1e3, 1, 0.1, 30]
    if twist == "constant":
        X[:, 2] = 4.0
    if twist in ("duplicate", "collinear"):
        X[:, 3] = X[:, 1] + (twist == "collinear") * 1e-5 * random.normal(size=n_rows)
    if twist == "copies":
        X[::4], y[::4] = X[1::4], y[1::4]
    if twist == "outlier":
        X[7, 0] = 1e3
    if twist == "rare class" and n_classes:
        y[5] = -1
    if twist == "offset":
        return X + 1e7, y, X + 1e7 - 1e7
    if twist == "float32":
        return X.astype(np.float32), y, X.astype(np.float32).astype(float)
    return X, y, X


def weights_for(y, seed=0):
    weights = np.random.default_rng(seed).uniform(0.2, 3, len(y))
    weights[::7] = 0
    return weights


def in_blocks(monkeypatch, n_bytes=512):
    monkeypatch.setattr("dvalid.data.source.BLOCK_BYTES", n_bytes)


def plain_loop(model, data, **options):
    """Return the result of refitting, or the error if every fit fails."""
    # With one core no processes start, which would take longer than these fits.
    with warnings.catch_warnings(), patch("dvalid.engine.start.CPU_COUNT", 1):
        warnings.simplefilter("ignore")  # scikit-learn remarks on most of these cases.
        try:
            return dv.sweep(model, data, **options | {"shortcuts": False, "client": None})
        except ValueError as error:
            return error


def compare(model, data, exact=None, *, route="moments", tolerance=1e-8, **options):
    """Assert that a sweep gives what the plain loop does, and return it."""
    options = {"predictions": True} | options
    expected = plain_loop(model, exact or data, **options)
    try:
        result = dv.sweep(model, data, **options)
    except ValueError as error:
        if type(error) is not type(expected):
            raise
        return None
    assert not isinstance(expected, Exception), expected
    assert route is None or set(result.route.values) == {route}
    assert set(result.data_vars) == set(expected.data_vars)
    kinds = np.vectorize(lambda text: text.partition(":")[0])
    assert_array_equal(kinds(result.failure), kinds(expected.failure))
    for name in set(result.data_vars) - {"failure", "fit_time"}:
        ours, theirs = result[name].to_numpy(), expected[name].to_numpy()
        if theirs.dtype.kind == "f":
            assert_allclose(ours, theirs, 10 * tolerance, tolerance, err_msg=name)
        else:
            assert_array_equal(ours, theirs, err_msg=name)
    return result
