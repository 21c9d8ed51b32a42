"""A block as numbers, and which folds train on each of its rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from dvalid.arrays import Bools, Features, Floats, Ints
from dvalid.block import Block
from dvalid.data.columns import Column, MemoryColumn, holds_numbers
from dvalid.data.layouts import PackedColumn
from dvalid.splits.folds import Fold, PartFold


class NotNumbers(Exception):
    """The features are not a matrix of real numbers."""


def may_be_numbers(features: Column) -> bool:
    """Return False for features that are known not to be numbers, without reading any."""
    if isinstance(features, PackedColumn):
        return not {"X_codes", "X_text", "X_times"} & features.arrays.keys()
    return not isinstance(features, MemoryColumn) or holds_numbers(features.values)


def as_numbers(X: Features) -> tuple[Features, Bools | None]:
    """Return an array or sparse matrix, and the rows in which NaN or infinity became zero."""
    if not holds_numbers(X):
        raise NotNumbers
    if isinstance(X, pd.DataFrame):
        X = X.to_numpy(np.float64, na_value=np.nan)
    if np.isfinite(X.data if sparse.issparse(X) else X).all():
        return X, None
    X = dense(X)
    return np.nan_to_num(X, posinf=0, neginf=0), ~np.isfinite(X).all(axis=1)


def dense(X: Features) -> Floats:
    """Return an array or a sparse matrix as a float64 array."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def counts(folds: Sequence[Fold], block: Block) -> Ints:
    """Return how often each fold trains on each row, as (folds, rows)."""
    parts: dict[int, Ints] = {}
    table = []
    for fold in folds:
        if isinstance(fold, PartFold):  # The folds of one repeat share their shuffle.
            if id(fold.partition) not in parts:
                parts[id(fold.partition)] = fold.partition.parts(block)
            table.append(parts[id(fold.partition)] != fold.part)
        else:
            own = np.bincount(fold.divide(block)[0], minlength=len(block))
            table.append(own.astype(np.min_scalar_type(own.max())))
    return np.array(table)
