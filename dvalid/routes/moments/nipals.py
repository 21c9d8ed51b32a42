"""NIPALS, compiled: each component is a dozen small products, which NumPy spends its time calling.

Only the targets are deflated. Keeping the weights and the scores orthogonal does as much as
deflating the features would, without rewriting them.
"""

from typing import Any

import numpy as np
from numba import float64, int64

from dvalid.arrays import Floats, Ints
from dvalid.trees.native import inlined, kernel, reads, writes

_ZERO = 10 * float(np.finfo(np.float64).eps)  # scikit-learn's, for a target's residuals.


@inlined
def _unit(vector: Floats) -> float:
    """Scale a vector to length one, and return the length it had."""
    length = np.sqrt(np.dot(vector, vector))
    for i in range(len(vector)):
        vector[i] /= length
    return length  # type: ignore[no-any-return]


@inlined
def _take_out(vector: Floats, amounts: Floats, rows: Floats) -> None:
    for k in range(len(amounts)):
        for i in range(len(vector)):
            vector[i] -= amounts[k] * rows[k, i]


@inlined
def _first_left(Y: Floats) -> int:
    """The first target that has residuals."""
    for target in range(len(Y)):
        for value in Y[target]:
            if abs(value) > _ZERO:
                return target
    return 0


@inlined
def _direction(X: Floats, Y: Floats, max_iter: int, tol: float) -> tuple[Any, int]:
    """The next weights, by the very steps of scikit-learn's power method, and their number."""
    if len(Y) == 1:
        return np.dot(Y[0], X), 1
    cross = np.dot(Y, X)
    weight = cross[_first_left(Y)].copy()
    _unit(weight)
    for count in range(2, max_iter + 1):
        previous, weight = weight, np.dot(np.dot(cross, weight), cross)
        _unit(weight)
        change = 0.0
        for i in range(len(weight)):
            change += (weight[i] - previous[i]) ** 2
        if not change >= tol:
            return weight, count
    return weight, max_iter


@kernel(
    *(reads(float64, 2), writes(float64, 2), int64, float64),
    *(writes(float64, 2), writes(float64, 2), writes(float64, 2), writes(float64), writes(int64)),
)
def find_components(
    X: Floats,
    Y: Floats,
    max_iter: int,
    tol: float,
    weights: Floats,
    rotations: Floats,
    loadings: Floats,
    lengths: Floats,
    counts: Ints,
) -> None:
    """Fill one row of each output for each component. Y has a row for each target."""
    scores = np.empty((len(weights), len(X)))
    for k in range(len(weights)):
        weight, counts[k] = _direction(X, Y, max_iter, tol)
        _take_out(weight, np.dot(weights[:k], weight), weights)
        _unit(weight)
        score, rotation = np.dot(X, weight), weight.copy()
        for _ in range(2):  # The second round removes the first's rounding errors.
            overlap = np.dot(scores[:k], score)
            _take_out(score, overlap, scores)
            _take_out(rotation, overlap, rotations)
        lengths[k] = _unit(score)
        for i in range(len(weight)):
            weights[k, i], rotations[k, i] = weight[i], rotation[i] / lengths[k]
        for i in range(len(score)):
            scores[k, i] = score[i]
        for target in range(len(Y)):
            loadings[k, target] = np.dot(Y[target], score)
            _take_out(Y[target], loadings[k, target : target + 1], scores[k:])
