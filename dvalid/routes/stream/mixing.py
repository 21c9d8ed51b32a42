"""Batches that are uniform draws from all the training rows, however those are stored.

A keyed permutation sends each row's rank to a place, and a batch is a run of places. Rows that do
not fit in memory get there by a distribution sort on disk, so the batches are the same either way.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from dvalid.arrays import Array, Ints
from dvalid.block import Block, joined, positions_by
from dvalid.disk import Box
from dvalid.randomness import permute, random_key

_MOST_PILES = 64  # Files that one level of the sort fills at a time.


@dataclass(frozen=True)
class Mixture:
    """Which ranks make up each batch."""

    n_rows: int
    batch_size: int
    seed: int

    @property
    def n_batches(self) -> int:
        """How many batches there are. Their sizes differ by at most one row."""
        return -(-self.n_rows // self.batch_size)

    def start(self, batch: int) -> int:
        """Return a batch's first place."""
        return batch * self.n_rows // self.n_batches

    def places(self, ranks: Ints) -> Ints:
        """Return the place of each rank."""
        return permute(random_key(self.seed, "batches"), ranks, self.n_rows)


@dataclass(frozen=True)
class Batches:
    """A training set, ready to be passed over."""

    mixture: Mixture
    take: Callable[[int, Ints], Block]  # Some rows of a numbered batch.
    classes: Array | None

    def epoch(self, number: int) -> Iterator[Block]:
        """Yield each batch that has any weight. Epochs reorder the batches and their rows."""
        mixture, seed = self.mixture, self.mixture.seed
        for batch in _shuffled(random_key(seed, "epoch", number), mixture.n_batches).tolist():
            size = mixture.start(batch + 1) - mixture.start(batch)
            rows = self.take(batch, _shuffled(random_key(seed, "rows", number, batch), size))
            if rows.weights is None or rows.weights.any():
                yield rows


def _shuffled(key: int, size: int) -> Ints:
    return permute(key, np.arange(size), size)


def in_memory(rows: Block, mixture: Mixture, classifies: bool) -> Batches:
    """Return the batches of rows that are in rank order."""
    ranks = _inverse(mixture.places(np.arange(mixture.n_rows)))

    def take(batch: int, positions: Ints) -> Block:
        return rows.take(ranks[mixture.start(batch) + positions])

    return Batches(mixture, take, np.unique(rows.y) if classifies else None)


def _inverse(places: Ints) -> Ints:
    inverse = np.empty_like(places)
    inverse[places] = np.arange(len(places))
    return inverse


@contextmanager
def spilled(
    blocks: Iterable[Block], order: Ints | None, sorter: Sorter, classifies: bool
) -> Iterator[Batches]:
    """Sort rows into batches on disk. `order` puts them in rank order, as a fold's does."""
    mixture, box, offsets, classes = sorter.mixture, Box(sorter.folder), [0], None

    def take(batch: int, positions: Ints) -> Block:
        with box.path.open("rb") as file:
            file.seek(offsets[batch])
            return pickle.load(file).take(positions)  # type: ignore[no-any-return]

    try:
        for rows in sorter.sort(_placed(blocks, order, mixture), range(mixture.n_batches)):
            box.add(rows)
            offsets.append(box.path.stat().st_size)
            if classifies:
                classes = np.unique(rows.y) if classes is None else np.union1d(classes, rows.y)
        yield Batches(mixture, take, classes)
    finally:
        box.path.unlink(missing_ok=True)  # A failed fit's traceback would keep the box alive.


def _placed(blocks: Iterable[Block], order: Ints | None, mixture: Mixture) -> Iterator[Block]:
    """Yield the blocks with their places for row numbers, which no fit sees."""
    known, first = None if order is None else _inverse(order), 0
    for block in filter(len, blocks):
        ranks = np.arange(first, first := first + len(block))
        yield replace(block, rows=mixture.places(ranks if known is None else known[ranks]))


@dataclass(frozen=True)
class Sorter:
    """Deals rows into piles by their places, and those again, until a pile fits in memory."""

    mixture: Mixture
    folder: Path
    pile_batches: int  # How many batches do.

    def sort(self, pieces: Iterable[Block], batches: range) -> Iterator[Block]:
        """Yield a run of batches in order, from pieces that hold just their rows."""
        if len(batches) <= self.pile_batches:
            yield from self._cut(Block.join(list(pieces)), batches)
            return
        n_piles = min(-(-len(batches) // self.pile_batches), _MOST_PILES)
        cuts = [batches.start + len(batches) * i // n_piles for i in range(n_piles + 1)]
        piles = [Box(self.folder) for _ in range(n_piles)]
        self._deal(pieces, np.array(list(map(self.mixture.start, cuts[1:]))), piles)
        for pile, ends in zip(piles, pairwise(cuts), strict=True):
            yield from self.sort(_drained(pile), range(*ends))

    def _cut(self, rows: Block, batches: range) -> Iterator[Block]:
        starts = np.array([self.mixture.start(b) for b in range(batches.start, batches.stop + 1)])
        order = _inverse(rows.rows - starts[0])
        return (rows.take(order[start:stop]) for start, stop in pairwise(starts - starts[0]))

    def _deal(self, pieces: Iterable[Block], stops: Ints, piles: Sequence[Box]) -> None:
        # Or each level of the sort would cut the pieces smaller.
        for rows in joined(pieces, self.pile_batches * self.mixture.batch_size // 4):
            numbers = np.searchsorted(stops, rows.rows, side="right")
            for pile, own in zip(piles, positions_by(numbers, len(piles)), strict=True):
                if len(own):
                    pile.add(rows.take(own))


def _drained(pile: Box) -> Iterator[Block]:
    """Yield a pile's pieces, and then free its disk."""
    yield from pile
    pile.path.unlink()
