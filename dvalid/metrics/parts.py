"""Sums over parts of the scored rows, from which one test set tells its own uncertainty.

A unit is a row, or a group. Each unit is a part of its own, until there are more than a limit;
then a hash deals the units into that many. So the parts depend only on which rows are scored, and
are the same for every candidate, on every route, however the rows are divided and merged.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dvalid.arrays import Array, Floats, Ints
from dvalid.metrics.protocol import Predictions
from dvalid.randomness import scramble

FEW_PARTS = 32  # For metrics that have to be finished once for each part.
MOST_PARTS = 1024
type Sums = dict[str, Floats]


def n_parts_within(most: int) -> int:
    """Return the largest allowed number of parts up to this many, or else the least."""
    return min(MOST_PARTS, 1 << (max(most, FEW_PARTS).bit_length() - 1))


def group_keys(groups: Array) -> Ints:
    """Return each row's hash of its group's label."""
    codes, labels = pd.factorize(groups)
    labels = labels if labels.dtype.kind in "biufmM" else labels.astype(str).astype(object)
    return np.asarray(pd.util.hash_array(labels, categorize=False).view(np.int64)[codes])


def unit_keys(p: Predictions) -> Ints:
    """Return each row's hash of its unit. The groups must be `group_keys` already."""
    return scramble(0, p.rows).view(np.int64) if p.groups is None else p.groups


@dataclass(frozen=True)
class Deal:
    """Which part each of some entries goes to."""

    keys: Ints  # Of the parts.
    positions: Ints
    is_hashed: bool  # The parts are no longer single units.

    @classmethod
    def of(cls, keys: Ints, limit: int, *, distinct: bool = False) -> Self:
        """Deal entries by their units' keys, which may be known to be `distinct`."""
        positions, units = (np.arange(len(keys)), keys) if distinct else pd.factorize(keys)
        return cls(units, positions, False) if len(units) <= limit else cls.hashed(keys, limit)

    @classmethod
    def hashed(cls, keys: Ints, n_parts: int) -> Self:
        """Deal entries into a power of two of parts. Fewer parts are unions of more."""
        return cls(np.arange(n_parts), keys & (n_parts - 1), True)

    def add_up(self, values: Floats) -> Floats:
        """Return each part's sum along the last axis."""
        n_parts, rows = len(self.keys), values.reshape(-1, len(self.positions))
        if len(rows) == 1 or rows.shape[1] >= MOST_PARTS:
            sums = np.array([np.bincount(self.positions, row, n_parts) for row in rows])
        else:
            cells = np.arange(len(rows))[:, None] * n_parts + self.positions
            sums = np.bincount(cells.ravel(), rows.ravel(), len(rows) * n_parts)
        return sums.reshape(*values.shape[:-1], n_parts).astype(float, copy=False)

    def count(self, classes: Ints, k: int, weights: Floats | None, chosen: Any) -> Floats:
        """Return the weight of each class in each part, among the chosen entries."""
        cells = classes[chosen].astype(np.intp) * len(self.keys) + self.positions[chosen]
        sums = np.bincount(cells, None if weights is None else weights[chosen], k * len(self.keys))
        return sums.reshape(k, -1).astype(float, copy=False)


@dataclass(frozen=True)
class Parts:
    """A mergeable state that keeps the parts apart."""

    limit: int
    keys: Ints  # A group may come up more than once, until they are `settled`.
    is_hashed: bool
    sums: Sums  # The last axis is the part.
    squares: Sums  # Over all rows: of the weights, and the weighted ones of each loss.
    states: tuple[dict[str, Any], ...] = ()  # For metrics that are not sums: by one of few parts.

    def merge(self, other: Self) -> Self:
        """Return the parts of both sets of rows."""
        squares = _combine(self.squares, other.squares, np.add)
        states = tuple(
            _combine(a, b, lambda first, second: first.merge(second))
            for a, b in zip(self.states, other.states, strict=True)
        )
        if self.is_hashed and other.is_hashed:
            sums = _combine(self.sums, other.sums, np.add)
            return type(self)(self.limit, self.keys, True, sums, squares, states)
        keys, is_hashed = np.concatenate([self.keys, other.keys]), self.is_hashed | other.is_hashed
        sums = _combine(self.sums, other.sums, lambda *pair: np.concatenate(pair, axis=-1))
        both = type(self)(self.limit, keys, is_hashed, sums, squares, states)
        if len(keys) <= self.limit:
            return both
        return both.dealt((Deal.hashed if is_hashed else Deal.of)(keys, self.limit))

    def dealt(self, deal: Deal) -> Self:
        """Return the sums of other parts."""
        sums = {name: deal.add_up(values) for name, values in self.sums.items()}
        return replace(self, keys=deal.keys, is_hashed=deal.is_hashed, sums=sums)

    def settled(self) -> Self:
        """Return each part once, in an order that is the same for every candidate."""
        if self.is_hashed or len(self.keys) == 1:
            return self
        return self.dealt(Deal(*np.unique(self.keys, return_inverse=True), is_hashed=False))


def _combine(
    first: dict[str, Any], second: dict[str, Any], combine: Callable[[Any, Any], Any]
) -> dict[str, Any]:
    shared = {name: combine(own, second[name]) for name, own in first.items() if name in second}
    return first | second | shared
