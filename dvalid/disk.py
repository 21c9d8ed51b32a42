"""Scratch files, which go when their owner does.

They are read in blocks and never mapped, since mapped pages count toward a worker's limit.
"""

import pickle
import threading
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import repeat
from pathlib import Path
from typing import IO, Any

import numpy as np

from dvalid.arrays import Array, Ints
from dvalid.block import positions_by
from dvalid.errors import StoreError

type Columns = Sequence[Any]
"""Arrays with the same rows. None stands for one that is absent."""

_thread = threading.local()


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


class _Column(_File):
    def __init__(self, folder: Path, like: Array) -> None:
        super().__init__(folder)
        self.dtype, self.row_shape = like.dtype, like.shape[1:]

    def write(self, values: Array, positions: Ints | None) -> None:
        if positions is not None:
            staged = _staging(len(positions) * values[:1].nbytes).view(values.dtype)
            staged = staged.reshape(len(positions), *self.row_shape)
            values = values.take(positions, axis=0, out=staged, mode="clip")
        with self.appending() as file:
            file.write(np.ascontiguousarray(values, self.dtype).ravel().data)

    def read(self, n_rows: int, size: int) -> Iterator[Array]:
        buffer = np.empty((min(size, n_rows), *self.row_shape), self.dtype)
        for start in range(0, n_rows, size):
            own = buffer[: n_rows - start]
            with self.path.open("rb") as file:
                file.seek(start * buffer[0].nbytes)
                if file.readinto(own.ravel().view(np.uint8).data) < own.nbytes:
                    raise StoreError(f"The scratch file {self.path} was cut short. Run again.")
            yield own


def _staging(n_bytes: int) -> Array:
    """Dask's workers hand freed memory back at once, and new memory costs more than the copy."""
    if len(getattr(_thread, "buffer", ())) <= n_bytes:
        _thread.buffer = np.empty(n_bytes + n_bytes // 4 + 1, np.uint8)
    return _thread.buffer[:n_bytes]  # type: ignore[no-any-return]


class Pile:
    """Rows on disk, with one file for each column."""

    def __init__(self, folder: Path, batch_rows: int = 2**16) -> None:
        self._folder, self._batch_rows, self.n_rows = folder, batch_rows, 0
        self._columns: list[_Column | None] = []

    def append(self, columns: Columns, positions: Ints | None = None) -> None:
        """Write more rows: all, or those at some positions. The first column is never absent."""
        self._columns = self._columns or [
            None if values is None else _Column(self._folder, values) for values in columns
        ]
        for column, values in zip(self._columns, columns, strict=True):
            if column:
                column.write(values, positions)
        self.n_rows += len(columns[0] if positions is None else positions)

    def with_column(self, position: int, other: Pile) -> Pile:
        """Return a pile that shares its files, but for one column: the only one of another."""
        pile = copy(self)
        pile._columns = [*self._columns[:position], *other._columns, *self._columns[position + 1 :]]
        return pile

    def batches(self, size: int = 0, skipped: int = 0) -> Iterator[Columns]:
        """Yield at most `size` rows at a time, without the first `skipped` columns.

        Each batch overwrites the one before.
        """
        size, own = size or self._batch_rows, self._columns[skipped:]
        return zip(*(c.read(self.n_rows, size) if c else repeat(None) for c in own), strict=False)

    def __iter__(self) -> Iterator[Columns]:
        return self.batches()

    def whole(self) -> Columns:
        """Return all rows, of which there must be some."""
        return next(self.batches(self.n_rows))


def deal(columns: Columns, numbers: Ints, piles: Mapping[int, Pile]) -> None:
    """Append each row to the pile of its number, keeping their order."""
    for number, own in enumerate(positions_by(numbers, int(numbers.max(initial=0)) + 1)):
        if len(own):
            piles[number].append(columns, own)
