"""One tree's predictions, and their running mean over trees."""

from typing import NamedTuple, Self

import numpy as np
from numba import types

from dvalid.arrays import Array, Floats, Ints
from dvalid.native.compiling import kernel, reads, writes
from dvalid.native.machine import advance, pointers


class Ballot(NamedTuple):
    """Entries (row, class or target, share or value), each row's together. A share is not 0."""

    rows: Ints
    columns: Array
    values: Floats

    @classmethod
    def of(cls, rows: Ints, outputs: Floats, classifies: bool) -> Ballot:
        """Return the ballot of a (rows, classes or targets) array."""
        own, columns = np.nonzero(outputs if classifies else np.ones(outputs.shape, bool))
        return cls(rows[own], columns.astype(np.int32), outputs[own, columns].astype(float))

    def between(self, start: int, stop: int) -> Ballot:
        """Return the entries of a range of rows. The rows must rise."""
        own = slice(*np.searchsorted(self.rows, [start, stop]))
        return Ballot(self.rows[own], self.columns[own], self.values[own])

    def losses(self, targets: Floats, n_classes: int) -> Floats:
        """Return, for a ballot on all rows, whether each is misclassified, or its squared error."""
        if not n_classes:
            return np.square(self.values.reshape(targets.shape) - targets).mean(axis=1)
        votes = Votes(len(targets), np.zeros(n_classes), keeps_mean=False, once=True)
        return np.not_equal(votes.add(self).top, targets[:, 0]).astype(float)


BLANK = Ballot(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))


class Votes:
    """The weighted mean of some ballots. A row that none covers has the default.

    `top` is each row's largest column, the first of equals. `mean` is kept only on request.
    """

    def __init__(self, n_rows: int, default: Floats, keeps_mean: bool, *, once: bool = False):
        """Votes that are counted only `once` need no running sums."""
        self.mass = np.zeros(n_rows)
        self.top = np.full(n_rows, default.argmax())
        self.mean = np.empty((n_rows if keeps_mean else 0, len(default)))
        self.mean[:] = default
        self._sums = np.zeros((1 if once else n_rows, len(default)))
        self._once = once

    def add(self, ballot: Ballot, weight: float = 1.0) -> Self:
        """Count a ballot."""
        if weight > 0:
            entries = ballot.rows, ballot.columns, ballot.values
            _add(*entries, weight, self._once, self._sums, self.mass, self.top, self.mean)
        return self


@kernel(
    reads(types.int64),
    reads(types.int32),
    reads(types.float64),
    types.float64,
    types.boolean,
    writes(types.float64, 2),
    writes(types.float64),
    writes(types.int64),
    writes(types.float64, 2),
)
def _add(
    rows: Ints,
    columns: Array,
    values: Floats,
    weight: float,
    once: bool,
    sums: Floats,
    mass: Floats,
    top: Ints,
    mean: Floats,
) -> None:
    n, width, keeps_mean = len(rows), sums.shape[1], len(mean) > 0
    row_at, column_at, value_at, sum_at, mass_at, top_at, mean_at = pointers(
        (rows, columns, values, sums, mass, top, mean)
    )
    for i in range(n):
        row = row_at[i]
        own = advance(sum_at, 0 if once else row * width)
        own[column_at[i]] += weight * value_at[i]
        if i + 1 < n and row_at[i + 1] == row:
            continue
        total = mass_at[row] = mass_at[row] + weight
        best, highest = 0, -np.inf
        for k in range(width):
            share = own[k] / total
            best, highest = k if share > highest else best, max(share, highest)
            if keeps_mean:
                mean_at[row * width + k] = share
            if once:
                own[k] = 0.0
        top_at[row] = best
