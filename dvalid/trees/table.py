"""The rows that trees learn from and vote on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.bag import Bag
from dvalid.block import join
from dvalid.fingerprint import running_fingerprint


class Table(NamedTuple):
    """Binned rows in memory."""

    codes: Array
    targets: Floats  # (rows, targets), or one column of class numbers.
    weights: Floats | None = None  # At most 1, so that no product of sums overflows.
    units: Ints | None = None  # What a bag draws for each row: its group; by default itself.

    @classmethod
    def join(cls, parts: Sequence[Table]) -> Table:
        """Return the rows of several as one."""
        return cls(*map(join, zip(*parts, strict=True)))

    def batches(self) -> Iterable[Table]:
        """Return itself, as the one batch."""
        return [self]


class Rows(Protocol):
    """Binned rows, in memory or on disk."""

    def batches(self) -> Iterable[Table]:
        """Return all of them, in order."""


def drawn(rows: Rows, bag: Bag | None) -> Iterator[tuple[int, Table, Array]]:
    """Yield each batch, after the number of rows before it and before how often each is drawn."""
    first, by_group = 0, None
    for table in rows.batches():
        stop = first + len(table.codes)
        if bag is None:
            counts = np.zeros(stop - first, np.int32)
        elif table.units is None:
            counts = bag.counts(first, stop)
        elif by_group is None and len(table.units) and np.ptp(table.units) < len(table.units):
            counts = bag.counts_of(table.units)  # Groups in runs need no count of all the others.
        else:
            by_group = bag.counts(0, bag.n_units) if by_group is None else by_group
            counts = by_group[table.units]
        yield first, table, counts
        first = stop


def identity(rows: Rows) -> str:
    """Return a digest by which a fitted forest knows its rows again, whatever their weights."""
    batches: Iterator[Any] = ((t.codes, t.targets, t.units) for t in rows.batches())
    return running_fingerprint(batches)
