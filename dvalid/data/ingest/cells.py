"""What every reader gives: column names, and batches of cells with their row numbers."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dvalid.arrays import Bools, Ints
from dvalid.data.ingest.options import Options
from dvalid.errors import InputError


@dataclass(frozen=True, eq=False)
class Cells:
    """Some rows of a file. A column is text, with null for an empty cell, or numbers."""

    columns: Sequence[Any]
    rows: Ints  # Numbered from 1, as a spreadsheet would.
    misfits: Ints  # How many cells a ragged row has; 0 for the others.

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of_columns(cls, columns: Sequence[Any]) -> Self:
        """Return whole rows, numbered from 0."""
        return cls(columns, np.arange(len(columns[0])), np.zeros(len(columns[0]), np.int64))

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], width: int, least: int) -> Self:
        """Return rows numbered from 0, which should have from `least` to `width` cells."""
        misfits = np.zeros(len(rows), np.int64)
        flat: list[str] = []
        for i, row in enumerate(rows):
            if len(row) != width:
                if extent(row) > width or (extent(row) and len(row) < least):
                    misfits[i] = len(row)
                row = [*row[:width], *[""] * (width - len(row))]
            flat += row
        columns = [pa.array([cell or None for cell in flat[i::width]], "str") for i in range(width)]
        return cls(columns, np.arange(len(rows)), misfits)

    def without(self, unwanted: Bools) -> Self:
        """Return the other rows."""
        if not unwanted.any():
            return self
        kept = np.flatnonzero(~unwanted)
        columns = [column.take(kept) for column in self.columns]
        return type(self)(columns, self.rows[kept], self.misfits[kept])

    def blank(self) -> Bools:
        """Return which rows hold nothing but spaces."""
        blank = self.misfits == 0
        for column in self.columns:
            cells = column if blank.all() else column.filter(blank)
            blank[blank] = np.asarray(pc.utf8_is_space(cells).fill_null(True))
            if not blank.any():
                break
        return np.asarray(blank)


@dataclass(frozen=True, eq=False)
class Table:
    """An open file."""

    names: list[str]
    cells: Iterator[Cells]
    first_row: int
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    index: Sequence[str] = ()  # The columns that pandas saved as its index.
    types: dict[str, Any] | None = None  # The Arrow types, if the file declares them.


def extent(row: Sequence[str]) -> int:
    """Return the length of a row without its trailing empty cells."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def place(file: str, row: int, column: str) -> str:
    """Return how a message names a cell."""
    return f"Row {row} of {file}, column {column!r},"


def data_rows(table: Table, file: str, options: Options, skipped: Counter[str]) -> Iterator[Cells]:
    """Yield the rows that hold data, and count the others by their reason."""

    def skip(cells: Cells, unwanted: Bools, reason: str) -> Cells:
        skipped[reason] += int(unwanted.sum())
        return cells.without(unwanted)

    batches: Iterable[Cells] = _numbered(table)
    if table.types is None:
        batches = (skip(cells, cells.blank(), "empty") for cells in batches)
    for cells, unwanted in _marked(batches, options.skip_rows):
        cells = skip(cells, unwanted, "named in skip_rows")
        if cells.misfits.any() and options.ragged is None:
            i = np.flatnonzero(cells.misfits)[0]
            raise InputError(
                f"Row {cells.rows[i]} of {file} is ragged: it ends at column {cells.misfits[i]}, "
                f"and the header at column {len(table.names)}, {table.names[-1]!r}. Correct it, "
                f"leave it out with skip_rows=[{cells.rows[i]}], or all such rows with "
                "ragged='skip'. If the header is wrong, pass header_row= or delimiter=."
            )
        if len(cells := skip(cells, cells.misfits > 0, "ragged")):
            yield cells


def _numbered(table: Table) -> Iterator[Cells]:
    first = table.first_row
    for cells in table.cells:
        yield replace(cells, rows=cells.rows + first)
        first += len(cells)


def _marked(batches: Iterable[Cells], rows: Sequence[int]) -> Iterator[tuple[Cells, Bools]]:
    """Mark the named rows, holding batches back while they may be among the last."""
    held: deque[Cells] = deque()
    for cells in batches:
        held.append(cells)
        while held and sum(map(len, held)) - len(held[0]) >= -min(rows, default=0):
            yield held[0], np.isin(held.popleft().rows, rows)
    while held:
        from_end = np.arange(len(held[0])) - sum(map(len, held))
        yield held[0], np.isin(held.popleft().rows, rows) | np.isin(from_end, rows)
