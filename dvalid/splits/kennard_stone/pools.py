"""One round: bring each row's distance up to date, pool the farthest rows, and pick among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import join, take
from dvalid.splits.kennard_stone import kernels
from dvalid.splits.kennard_stone.space import Points, Space

_TILE_PICKS = 1024
_TILE_NUMBERS = 2**18  # Products at a time, which stay in the processor's cache.
_TAKEN = -1.0


class Pool(NamedTuple):
    """Points in the order of the data, each with its squared distance from the nearest pick."""

    X: Floats
    rows: Ints
    units: Ints
    distances: Floats

    def take(self, positions: Ints) -> Self:
        """Return some of them."""
        return type(self)(*(take(column, positions) for column in self))


def merge(size: int, pools: Sequence[Pool | None]) -> Pool | None:
    """Return the farthest rows of neighbouring pools. Only those are copied."""
    filled = [pool for pool in pools if pool is not None]
    if not filled:
        return None
    kept, parts = _farthest(join([pool.distances for pool in filled]), size), []
    for pool in filled:
        own, kept = kept[: len(pool.rows)], kept[len(pool.rows) :]
        parts.append(pool.take(np.flatnonzero(own)))
    return Pool(*map(join, zip(*parts, strict=True)))


def _farthest(distances: Floats, size: int) -> Array:
    """Mark at most so many rows that are not yet taken. Ties go to the first."""
    surplus = len(distances) - size
    floor = max(np.partition(distances, surplus)[surplus], 0.0) if surplus > 0 else 0.0
    kept: Array = distances > floor
    kept[np.flatnonzero(distances == floor)[: size - np.count_nonzero(kept)]] = True
    return kept


def outermost(space: Space, points: Iterable[Points]) -> Pool | None:
    """Return the row that is farthest from the mean."""
    found = None
    for own in points:
        kernels.measure(own.X, space.mean, space.factors, distances := np.empty(len(own.X)))
        found = merge(1, [found, Pool(*own, distances)])
    return found


@dataclass(frozen=True)
class Round:
    """The latest picks, and how to measure the rows against them."""

    space: Space
    picks: Pool
    reach: float  # The largest squared distance of any row from the mean.
    size: int  # Of the next pool.

    def __call__(
        self, points: Iterable[Points], before: Sequence[Floats] | None
    ) -> tuple[list[Floats], Pool | None]:
        """Return the distances of each slab of points, and the pool of them all."""
        after, pool = [], None
        terms = _terms(*self._table(self.picks.X, np.arange(len(self.picks.X))))
        for own, known in zip(points, before or repeat(None), strict=False):
            distances = np.full(len(own.X), np.inf) if known is None else known.copy()
            distances[np.isin(own.units, self.picks.units)] = _TAKEN
            self._lower(own.X, distances, terms)
            after.append(distances)
            pool = merge(self.size, [pool, Pool(*own, distances)])
        return after, pool

    def pick(self, most: int, pool: Pool) -> Pool:
        """Return a pool's picks in order, for as long as each beats every row outside the pool.

        Distances only fall, so no such row can come to beat what the pool's worst was at first.
        """
        distances, floor, last = pool.distances, 0.0, self.size
        if len(distances) == self.size:  # A pool with room to spare has all the rows.
            floor = distances.min()
            last = int(np.flatnonzero(distances == floor)[-1])
        bounding = self._bounding(pool.X)
        out = np.empty(min(most, len(distances)), np.int64)
        n_picks = kernels.pick_within(tuple(pool), self.space.factors, bounding, floor, last, out)
        return pool.take(out[:n_picks])

    @cached_property
    def _dtype(self) -> type:
        """float32 is twice as fast, where it is fine enough to rule most picks out."""
        picks, reach = self.picks, self.reach
        length = np.square((picks.X[-1] - self.space.mean) * self.space.factors).sum()
        is_fine = self._error(np.float32) * length < picks.distances[-1] / 50
        return np.float32 if is_fine and 1e-20 < reach < 1e30 else np.float64

    def _error(self, dtype: type) -> float:
        """What rounding can do to |a|² + |b|² - 2ab, as a share of |a|² + |b|², and to spare."""
        return 3 * (len(self.space.mean) + 8) * float(np.finfo(dtype).eps)

    def _bounding(self, X: Floats) -> tuple[Array, Floats, Array]:
        """Return the columns, offsets and terms that `pick_within` takes."""
        table, offsets = self._table(X, np.arange(len(X)))
        if len(X) > 2 * X.shape[1]:
            return table.T.copy(), offsets, _terms(table, offsets)
        # Wide rows: one product of all pairs beats one for each pick, whose terms select its row.
        pairs = table[:, :-1] @ table[:, :-1].T
        pairs *= -2
        pairs += offsets.astype(self._dtype)[:, None]
        return pairs, offsets, np.eye(len(X), dtype=self._dtype)

    def _table(self, X: Floats, positions: Ints) -> tuple[Array, Floats]:
        """Return each row as (a, 1), and a little less than |a|²."""
        table, lengths = self.space.centred(X, positions, self._dtype)
        underflow = table.shape[1] * float(np.finfo(self._dtype).tiny)
        return table, lengths * (1 - self._error(self._dtype)) - underflow

    def _lower(self, X: Floats, distances: Floats, terms: Array) -> None:
        factors, live = self.space.factors, np.flatnonzero(distances > 0)
        table, offsets = self._table(X, live)
        for first in range(0, len(terms), _TILE_PICKS):
            some = slice(first, first + _TILE_PICKS)
            picks, step = self.picks.X[some], _TILE_NUMBERS // len(terms[some])
            for own in (slice(start, start + step) for start in range(0, len(live), step)):
                bounds = table[own] @ terms[some].T
                kernels.lower(X, live[own], distances, picks, factors, bounds, offsets[own])


def _terms(table: Array, offsets: Floats) -> Array:
    """Return, for each pick b, what a row (a, 1) is multiplied by to give |b|² - 2ab."""
    terms: Array = table * -2
    terms[:, -1] = offsets
    return terms
