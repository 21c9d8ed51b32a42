"""Find some rows' nearest neighbours among any number of others, a slab at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block


@dataclass(frozen=True)
class Nearest:
    """Each query's neighbours, nearest first. Equal distances go to the lowest row."""

    squares: Floats  # (queries, k): squared distances.
    places: Ints  # (queries, k): positions in `known`.
    known: Block  # The neighbours' row numbers and targets.

    @classmethod
    def of(cls, queries: Block, slabs: Iterable[Block], k: int) -> Self:
        """Search slabs that come in row order. A query never meets a row of its own group.

        Features are C-ordered float64, and groups are int64.
        """
        from dvalid.routes.neighbors import kernels, leaves

        order, shape = leaves.leaf_order(queries.X), (len(queries), k)
        squares, places = np.full(shape, np.inf), np.zeros(shape, np.int64)
        heaps = kernels.Queries(queries.X[order], queries.groups[order], squares, places)
        known = Block(0, queries.rows[:0], y=queries.y[:0])
        for slab in slabs:
            known = _still_near(known, places)
            kernels.offer(heaps, leaves.leaves_of(slab.X, slab.groups, len(known)))
            known = Block.join([known, Block(0, slab.rows, y=slab.y)])
        kernels.sort_heaps(squares, places)
        restored = np.empty_like(order)
        restored[order] = np.arange(len(order))
        return cls(squares, places, known).take(restored)

    @property
    def rows(self) -> Ints:
        """The neighbours' row numbers."""
        return self.known.rows[self.places]

    @property
    def targets(self) -> Array:
        """The neighbours' encoded targets, as (k, queries, ...)."""
        return self.known.y.take(self.places.T, axis=0)  # type: ignore[no-any-return]

    def take(self, positions: Ints) -> Self:
        """Return the neighbours of some queries."""
        squares, places = self.squares.take(positions, 0), self.places.take(positions, 0)
        return replace(self, squares=squares, places=places)

    def without(self, rank: int) -> Self:
        """Return the neighbours but for each query's one of this rank."""
        squares, places = np.delete(self.squares, rank, 1), np.delete(self.places, rank, 1)
        return replace(self, squares=squares, places=places)


def _still_near(known: Block, places: Ints) -> Block:
    """Forget the rows that no query holds, and renumber the others in the same order."""
    if not len(known):
        return known
    held = np.zeros(len(known), bool)
    held[places] = True
    places[...] = (np.cumsum(held) - 1)[places]
    return known.take(np.flatnonzero(held))
