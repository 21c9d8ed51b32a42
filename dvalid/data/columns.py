"""The interface through which any input is read, and its in-memory form."""

from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd
from scipy import sparse

from dvalid.arrays import Features, Ints
from dvalid.fingerprint import fingerprint


class Column(Protocol):
    """X, y, the groups or the weights."""

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row."""

    @property
    def row_bytes(self) -> int:
        """About how much memory one row takes."""

    @property
    def n_rows(self) -> int:
        """How many rows there are."""

    @property
    def edges(self) -> Ints | None:
        """The first row of each stored chunk; None if any range of rows is as cheap to read."""

    @property
    def n_filled(self) -> int:
        """How many absent chunks are read as the fill value."""

    def read(self, start: int, stop: int) -> Any:
        """Return a range of rows."""

    def fingerprint(self) -> str:
        """Return a digest that changes when the content does."""


@dataclass(frozen=True, eq=False)
class MemoryColumn:
    """An array, a DataFrame or a CSR matrix."""

    values: Any
    edges = None
    n_filled = 0

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @property
    def row_bytes(self) -> int:
        if sparse.issparse(self.values):
            return int(12 * self.values.nnz // max(self.n_rows, 1)) + 8
        return dense_row_bytes(self.row_shape)

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    def read(self, start: int, stop: int) -> Any:
        return cut(self.values, start, stop)

    def fingerprint(self) -> str:
        return fingerprint(self.values)


def dense_row_bytes(row_shape: tuple[int, ...]) -> int:
    """Return the size of a row as float64, which is what most estimators turn it into."""
    return 8 * max(row_shape, default=1)


def dtypes(X: Features) -> list[Any]:
    """Return the types of the features."""
    return list(set(X.dtypes)) if isinstance(X, pd.DataFrame) else [X.dtype]


def holds_numbers(X: Features) -> bool:
    """Return whether features are a matrix of real numbers, dense or sparse."""
    return X.ndim == 2 and all(dtype.kind in "biuf" for dtype in dtypes(X))


def cut(values: Any, start: int, stop: int) -> Any:
    """Return a range of rows, by position."""
    if start == 0 and stop == values.shape[0]:
        return values
    return (values.iloc if isinstance(values, pd.DataFrame | pd.Series) else values)[start:stop]
