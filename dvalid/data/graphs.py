"""Dask arrays and DataFrames as columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array
import numpy as np
from dask.base import compute, tokenize
from dask.delayed import Delayed, delayed
from scipy import sparse

from dvalid.arrays import Ints
from dvalid.block import join
from dvalid.data.columns import cut, dense_row_bytes

# Other shuffles order a partition's rows by arrival, so row numbers would not be stable.
_REPEATABLE = {"dataframe.shuffle.method": "tasks"}


@dataclass(frozen=True, eq=False)
class GraphColumn:
    """A Dask collection. Unknown sizes and categories are computed on first use."""

    collection: Any
    n_filled = 0

    @property
    def is_array(self) -> bool:
        return isinstance(self.collection, dask.array.Array)

    @property
    def is_sized(self) -> bool:
        """Whether the number of rows is known without computing."""
        return self.is_array and not np.isnan(self.collection.shape[0])

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.collection.shape[1:])

    @property
    def row_bytes(self) -> int:
        return dense_row_bytes(self.row_shape)

    @property
    def n_rows(self) -> int:
        return int(self.collection.shape[0] if self.is_sized else self._starts[-1])

    @property
    def edges(self) -> Ints:
        return self._starts[:-1]

    def defer(self, start: int, stop: int) -> Delayed:
        """Return a range of rows, lazily."""
        first = int(np.searchsorted(self.edges, start, "right")) - 1
        last = max(int(np.searchsorted(self._starts, stop)), first + 1)
        offset = int(self._starts[first])
        return delayed(_rows)(start - offset, stop - offset, *self._parts[first:last])  # type: ignore[no-any-return]

    def read(self, start: int, stop: int) -> Any:
        return self.defer(start, stop).compute()

    def fingerprint(self) -> str:
        """Identify the graph. A study computes the rows first, and digests those instead."""
        return tokenize(self.collection)

    @cached_property
    def _by_rows(self) -> Any:
        values = self.collection
        if self.is_array:
            if values.ndim == 1 or values.numblocks[1] == 1:
                return values
            return values.rechunk({0: "auto", 1: -1} if self.is_sized else {1: -1})
        if values.ndim == 1:
            return values
        unknown = [
            n for n, d in values.dtypes.items() if d == "category" and not values[n].cat.known
        ]
        return values.categorize(columns=unknown, index=False) if unknown else values

    @cached_property
    def _parts(self) -> list[Delayed]:
        with dask.config.set(_REPEATABLE):
            parts = self._by_rows.to_delayed()
        return list(parts.ravel() if self.is_array else parts)

    @cached_property
    def _starts(self) -> Ints:
        if self.is_sized:
            return np.cumsum([0, *self._by_rows.chunks[0]])
        return np.cumsum([0, *compute(*(part.shape[0] for part in self._parts))])


def _rows(start: int, stop: int, *parts: Any) -> Any:
    rows = join([part for part in parts if part.shape[0]] or parts[:1])
    return cut(rows.tocsr() if sparse.issparse(rows) else rows, start, stop)


@dataclass(frozen=True, eq=False)
class StagedColumn:
    """A `GraphColumn` whose blocks have been computed once and put where tasks can fetch them."""

    fetchers: Mapping[int, Callable[[], Any]]  # By each block's first row.
    row_shape: tuple[int, ...]
    row_bytes: int
    n_rows: int
    digest: str
    edges = None
    n_filled = 0

    def read(self, start: int, stop: int) -> Any:
        return self.fetchers[start]()

    def fingerprint(self) -> str:
        return self.digest
