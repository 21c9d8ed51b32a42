"""Features of any kind as the float64 matrix that binning reads.

A category stands for its value, never for its code, so two tables agree however each lists its
categories.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dvalid.arrays import Bools, Features, Floats, Ints
from dvalid.errors import InputError

_PART = 2**20  # Values at a time, which bounds the cost of making sparse rows dense.


def count_features(X: Features) -> int:
    """Return how many features there are, refusing what is not a table."""
    if X.ndim != 2:
        raise InputError(f"X has the shape {X.shape}, but a forest needs (rows, features).")
    return int(X.shape[1])


def dense_parts(X: Features) -> Iterator[tuple[Floats, Bools]]:
    """Yield runs of rows, each with the flags of the features that hold categories."""
    step = max(1, _PART // count_features(X))
    for start in range(0, max(X.shape[0], 1), step):
        rows = slice(start, start + step)
        if isinstance(X, pd.DataFrame):
            yield _table(X.iloc[rows])
        else:
            yield numbers(X[rows], "X"), np.zeros(X.shape[1], bool)


def stored(X: Any) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield the rows, features and values of a sparse matrix's entries, a run of rows at a time."""
    X = X.tocsr()
    starts = np.unique(np.searchsorted(X.indptr, np.arange(0, X.nnz, _PART // 8), "right") - 1)
    for start, stop in pairwise([*starts, X.shape[0]]):
        entries = X[start:stop].copy()
        entries.sum_duplicates()
        rows, features = np.array(entries.tocoo(copy=False).coords, np.int64)
        yield start + rows, features, numbers(entries.data, "X")


def _table(table: pd.DataFrame) -> tuple[Floats, Bools]:
    plain = [isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in table.dtypes]
    values, categorical = np.empty(table.shape, order="F"), np.zeros(table.shape[1], bool)
    if all(plain):
        return np.ascontiguousarray(table.to_numpy(np.float64)), categorical
    for i, (name, column) in enumerate(table.items()):
        values[:, i], categorical[i] = _column(column, f"The column {name!r}")
    return np.ascontiguousarray(values), categorical


def _column(column: Any, name: str) -> tuple[Floats, bool]:
    if column.dtype.kind in "mM":
        times = column.dt.as_unit("us").astype(np.int64).to_numpy()
        return np.where(column.isna(), np.nan, times), False
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), False
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    codes, distinct = pd.factorize(column)
    distinct = np.asarray(distinct, object)
    is_number = np.array(
        [hasattr(v, "__float__") and not isinstance(v, str) for v in distinct], bool
    )
    values = np.full(len(distinct) + 1, np.nan)  # The code of a missing value is -1.
    values[:-1][is_number] = numbers(distinct[is_number], name)
    text = np.array([str(value) for value in distinct[~is_number]], object)
    values[:-1][~is_number] = pd.util.hash_array(text, categorize=False) >> np.uint64(11)
    return values[codes], is_category or not is_number.all()


def numbers(values: Any, name: str) -> Floats:
    """Return an array, or a sparse matrix, as dense numbers."""
    values = values.toarray() if sparse.issparse(values) else values
    if values.dtype.kind == "c":
        raise InputError(f"{name} holds complex numbers. Pass their real and imaginary parts.")
    if values.dtype.kind in "mM":
        values = np.where(np.isnat(values), np.nan, values.astype(np.int64))
    try:
        return np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not numeric: {error}. Pass a DataFrame, whose text columns a forest takes "
            "as categories."
        ) from None
