"""Which rows a tree or a bootstrap sample draws, as a function of the seed and the row number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dvalid.arrays import Array, Ints
from dvalid.native.compiling import kernel, scramble
from dvalid.randomness import permute, random_key

_BLOCK = 8192  # Part of the definition of a bag, and unrelated to how the rows are stored.


@dataclass(frozen=True)
class Bag:
    """Exactly `n_draws` uniform draws from `n_units` rows, or groups."""

    seed: int
    tree: int  # Or the repeat of a bootstrap.
    n_units: int
    n_draws: int
    replace: bool

    def counts(self, start: int, stop: int) -> Array:
        """Return how often each unit of a range was drawn, at the cost of that range alone."""
        key = random_key(self.seed, "bag", self.tree)
        if not self.replace:
            if self.n_draws == self.n_units:
                return np.ones(stop - start, np.int32)
            places = permute(key, np.arange(start, stop), self.n_units)
            return (places < self.n_draws).astype(np.int32)
        first, last = start // _BLOCK, -(-stop // _BLOCK)
        counts = np.zeros(min(last * _BLOCK, self.n_units) - first * _BLOCK, np.int32)
        _draw(key >> 1, first, self._block_draws[first:last], counts)
        return counts[start - first * _BLOCK : stop - first * _BLOCK]

    def counts_of(self, units: Ints) -> Array:
        """Return how often each of some units was drawn, at the cost of the range they span."""
        if not len(units):
            return np.zeros(0, np.int32)
        start = int(units.min())
        return self.counts(start, int(units.max()) + 1).take(units - start)

    @cached_property
    def _block_draws(self) -> Ints:
        if self.n_units <= _BLOCK:
            return np.array([self.n_draws])
        sizes = np.minimum(_BLOCK, self.n_units - np.arange(0, self.n_units, _BLOCK))
        # NumPy promises that RandomState, unlike Generator, draws alike in every version.
        source = np.random.RandomState(np.random.PCG64(random_key(self.seed, "blocks", self.tree)))
        return source.multinomial(self.n_draws, sizes / self.n_units).astype(np.int64)


@kernel()
def _draw(key: int, first: int, draws: Ints, counts: Array) -> None:
    for block in range(len(draws)):
        own = counts[block * _BLOCK : (block + 1) * _BLOCK]
        block_key = scramble(key, first + block)
        for draw in range(draws[block]):
            bits = scramble(block_key, draw)
            own[np.uint64(((bits & (2**48 - 1)) * len(own)) >> 48)] += 1
