"""Turn each feature into one byte.

A survey of the rows, merged over blocks, sets the bins. A feature with at most 255 distinct values
keeps them all. Other features take their edges from a seeded sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import types

from dvalid.arrays import Array, Bools, Features, Floats
from dvalid.errors import InputError
from dvalid.native.compiling import kernel, reads, writes
from dvalid.native.machine import advance, pointers
from dvalid.randomness import scramble
from dvalid.trees.rules import MISSING, N_BINS
from dvalid.trees.values import dense_parts

_SLOTS = 512  # Of the hash table that holds one feature's distinct values.
_RARE = MISSING - 1  # The bin that categories without one of their own share.


def sample_share(n_rows: int, n_features: int) -> float:
    """Return the share of rows whose values set the edges."""
    return min(1.0, min(max(2**20 // n_features, 4096), 65_536) / n_rows)


@dataclass(frozen=True)
class Survey:
    """What some rows tell about the features."""

    distinct: Floats  # (features, 256), NaN-padded; a full row means too many to keep.
    samples: tuple[Floats, ...]  # Each is (features, rows).
    categorical: Bools
    names: tuple[Any, ...]  # A table's columns.

    @classmethod
    def of(cls, X: Features, first: int, share: float, key: int) -> Self:
        """Survey the rows numbered from `first` on."""
        surveys: list[Self] = []
        names = tuple(getattr(X, "columns", ()))
        for values, categorical in dense_parts(X):
            draws = scramble(key, np.arange(first, first + len(values))) >> np.uint64(11)
            own = cls(_distinct(values), (values[draws < share * 2**53].T,), categorical, names)
            surveys = [cls.merge([*surveys, own])]
            first += len(values)
        return surveys[0]

    @classmethod
    def merge(cls, surveys: Sequence[Self]) -> Self:
        """Join surveys of different rows."""
        if len(surveys) == 1:
            return surveys[0]
        known = np.concatenate([survey.distinct.T for survey in surveys])
        samples = tuple(sample for survey in surveys for sample in survey.samples)
        categorical = np.logical_or.reduce([survey.categorical for survey in surveys])
        return cls(_distinct(np.ascontiguousarray(known)), samples, categorical, surveys[0].names)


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
        samples = np.concatenate(survey.samples, axis=1)
        for feature, distinct in enumerate(np.sort(survey.distinct)):
            values = distinct[~np.isnan(distinct)]
            if categorical[feature]:
                kept = values if len(values) <= _RARE else _commonest(samples[feature])
                edges[feature, : len(kept)] = kept
                continue
            if len(values) == N_BINS:
                below, above, values = _cuts(samples[feature])
            else:
                below, above = values[:-1], values[1:]
            edges[feature, : len(below)] = _between(below, above)
            centres[feature, : len(values)] = values
        return cls(edges, centres, categorical, survey.names)

    def encode(self, X: Features) -> Array:
        """Return the bin of each value."""
        codes, at = np.empty(X.shape, np.uint8), 0
        held_numbers = ~self.categorical & (
            self.centres[:, 0] < np.inf
        )  # It may have held nothing.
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


def _cuts(sample: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the sampled values just below and above each edge, and the bins' centres.

    Quantiles alone lump together the long tails where squared error is decided, so the edges mix
    quantiles, geometric steps into each tail and an even grid.
    """
    ordered = np.sort(sample)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    gaps = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(gaps) >= MISSING:
        n = len(ordered)
        tail = ((n / 128) ** _TAIL).astype(int)
        low, high = np.clip(ordered[[0, -1]], -1e300, 1e300)
        grid = np.searchsorted(ordered, low + (high - low) * _GRID)
        ranks = np.concatenate([(n * _QUANTILES).astype(int), tail, n - tail, grid])
        chosen = np.zeros(len(gaps), bool)
        chosen[np.minimum(np.searchsorted(gaps, ranks - 1), len(gaps) - 1)] = True
        others = np.flatnonzero(~chosen)
        n_more = MISSING - 1 - (len(gaps) - len(others))
        chosen[others[(2 * np.arange(n_more) + 1) * len(others) // max(2 * n_more, 1)]] = True
        gaps = gaps[chosen]
    bounds = np.concatenate([[0], gaps + 1, [len(ordered)]])
    medians = ordered[(bounds[:-1] + bounds[1:]) // 2] if len(ordered) else ordered
    return ordered[gaps], ordered[gaps + 1], medians


_QUANTILES = np.arange(1, 128) / 128
_TAIL = np.arange(1, 21) / 21
_GRID = np.arange(1, 80) / 80


def _between(below: Floats, above: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def _distinct(values: Floats) -> Floats:
    n_features = values.shape[1]
    found = np.full((n_features, N_BINS), np.nan)
    tables = np.full((min(n_features, 64), _SLOTS), np.nan)
    _collect(values, tables, np.empty(64, np.int64), found)
    return found


@kernel(
    reads(types.float64, 2), writes(types.float64, 2), writes(types.int64), writes(types.float64, 2)
)
def _collect(values: Floats, tables: Floats, sizes: Array, found: Floats) -> None:
    """List up to 256 distinct values of each feature, for a few features at a time."""
    n_rows, n_features = values.shape
    for first in range(0, n_features, len(tables)):
        width = n_open = min(len(tables), n_features - first)
        tables[:] = np.nan
        sizes[:] = 0
        for row in range(n_rows):
            for k in range(width):
                value = values[row, first + k] + 0.0  # Adding zero turns -0.0 into 0.0.
                if sizes[k] == N_BINS or value != value:
                    continue
                bits = np.float64(value).view(np.int64)
                slot = (((bits ^ (bits >> 32)) * 6364136223846793005) >> 55) & (_SLOTS - 1)
                while tables[k, slot] != value and tables[k, slot] == tables[k, slot]:
                    slot = (slot + 1) & (_SLOTS - 1)
                if tables[k, slot] != value:
                    tables[k, slot] = found[first + k, sizes[k]] = value
                    sizes[k] += 1
                    n_open -= sizes[k] == N_BINS
            if not n_open:
                break


@kernel(
    reads(types.float64, 2), reads(types.float64, 2), reads(types.boolean), writes(types.uint8, 2)
)
def _encode(values: Floats, edges: Floats, categorical: Bools, codes: Array) -> None:
    n_rows, n_features = values.shape
    value_at, edge_at, code_at = pointers((values, edges, codes))
    for first in range(0, n_rows, 64):
        for feature in range(n_features):
            own, is_category = advance(edge_at, feature * N_BINS), categorical[feature]
            for row in range(first, min(first + 64, n_rows)):
                value, code = value_at[row * n_features + feature], 0
                for bit in range(7, -1, -1):
                    code += (own[code + (1 << bit) - 1] < value) << bit
                if is_category and own[code] != value:
                    code = _RARE
                code_at[row * n_features + feature] = code if value == value else MISSING
