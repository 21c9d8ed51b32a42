"""Bootstrap samples, drawn as a forest draws its bags."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from dvalid.arrays import Array, Ints
from dvalid.bag import Bag
from dvalid.block import Block, Scan
from dvalid.errors import InputError, whole_number
from dvalid.fingerprint import fingerprint
from dvalid.randomness import random_key
from dvalid.splits.folds import Split
from dvalid.splits.protocol import Splitter
from dvalid.splits.units import Numbering
from dvalid.target import Census

_FEW = 64  # Units. Of more, a draw takes every one less often than once in 10**26.


@dataclass(frozen=True)
class BootstrapFold:
    """Trains on the units of a bag, each as often as it was drawn, and tests the others."""

    numbering: Numbering
    bag: Bag
    repeat: int
    sizes: tuple[int, int]
    order = None
    has_copies = True

    def divide(self, block: Block) -> tuple[Ints, Ints]:
        """Return the positions of a block's training rows and of its test rows."""
        counts = self.bag.counts_of(self.numbering(block))
        return np.repeat(np.arange(len(block)), counts), np.flatnonzero(counts == 0)


@dataclass(frozen=True)
class Bootstrap(Splitter):
    """Train on as many rows as there are, drawn with replacement, and test the rows left out.

    With groups, whole groups are drawn. In a study the copies of a row form one group in any
    inner split or bag, and the result also has `score_632` and `score_632plus`.

    Parameters
    ----------
    repeats : int
        How many samples to draw.
    random_state : int

    Examples
    --------
    >>> [side.tolist() for side in next(Bootstrap().split(range(6)))]
    [[0, 1, 3, 3, 3, 5], [2, 4]]
    """

    repeats: int = 100
    _: KW_ONLY
    random_state: int = 0
    stratify = False

    def __post_init__(self) -> None:
        whole_number("repeats", self.repeats, least=1)
        whole_number("random_state", self.random_state, least=0)

    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the folds. Their sizes take one pass over the labels."""
        if census.n_units < 2:
            raise InputError(
                f"A bootstrap needs 2 or more {census.noun}, and there is 1. Add some."
            )
        numbering = Numbering.of(census)
        bags = [self._bag(repeat, census.n_units) for repeat in range(self.repeats)]
        sizes = scan(partial(_sizes, numbering, bags), partial(np.sum, axis=0)).tolist()
        folds = [
            BootstrapFold(numbering, bag, repeat, (n_train, n_test))
            for repeat, (bag, (n_train, n_test)) in enumerate(zip(bags, sizes, strict=True))
        ]
        return Split(folds, fingerprint(self, census.n_units))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.repeats

    def _bag(self, repeat: int, n_units: int) -> Bag:
        """Return the first draw that leaves something to test, as one of few units may not."""
        seeds = (random_key(self.random_state, "bootstrap", attempt) for attempt in count())
        bags = (Bag(seed, repeat, n_units, n_units, replace=True) for seed in seeds)
        return next(bag for bag in bags if n_units > _FEW or not bag.counts(0, n_units).all())


def _sizes(numbering: Numbering, bags: list[Bag], block: Block) -> Array:
    units = numbering(block)
    drawn = (bag.counts_of(units) for bag in bags)
    return np.array([(counts.sum(), len(block) - np.count_nonzero(counts)) for counts in drawn])
