"""Folds that train on a sample of another fold's training rows."""

import heapq
from dataclasses import dataclass
from functools import partial

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Block
from dvalid.splits.folds import Fold, Partition, has_copies
from dvalid.splits.layouts import Cut
from dvalid.splits.units import Units


@dataclass(frozen=True)
class SampledFold:
    """Tests what its fold does, and trains on part 0 of a partition of its training rows."""

    fold: Fold
    partition: Partition
    order = None

    @classmethod
    def of(cls, fold: Fold, training: Units, n_units: int, key: int) -> Fold:
        """Draw so many training units. Under one key, a sample holds all smaller ones."""
        if n_units == training.n:
            return fold
        return cls(fold, training.partition(partial(_first, n_units), key))

    @property
    def repeat(self) -> int:
        """Which repeat it is part of."""
        return self.fold.repeat

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of training and test rows."""
        return self.partition.size(0), self.fold.sizes[1]

    @property
    def has_copies(self) -> bool:
        """Whether it may train on a row more than once."""
        return has_copies(self.fold)

    def divide(self, block: Block) -> tuple[Ints, Ints]:
        """Return the positions of a block's training rows and of its test rows."""
        train, test = self.fold.divide(block)
        labels = Block(block.number, block.rows, y=block.y, groups=block.groups).take(train)
        return train[self.partition.parts(labels) == 0], test


def _first(total: int, sizes: Ints, order: Ints) -> Cut:
    """Take units in the order of (rank + 1/2) / size, but each stratum's first before any second.

    Unlike rounded shares, no stratum's quota can then fall as the total rises.
    """
    strata = order[sizes[order] > 0].tolist()
    # So many are surely taken, which leaves a few turns for each stratum.
    taken = (sizes * (max(total - 2 * len(strata), 0) / sizes.sum())).astype(np.int64)

    def turn(place: int) -> tuple[float, int]:
        rank = taken[strata[place]]
        return (rank + 0.5) / sizes[strata[place]] if rank else 0.0, place

    turns = sorted(map(turn, range(len(strata))))
    for _ in range(total - int(taken.sum())):
        place = turns[0][1]
        taken[strata[place]] += 1
        heapq.heapreplace(turns, turn(place))
    return Cut(np.stack([taken, sizes - taken], axis=1))
