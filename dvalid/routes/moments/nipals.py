"""NIPALS, compiled: each component is a dozen small products, which NumPy spends its time calling.

Only the targets are deflated. Keeping the weights and the scores orthogonal does as much as
deflating the features would, without rewriting them.
"""

from typing import Any

import numpy as np
from numba import float64, int64, njit

from dvalid.arrays import Floats, Ints
from dvalid.native.compiling import inlined, kernel, reads, writes

_ZERO = 10 * float(np.finfo(np.float64).eps)  # scikit-learn's, for a target's residuals.


@njit(fastmath={"reassoc", "contract"}, forceinline=True)  # type: ignore[untyped-decorator]
def _dot(first: Floats, second: Floats) -> float:
    """On vectors this short, calling BLAS takes longer than the sum."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inlined
def _unit(vector: Floats) -> float:
    """Scale a vector to length one, and return the length it had."""
    length = np.sqrt(_dot(vector, vector))
    _scale(vector, 1 / length)
    return length  # type: ignore[no-any-return]


@inlined
def _scale(vector: Floats, factor: float) -> None:
    for i in range(len(vector)):
        vector[i] *= factor


@inlined
def _take_out(vector: Floats, amounts: Floats, rows: Floats) -> None:
    for k in range(len(amounts)):
        amount = amounts[k]
        for i in range(len(vector)):
            vector[i] -= amount * rows[k, i]


@inlined
def _part_from(vector: Floats, rows: Floats, overlap: Floats) -> None:
    """Make a vector orthogonal to the first rows, and write how much it had of each."""
    for k in range(len(overlap)):
        overlap[k] = _dot(rows[k], vector)
    _take_out(vector, overlap, rows)


@inlined
def _first_left(Y: Floats) -> int:
    """The first target that has residuals."""
    for target in range(len(Y)):
        for value in Y[target]:
            if abs(value) > _ZERO:
                return target
    return 0


@inlined
def _direction(cross: Floats, Y: Floats, max_iter: int, tol: float) -> tuple[Any, int]:
    """The next weights, by the very steps of scikit-learn's power method, and their number."""
    if len(Y) == 1:
        return cross[0], 1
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


@inlined
def _times(rows: Floats, matrix: Floats, out: Floats) -> None:
    if len(rows) == 1:  # BLAS would copy the matrix first.
        np.dot(rows[0], matrix, out[0])
    else:
        np.dot(rows, matrix, out)


@inlined
def _copy(values: Floats, out: Floats) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@inlined
def _settle(k: int, score: Floats, scores: Floats, rotations: Floats, spare: Floats) -> float:
    """Enter a score, orthogonal to those before it, and return the length that was left of it."""
    overlap, again = spare[0, :k], spare[1, :k]
    _part_from(score, scores, overlap)
    _part_from(score, scores, again)  # The first round's rounding errors.
    for j in range(k):
        overlap[j] += again[j]
    rotation, length = rotations[k], _unit(score)
    _take_out(rotation, overlap, rotations)
    _scale(rotation, 1 / length)
    _copy(score, scores[k])
    return length


@kernel(
    *(reads(float64, 2), writes(float64, 2), reads(float64), int64, float64),
    *(writes(float64, 3), writes(float64, 2), writes(float64, 2), writes(int64, 2)),
)
def find_components(
    X: Floats,
    Y: Floats,
    spreads: Floats,
    max_iter: int,
    tol: float,
    rotations: Floats,
    loadings: Floats,
    shares: Floats,
    counts: Ints,
) -> None:
    """Find the components of several sets of targets, which share each product with X.

    Y and `loadings` have a row for each target, set after set. `shares` is each score's length,
    over what it would be if the features that it weighs did not cancel.
    """
    (m, n, p), t = rotations.shape, len(Y) // len(rotations)
    weights, scores = np.empty((m, n, p)), np.empty((m, n, len(X)))
    cross, newest, raw = np.empty((len(Y), p)), np.empty((m, p)), np.empty((m, len(X)))
    sizes, spare = np.empty(p), np.empty((2, n))
    for k in range(n):
        _times(Y, X, cross)
        for s in range(m):
            own = slice(s * t, s * t + t)
            weight, counts[s, k] = _direction(cross[own], Y[own], max_iter, tol)
            _part_from(weight, weights[s], spare[0, :k])
            _unit(weight)
            for out in (weights[s, k], rotations[s, k], newest[s]):
                _copy(weight, out)
        _times(newest, X.T, raw)
        for s in range(m):
            np.abs(newest[s], sizes)
            length = _settle(k, raw[s], scores[s], rotations[s], spare)
            shares[s, k] = length / _dot(sizes, spreads)
            for target in range(s * t, s * t + t):
                loadings[target, k] = _dot(Y[target], raw[s])
                _take_out(Y[target], loadings[target, k : k + 1], raw[s:])
