"""Factor cross-products, as they are or moved by a few times their rounding error."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_triangular

from dvalid.arrays import Floats

EPSILON = float(np.finfo(np.float64).eps)


class Doubt(Exception):
    """These moments do not settle what the plain loop would give."""


@lru_cache(maxsize=32)
def noise(n_rows: int, n_columns: int) -> Floats:
    """Return fixed numbers between -1 and 1, in linear memory. A square of them is symmetric."""
    numbers = np.random.default_rng(0).uniform(-1, 1, n_rows + n_columns - 1)
    return sliding_window_view(numbers, n_columns)


def factor(scatter: Floats, shaken: bool) -> Floats:
    """Return Cholesky's factor, with as little added to the diagonal as a singular matrix needs."""
    scale = np.sqrt(scatter.diagonal())
    inverse = 1 / np.where(scale > 0, scale, 1)
    correlation = scatter * inverse
    correlation *= inverse[:, None]
    if shaken:
        correlation += 4 * EPSILON * noise(*scatter.shape)
    lift = (12 if shaken else 4) * EPSILON
    while True:
        np.fill_diagonal(correlation, 1 + lift)
        try:
            return np.linalg.cholesky(correlation).T * scale
        except np.linalg.LinAlgError:
            if (lift := 4 * lift) > 1e-9:
                raise Doubt from None


def divided(root: Floats, values: Floats, transposed: bool) -> Floats:
    """Solve by a `factor`, or by its transpose. A column without spread takes no part."""
    pivoted = root + np.diag(root.diagonal() == 0)
    return solve_triangular(pivoted, values, int(transposed), check_finite=False)  # type: ignore[no-any-return]


def tremor(root: Floats, sizes: Floats) -> Floats:
    """Return a few times the rounding error of a factor whose columns have the given lengths."""
    return np.asarray(noise(*root.shape) * (sizes * (2 * EPSILON / len(root) ** 0.5)))
