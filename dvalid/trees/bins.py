"""Turn each feature into one byte.

A survey of the rows, merged over blocks, sets the bins. A feature with at most 255 distinct values
keeps them all. Other features take their edges from a seeded sample.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import types
from scipy import sparse

from dvalid.arrays import Array, Bools, Features, Floats, Ints
from dvalid.errors import InputError
from dvalid.native.compiling import inlined, kernel, reads, writes
from dvalid.native.machine import Pointer, advance, pointers
from dvalid.trees.cuts import cut
from dvalid.trees.rules import MISSING, N_BINS
from dvalid.trees.survey import RARE, Survey
from dvalid.trees.values import dense_parts, stored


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
        for features, ordered in survey.ordered():
            cut(ordered, np.where(categorical[features], -1, features), edges, centres)
            for place in np.flatnonzero(categorical[features]):
                kept = _commonest(ordered[place])
                edges[features[place], : len(kept)] = kept
        return cls(edges, centres, categorical, survey.names)

    def zeros(self) -> Array:
        """Return each feature's bin of zero."""
        return self.encode(np.zeros((1, len(self.edges))))[0]  # type: ignore[no-any-return]

    def encode(self, X: Features) -> Array:
        """Return the bin of each value."""
        codes, at = np.empty(X.shape, np.uint8), 0
        if sparse.issparse(X):
            codes[:] = self.zeros()
            for entries in stored(X):
                _encode_stored(*entries, self.edges, self.categorical, codes)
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
    return np.sort(values[np.argsort(-counts, kind="stable")[:RARE]])


@inlined
def _code(value: float, edges: Pointer, is_category: bool) -> int:
    code = 0
    for bit in range(7, -1, -1):
        code += (edges[code + (1 << bit) - 1] < value) << bit
    if is_category and edges[code] != value:
        code = RARE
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
