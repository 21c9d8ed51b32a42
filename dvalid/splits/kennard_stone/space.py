"""Rows as points, and the mean and scale that they are measured by."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block, narrowed
from dvalid.errors import InputError
from dvalid.splits.kennard_stone import kernels

SLAB_NUMBERS = 2**20
_LARGEST = 1e140  # Squared distances must not overflow.
_N_LIMBS = 67  # Digits of base 2**32, from the smallest float64 to past the largest.
_NUMBERS = "Kennard-Stone measures distances, so it needs a table of numbers"


class Points(NamedTuple):
    """Rows in float64, in the order of the data."""

    X: Floats
    rows: Ints  # The source's row numbers.
    units: Ints  # Once a row is picked, no other row of its unit is.


def slabs(block: Block, units: Ints, share: tuple[float, float] = (0, 1)) -> Iterator[Points]:
    """Yield the rows between two shares of a block, in pieces that are small even when dense."""
    X = _numbers(block.X)
    first, last = (int(len(block) * end) for end in share)
    step = max(1, SLAB_NUMBERS // X.shape[1])
    for start in range(first, last, step):
        own = slice(start, min(start + step, last))
        dense = X[own].toarray() if sparse.issparse(X) else X[own]
        yield Points(np.ascontiguousarray(dense, np.float64), block.rows[own], units[own])


def _numbers(X: Any) -> Any:
    if isinstance(X, pd.DataFrame | pd.Series):
        for name, dtype in pd.DataFrame(X).dtypes.items():
            if dtype.kind not in "biuf":
                raise InputError(f"{_NUMBERS}, and {name!r} is {dtype}. Encode it, or drop it.")
        X = X.to_numpy(np.float64, na_value=np.nan)
    X = X if sparse.issparse(X) else narrowed(X)
    if X.dtype.kind not in "biuf" or X.ndim > 2 or 0 in X.shape[1:]:
        raise InputError(
            f"{_NUMBERS}, and X is {X.dtype} with rows of shape {X.shape[1:]}. Convert it."
        )
    return X if X.ndim == 2 else X[:, None]


def column_sums(origin: Floats | None, points: Iterable[Points]) -> Array:
    """Return the exact sums of the columns, or of their squared distances from an origin.

    A rounded sum would depend on the chunks, and so would the winner of a tie.
    """
    total: Any = 0
    for own in points:
        values = _checked(own) if origin is None else np.square(own.X - origin)
        limbs = np.zeros((values.shape[1], _N_LIMBS), np.int64)
        kernels.add_exactly(values.view(np.int64), limbs)
        used = np.flatnonzero(limbs.any(axis=0))
        total = total + limbs[:, used].astype(object) @ (1 << 32 * used.astype(object))
    return total  # type: ignore[no-any-return]


def means(sums: Array, n_rows: int) -> Floats:
    """Return the nearest floats to the means, given what `column_sums` does."""
    return np.array([total / (n_rows << 1074) for total in sums])  # Integers are rounded once.


def _checked(points: Points) -> Floats:
    X = points.X
    if not max(X.max(), -X.min()) <= _LARGEST:
        i, j = np.argwhere(~(np.abs(X) <= _LARGEST))[0]
        raise InputError(
            f"Kennard-Stone needs finite features up to {_LARGEST:g} in size, and row "
            f"{points.rows[i]} has {X[i, j]} in column {j}. Fill it in, or leave the row out."
        )
    return X


@dataclass(frozen=True)
class Space:
    """The rows' mean, and what each feature's differences are multiplied by."""

    mean: Floats
    factors: Floats

    def centred(self, X: Floats, positions: Ints, dtype: type) -> tuple[Array, Floats]:
        """Return some rows about the mean, with a column of ones, and their squared lengths."""
        table: Array = np.empty((len(positions), len(self.mean) + 1), dtype)
        table[:, -1] = 1
        kernels.centre(X, positions, self.mean, self.factors, table)
        return table, np.einsum("ij,ij->i", table[:, :-1], table[:, :-1]).astype(float)
