"""Decoded blocks of a small store, so that a process reads it once and not once for each fold."""

import threading
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from dvalid.data.columns import Column


class Cache:
    """Holds what was read, up to some bytes, for as long as it lives. A pickled one is empty."""

    def __init__(self, n_bytes: int) -> None:
        self._n_bytes, self._n_held = n_bytes, 0
        self._held: dict[tuple[Column, int, int], Any] = {}
        self._readers: dict[Any, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._n_bytes,)

    def read(self, column: Column, start: int, stop: int) -> Any:
        """Return a range of rows, which like rows in memory must not be overwritten."""
        with self._lock:
            reader = self._readers[key := (column, start, stop)]
        with reader:
            if key in self._held:
                return self._held[key]
            values = column.read(start, stop)
            with self._lock:
                self._n_held += _size(values)
                if self._n_held <= self._n_bytes:
                    self._held[key] = values
            return values


def _size(values: Any) -> int:
    """Text can be far larger than was foreseen, and in an array Dask counts only its pointers."""
    if isinstance(values, pd.DataFrame):  # Dask is slow to go through many columns.
        sizes = np.array([_item_size(dtype) for dtype in values.dtypes])
        return int(len(values) * sizes.sum() + sizeof(values.iloc[:, sizes == 0]))
    is_text = isinstance(values, np.ndarray) and values.dtype.kind in "OT"
    return int(sizeof(pd.Series(values.ravel(), dtype=object) if is_text else values))


def _item_size(dtype: Any) -> int:
    """Return 0 unless the type alone tells."""
    return dtype.itemsize if isinstance(dtype, np.dtype) and dtype.kind not in "OT" else 0
