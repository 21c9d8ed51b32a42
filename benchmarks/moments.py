"""Linear and Gaussian models, beside scikit-learn's loops and the specialists driven by hand."""

import contextlib
import io

import numpy as np
from sklearn import model_selection
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge

from benchmarks.harness import against, apart, beside, timed

ALPHAS = np.logspace(-3, 3, 20)
N_FOLDS = 10
METRICS = {"four metrics": None, "MSE": "mse"}  # The default; and all that the peers give.


def regression(n_rows, n_features, n_factors=0):
    """Return independent features, or a few factors and a little noise, as spectra are."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    if n_factors:
        factors = random.normal(size=(n_rows, n_factors)) * 0.8 ** np.arange(n_factors)
        X = factors @ random.normal(size=(n_factors, n_features)) + 0.01 * X
    return X, X @ random.normal(size=n_features) + random.normal(size=n_rows)


def by_cvmatrix(X, y, folds):
    from cvmatrix import CVMatrix

    matrices, squares = CVMatrix(scale_X=False, scale_Y=False, copy=False), 0
    matrices.fit(X, y)
    for fold in range(N_FOLDS):
        test = np.flatnonzero(folds == fold)
        (gram, cross), (x_mean, _, y_mean, _) = matrices.training_XTX_XTY(test)
        values, axes = np.linalg.eigh(gram)
        coefs = axes @ (axes.T @ cross / (values[:, None] + ALPHAS))
        squares += (((X[test] - x_mean) @ coefs + y_mean - y[test, None]) ** 2).sum(axis=0)
    return squares / len(y)


def by_ikpls(X, y, folds, n_jobs):
    from ikpls.fast_cross_validation.numpy import PLS

    model = PLS(algorithm=2, scale_X=False, scale_Y=False, copy=False)
    with contextlib.redirect_stdout(io.StringIO()):
        squares = model.cross_validate(X, y, 20, folds, _squares, n_jobs=n_jobs, verbose=0)
    return sum(squares.values()) / len(y)


def _squares(observed, predicted):
    return ((predicted - observed) ** 2).sum(axis=(1, 2))


RIDGE = Ridge(), {"alpha": ALPHAS}
PLS = PLSRegression(scale=False), {"n_components": range(1, 21)}
CASES = {
    "ridge, 20 x 10, 200,000 x 100": (*RIDGE, (200_000, 100), "cvmatrix", 50),
    "ridge, 20 x 10, correlated": (*RIDGE, (200_000, 100, 25), "cvmatrix", None),
    "PLS, 20 x 10, 50,000 x 200": (*PLS, (50_000, 200), "ikpls", 100),
    "PLS, 20 x 10, correlated": (*PLS, (50_000, 200, 25), "ikpls", None),
}


def sweep(name, side):
    """Return the seconds that one side takes, and each candidate's mean squared error."""
    import dvalid as dv

    model, grid, shape, *_ = CASES[name]
    (X, y), cv = regression(*shape), dv.KFold(N_FOLDS)
    folds = np.empty(len(y), int)
    for fold, (_, test) in enumerate(cv.split(X)):
        folds[test] = fold
    if side in METRICS:
        options = {"grid": grid, "cv": cv, "metrics": METRICS[side], "progress": False}
        seconds, result = timed(lambda: dv.sweep(model, (X, y), **options), 7)
        return seconds, result.score.sel(metric="mse").to_numpy()
    if side == "cvmatrix":
        return timed(lambda: by_cvmatrix(X, y, folds), 7)
    if side == "ikpls":  # At the better of its two settings.
        times = [timed(lambda n=n: by_ikpls(X, y, folds, n), 7) for n in (1, -1)]
        return min(times, key=lambda pair: pair[0])
    options = {"scoring": "neg_mean_squared_error", "n_jobs": -1, "refit": False}
    search = model_selection.GridSearchCV(model, grid, cv=cv, **options)
    return timed(lambda: -search.fit(X, y).cv_results_["mean_test_score"], 1)


def leave_one_out(is_ours):
    import dvalid as dv

    random, model = np.random.default_rng(0), QuadraticDiscriminantAnalysis()
    y = np.arange(3000) % 3
    X = random.normal(size=(3000, 16)) + random.normal(size=(3, 16))[y] / 2
    if is_ours:
        options = {"cv": dv.LeaveOneOut(), "predictions": True, "progress": False}
        return timed(lambda: dv.cross_validate(model, (X, y), **options).prediction.values[0], 7)
    cv = model_selection.LeaveOneOut()
    return timed(lambda: model_selection.cross_val_predict(model, X, y, cv=cv, n_jobs=-1), 1)


SQUARE = {  # With one candidate, sums of products save little.
    "ridge, 1 x 5, 3,000 x 1,500": (Ridge(), (3000, 1500)),
    "least squares, 1 x 5, 2,000 x 800": (LinearRegression(), (2000, 800)),
    "PLS of 2, 1 x 5, 4,000 x 2,000": (PLSRegression(2), (4000, 2000)),
}


def square(name, is_ours):
    import dvalid as dv

    model, shape = SQUARE[name]
    (X, y), repeats = regression(*shape), 7  # Either side's processes start during the first few.
    if is_ours:
        return timed(lambda: dv.cross_validate(model, (X, y), progress=False), repeats)[0]
    return timed(lambda: model_selection.cross_validate(model, X, y, n_jobs=-1), repeats)[0]


def run():
    for name, (*_, specialist, floor) in CASES.items():
        ours = {side: apart(sweep, name, side) for side in METRICS}
        for peer, least in ({specialist: 1} | ({"GridSearchCV": floor} if floor else {})).items():
            theirs, expected = apart(sweep, name, peer)
            for side, (seconds, errors) in ours.items():
                np.testing.assert_allclose(errors, expected, rtol=1e-6)
                yield against(f"{name}, {side}", seconds, peer, theirs, least)
    (ours, predicted), (theirs, expected) = apart(leave_one_out, True), apart(leave_one_out, False)
    np.testing.assert_array_equal(predicted, expected)
    yield against("leave-one-out QDA, 3,000 x 16", ours, "cross_val_predict", theirs, 100)
    for name in SQUARE:
        yield beside(name, apart(square, name, True), "cross_validate", apart(square, name, False))
