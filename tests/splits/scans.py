"""Rows cut into blocks, standing in for a dataset."""

from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from dvalid.block import Block, as_labels
from dvalid.target import Census


def cuts_of(n):
    """Places at which to cut n rows. A place drawn twice, or an end, makes an empty block."""
    return st.lists(st.integers(0, n), max_size=7).map(sorted)


def reduce_neighbours(parts, combine, seed):
    """Combine runs of neighbours, in a seeded order, until one is left."""
    rng, parts = np.random.default_rng(seed), list(parts)
    while len(parts) > 1:
        start = rng.integers(len(parts) - 1)
        stop = start + rng.integers(1, 4)
        parts[start:stop] = [combine(parts[start:stop])]
    return parts[0]


class Blocks:
    """A `Scan`."""

    def __init__(self, y, groups=None, weights=None, *, cuts=(), seed=0):
        self.whole = Block(0, np.arange(len(y)), None, as_labels(y), as_labels(groups), weights)
        parts = [self.whole.take(np.arange(*span)) for span in pairwise([0, *cuts, len(y)])]
        self.blocks = [
            Block(number, part.rows, None, part.y, part.groups, part.weights).labelled()
            for number, part in enumerate(parts)
        ]
        self.seed = seed

    def __call__(self, summarise, combine):
        return reduce_neighbours(map(summarise, self.blocks), combine, self.seed)

    def cut(self, splitter, classifies=None):
        return splitter.cut(Census.take(self, classifies), self)

    def rows(self, fold):
        """The source's row numbers of a fold's training rows and of its test rows."""
        sides = [[block.rows[side] for side in fold.divide(block)] for block in self.blocks]
        return tuple(np.concatenate(side).tolist() for side in zip(*sides, strict=True))
