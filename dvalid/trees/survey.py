"""Gather what binning needs to know of each feature: its distinct values, and a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numba import types
from scipy import sparse

from dvalid.arrays import Array, Bools, Features, Floats, Ints
from dvalid.native.compiling import inlined, kernel, reads, writes
from dvalid.native.machine import Pointer, advance, pointers
from dvalid.randomness import scramble
from dvalid.trees.rules import MISSING, N_BINS
from dvalid.trees.values import count_features, dense_parts, numbers, stored

RARE = MISSING - 1
"""The bin that categories without one of their own share."""

_SLOTS = 512  # Of the hash table that holds one feature's distinct values.


def sample_share(n_rows: int, n_features: int) -> float:
    """Return the share of rows whose values set the edges."""
    return min(1.0, min(max(2**20 // n_features, 4096), 65_536) / n_rows)


@dataclass(frozen=True)
class Survey:
    """What some rows tell about the features."""

    # (features, 256), NaN-padded; a full row means too many to keep. None if the samples show all.
    distinct: Floats | None
    samples: tuple[Features, ...]  # Each is (features, rows), and sparse if the data is.
    categorical: Bools
    names: tuple[Any, ...]  # A table's columns.

    @classmethod
    def of(cls, X: Features, first: int, share: float, key: int) -> Self:
        """Survey the rows numbered from `first` on."""
        categorical, samples = np.zeros(count_features(X), bool), []
        draws = scramble(key, np.arange(first, first + X.shape[0])) >> np.uint64(11)
        is_drawn = draws < share * 2**53
        if sparse.issparse(X):
            # A few rows that are all sampled take less room than lists of their values.
            found = _distinct_in_sparse(X) if share < 1 or X.shape[0] >= N_BINS else None
            return cls(found, (X.tocsr()[is_drawn].T.tocsr(),), categorical, ())
        distinct = np.full((len(categorical), N_BINS), np.nan) if share < 1 else None
        for values, flags in dense_parts(X):
            samples.append(values[is_drawn[: len(values)]].T)
            _add_distinct(values, distinct)
            categorical, is_drawn = categorical | flags, is_drawn[len(values) :]
        return cls(distinct, tuple(samples), categorical, tuple(getattr(X, "columns", ())))

    @classmethod
    def merge(cls, surveys: Sequence[Self]) -> Self:
        """Join surveys of different rows."""
        if len(surveys) == 1:
            return surveys[0]
        found = [survey.distinct for survey in surveys if survey.distinct is not None]
        distinct = found[0].copy() if len(found) == len(surveys) else None
        for other in found[1:]:
            _add_distinct(other.T.copy(), distinct)
        samples = tuple(sample for survey in surveys for sample in survey.samples)
        categorical = np.logical_or.reduce([survey.categorical for survey in surveys])
        return cls(distinct, samples, categorical, surveys[0].names)

    def ordered(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield features with their sorted values: each once if they are few, or else a sample."""
        is_few = np.zeros(len(self.categorical), bool)
        if self.distinct is not None:
            n_distinct = np.count_nonzero(~np.isnan(self.distinct), axis=1)
            is_few = n_distinct <= np.where(self.categorical, RARE, MISSING)
            yield np.flatnonzero(is_few), np.sort(self.distinct[is_few, : n_distinct.max()])
        many, cuts = np.flatnonzero(~is_few), np.cumsum([0, *(s.shape[1] for s in self.samples)])
        values = np.empty((len(many), cuts[-1]))
        for own, (start, stop) in zip(self.samples, pairwise(cuts), strict=True):
            values[:, start:stop] = numbers(own[many], "X")
        values.sort()
        yield many, values


def _distinct_in_sparse(X: Features) -> Floats:
    found, n_stored = np.full((X.shape[1], N_BINS), np.nan), np.zeros(X.shape[1], np.int64)
    for _, features, values in stored(X):
        _append_new(features, values, found)
        np.add.at(n_stored, features, 1)
    with_zero = np.flatnonzero(n_stored < X.shape[0])
    _append_new(with_zero, np.zeros(len(with_zero)), found)
    return found


@kernel(reads(types.int64), reads(types.float64), writes(types.float64, 2))
def _append_new(features: Ints, values: Floats, found: Floats) -> None:
    """Add each value to its feature's list, unless that has it or is full."""
    for i, feature in enumerate(features):
        if np.isnan(found[feature, -1]) and not np.isnan(values[i]):
            place = 0
            while found[feature, place] != values[i] and not np.isnan(found[feature, place]):
                place += 1
            found[feature, place] = values[i] + 0.0


def _add_distinct(values: Floats, found: Floats | None) -> None:
    if found is not None:
        _collect(values, np.empty((min(len(found), 64), _SLOTS)), np.empty(64, np.int64), found)


@inlined
def _is_new(table: Pointer, value: float) -> bool:
    """Enter a value in a hash table, and return whether it was missing."""
    bits = np.float64(value).view(np.int64)
    slot = (((bits ^ (bits >> 32)) * 6364136223846793005) >> 55) & (_SLOTS - 1)
    while table[slot] != value:
        if table[slot] != table[slot]:
            table[slot] = value
            return True
        slot = (slot + 1) & (_SLOTS - 1)
    return False


@kernel(
    reads(types.float64, 2), writes(types.float64, 2), writes(types.int64), writes(types.float64, 2)
)
def _collect(values: Floats, tables: Floats, sizes: Array, found: Floats) -> None:
    """Extend each feature's list to at most 256 distinct values, for a few features at a time."""
    (n_rows, n_features), (table_at,) = values.shape, pointers((tables,))
    for first in range(0, n_features, len(tables)):
        width = n_open = min(len(tables), n_features - first)
        tables[:] = np.nan
        for k in range(width):
            sizes[k] = 0
            for value in found[first + k]:
                sizes[k] += value == value and _is_new(advance(table_at, k * _SLOTS), value)
            n_open -= sizes[k] == N_BINS
        for row in range(n_rows):
            if not n_open:
                break
            for k in range(width):
                value = values[row, first + k] + 0.0  # Adding zero turns -0.0 into 0.0.
                is_open = sizes[k] < N_BINS and value == value
                if is_open and _is_new(advance(table_at, k * _SLOTS), value):
                    found[first + k, sizes[k]] = value
                    sizes[k] += 1
                    n_open -= sizes[k] == N_BINS
