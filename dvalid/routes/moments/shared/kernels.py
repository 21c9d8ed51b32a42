"""Predict many targets and add up their errors, a few rows at a time so that they stay in cache."""

import numpy as np
from numba import boolean, float64, int64

from dvalid.arrays import Floats, Ints
from dvalid.native.compiling import kernel, reads, writes

_AT_ONCE = 2**15  # Predictions.
_FEWEST_ROWS = 128  # For BLAS to repay its copy of the coefficients.


@kernel(
    *(reads(float64, 2), reads(float64, 2), reads(float64), reads(int64)),
    *(reads(float64, 3), reads(float64, 3), boolean, writes(float64, 5)),
)
def add_errors(
    X: Floats,
    Y: Floats,
    weights: Floats,
    cells: Ints,
    coefs: Floats,
    intercepts: Floats,
    trains: bool,
    sums: Floats,
) -> None:
    """Add the squared and the absolute errors of rows that come in the order of their cells.

    A fold tests the cell of its own number and, if it `trains`, is also scored on all others.
    `coefs` is (folds, features, candidates * targets), `intercepts` (folds, candidates, targets)
    and `sums` (folds, sides, 2, candidates, targets).
    """
    n_folds, n_candidates, n_targets = intercepts.shape
    step = max(_FEWEST_ROWS, _AT_ONCE // coefs.shape[2])
    buffer = np.empty((min(step, len(X)), coefs.shape[2]))
    for fold in range(n_folds):
        first, last = 0, len(X)
        if not trains:
            first, last = int(np.searchsorted(cells, fold)), int(np.searchsorted(cells, fold + 1))
        for start in range(first, last, step):
            stop = min(start + step, last)
            np.dot(X[start:stop], coefs[fold], buffer[: stop - start])
            for i in range(start, stop):
                side, weight, observed = int(cells[i] != fold), weights[i], Y[i]
                for c in range(n_candidates):
                    predicted, intercept = buffer[i - start, c * n_targets :], intercepts[fold, c]
                    squared, absolute = sums[fold, side, 0, c], sums[fold, side, 1, c]
                    for j in range(n_targets):
                        error = abs(observed[j] - intercept[j] - predicted[j])
                        squared[j] += weight * error * error
                        absolute[j] += weight * error
