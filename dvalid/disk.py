"""Scratch files, which go when their owner does.

They are read in blocks and never mapped, since mapped pages count toward a worker's limit.
"""

import math
import pickle
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import take
from dvalid.errors import StoreError

Columns: TypeAlias = Sequence[Any]
"""Arrays with the same rows. None stands for one that is absent."""


class _File:
    def __init__(self, folder: Path) -> None:
        self.path = folder / uuid.uuid4().hex
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    @contextmanager
    def appending(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("ab") as file:
                yield file
        except OSError as error:
            raise StoreError(
                f"Scratch files cannot be written in {self.path.parent.parent}: {error.strerror}. "
                "Make room there, or set Dask's temporary-directory (a worker's "
                "--local-directory) to a larger disk."
            ) from None


class Box(_File):
    """Values on disk, in the order that they were added."""

    n_values = 0

    def add(self, value: Any) -> None:
        """Write one more."""
        with self.appending() as file:
            pickle.dump(value, file, protocol=5)
        self.n_values += 1

    def __iter__(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            for _ in range(self.n_values):
                yield pickle.load(file)


class Pile:
    """Rows on disk, with one file for each column."""

    def __init__(self, folder: Path, batch_rows: int = 2**16) -> None:
        self._folder, self._batch_rows, self.n_rows = folder, batch_rows, 0
        self._columns: list[Any] = []

    def append(self, columns: Columns) -> None:
        """Write more rows. The first column is never absent."""
        self._columns = self._columns or [
            None if values is None else (_File(self._folder), values.dtype, values.shape[1:])
            for values in columns
        ]
        for column, values in zip(self._columns, columns, strict=True):
            if column:
                with column[0].appending() as file:
                    file.write(np.ascontiguousarray(values, column[1]).ravel().data)
        self.n_rows += len(columns[0])

    def batches(self, size: int = 0, skipped: int = 0) -> Iterator[Columns]:
        """Yield at most `size` rows at a time, without the first `skipped` columns."""
        size = size or self._batch_rows
        for start in range(0, self.n_rows, size):
            n_rows = min(size, self.n_rows - start)
            yield [column and _read(start, n_rows, *column) for column in self._columns[skipped:]]

    def __iter__(self) -> Iterator[Columns]:
        return self.batches()

    def whole(self) -> Columns:
        """Return all rows, of which there must be some."""
        return next(self.batches(self.n_rows))


def _read(start: int, n_rows: int, file: _File, dtype: np.dtype[Any], shape: Any) -> Any:
    width = math.prod(shape)
    values = np.fromfile(file.path, dtype, n_rows * width, offset=start * width * dtype.itemsize)
    return values.reshape(n_rows, *shape)


def pick(columns: Columns, positions: Ints) -> Columns:
    """Return some rows of each column."""
    return [take(values, positions) for values in columns]


def deal(columns: Columns, numbers: Ints, piles: Mapping[int, Pile]) -> None:
    """Append each row to the pile of its number, keeping their order."""
    counts = np.bincount(numbers)
    order = np.argsort(numbers.astype(np.min_scalar_type(len(counts))), kind="stable")
    for number, own in enumerate(np.split(order, np.cumsum(counts)[:-1])):
        if len(own):
            piles[number].append(pick(columns, own))
