"""Turn each feature into one byte.

A survey of the rows, merged over blocks, sets the bins. A feature with at most 255 distinct values
keeps them all. Other features take their edges from a seeded sample.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import types
from scipy import sparse

from dvalid.arrays import Array, Bools, Features, Floats, Ints
from dvalid.errors import InputError
from dvalid.native.compiling import inlined, kernel, reads, writes
from dvalid.native.machine import Pointer, advance, pointers
from dvalid.randomness import scramble
from dvalid.trees.cuts import cut
from dvalid.trees.rules import MISSING, N_BINS
from dvalid.trees.values import count_features, dense_parts, stored

_SLOTS = 512  # Of the hash table that holds one feature's distinct values.
_RARE = MISSING - 1  # The bin that categories without one of their own share.


def sample_share(n_rows: int, n_features: int) -> float:
    """Return the share of rows whose values set the edges."""
    return min(1.0, min(max(2**20 // n_features, 4096), 65_536) / n_rows)


@dataclass(frozen=True)
class Survey:
    """What some rows tell about the features."""

    # (features, 256), NaN-padded; a full row means too many to keep. None if all rows are sampled.
    distinct: Floats | None
    samples: tuple[Floats, ...]  # Each is (features, rows).
    categorical: Bools
    names: tuple[Any, ...]  # A table's columns.

    @classmethod
    def of(cls, X: Features, first: int, share: float, key: int) -> Self:
        """Survey the rows numbered from `first` on."""
        categorical, samples = np.zeros(count_features(X), bool), []
        distinct = np.full((len(categorical), N_BINS), np.nan) if share < 1 else None
        for values, flags in dense_parts(X):
            draws = scramble(key, np.arange(first, first + len(values))) >> np.uint64(11)
            samples.append(values[draws < share * 2**53].T)
            _add_distinct(values, distinct)
            categorical, first = categorical | flags, first + len(values)
        return cls(distinct, tuple(samples), categorical, tuple(getattr(X, "columns", ())))

    @classmethod
    def merge(cls, surveys: Sequence[Self]) -> Self:
        """Join surveys of different rows."""
        if len(surveys) == 1:
            return surveys[0]
        distinct = copy(surveys[0].distinct)
        for survey in surveys[1:]:
            if survey.distinct is not None:
                _add_distinct(survey.distinct.T.copy(), distinct)
        samples = tuple(sample for survey in surveys for sample in survey.samples)
        categorical = np.logical_or.reduce([survey.categorical for survey in surveys])
        return cls(distinct, samples, categorical, surveys[0].names)


@dataclass(frozen=True)
class Bins:
    """Each feature's bins: 255 at most, and one more for missing values."""

    edges: Floats  # (features, 256): a value is in the first bin whose edge is not below it.
    centres: Floats
    categorical: Bools
    names: tuple[Any, ...]

    @classmethod
    def of(cls, survey: Survey) -> Self:
        """Choose bins from the survey of all rows."""
        categorical = survey.categorical
        edges, centres = np.full((2, len(categorical), N_BINS), np.inf)
        samples = np.empty((len(categorical), sum(own.shape[1] for own in survey.samples)))
        np.concatenate(survey.samples, axis=1, out=samples).sort()
        distinct = samples if survey.distinct is None else np.sort(survey.distinct)
        n_distinct = np.count_nonzero(~np.isnan(distinct), axis=1)
        is_few = n_distinct <= np.where(categorical, _RARE, MISSING)
        for ordered, own in ((distinct, is_few), (samples, ~is_few)):
            cut(ordered, np.flatnonzero(own & ~categorical), edges, centres)
            for feature in np.flatnonzero(own & categorical):
                kept = _commonest(ordered[feature])
                edges[feature, : len(kept)] = kept
        return cls(edges, centres, categorical, survey.names)

    def zeros(self) -> Array:
        """Return each feature's bin of zero."""
        return self.encode(np.zeros((1, len(self.edges))))[0]  # type: ignore[no-any-return]

    def encode(self, X: Features) -> Array:
        """Return the bin of each value."""
        codes, at = np.empty(X.shape, np.uint8), 0
        if sparse.issparse(X):
            codes[:] = self.zeros()
            _encode_stored(*stored(X), self.edges, self.categorical, codes)
            return codes
        held_numbers = ~self.categorical & (self.centres[:, 0] < np.inf)  # Rather than nothing.
        for values, categorical in dense_parts(X):
            if (strange := np.flatnonzero(categorical & held_numbers)).size:
                raise InputError(
                    f"The column {X.columns[strange[0]]!r} holds categories, but held numbers when "
                    "the forest was fitted. Convert it to numbers."
                )
            _encode(values, self.edges, self.categorical, codes[at : at + len(values)])
            at += len(values)
        return codes


def _commonest(sample: Floats) -> Floats:
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:_RARE]])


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


@inlined
def _code(value: float, edges: Pointer, is_category: bool) -> int:
    code = 0
    for bit in range(7, -1, -1):
        code += (edges[code + (1 << bit) - 1] < value) << bit
    if is_category and edges[code] != value:
        code = _RARE
    return code if value == value else MISSING


_ENCODING = reads(types.float64, 2), reads(types.boolean), writes(types.uint8, 2)


@kernel(reads(types.float64, 2), *_ENCODING)
def _encode(values: Floats, edges: Floats, categorical: Bools, codes: Array) -> None:
    n_rows, n_features = values.shape
    value_at, edge_at, code_at = pointers((values, edges, codes))
    for first in range(0, n_rows, 64):
        for feature in range(n_features):
            own, is_category = advance(edge_at, feature * N_BINS), categorical[feature]
            for row in range(first, min(first + 64, n_rows)):
                at = row * n_features + feature
                code_at[at] = _code(value_at[at], own, is_category)


@kernel(reads(types.int64), reads(types.int64), reads(types.float64), *_ENCODING)
def _encode_stored(
    rows: Ints, features: Ints, values: Floats, edges: Floats, categorical: Bools, codes: Array
) -> None:
    (edge_at,) = pointers((edges,))
    for i, feature in enumerate(features):
        own = advance(edge_at, feature * N_BINS)
        codes[rows[i], feature] = _code(values[i], own, categorical[feature])
