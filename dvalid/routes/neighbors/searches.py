"""Who is looked up among whom, for one side of some folds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Protocol

import numpy as np

from dvalid.block import Block
from dvalid.metrics.scoring import BUILT_IN
from dvalid.results.outcome import Request
from dvalid.routes.neighbors.nearest import Nearest
from dvalid.splits.folds import EveryPart, Fold, PartFold, Partition, Split

type Scored = Iterator[tuple[int, Block, Nearest]]
"""Each fold's number, with rows that it scores and their neighbours."""


class Search(Protocol):
    """Rows go by their group: a query never meets a row of its own."""

    @property
    def sizes(self) -> tuple[int, int]:
        """How many rows are searched, and how many are queries."""

    def depth(self, k: int) -> int:
        """Return how many neighbours must be found, for k of them to vote."""

    def searched(self, block: Block) -> Block:
        """Return the rows of a block that can be neighbours."""

    def queries(self, block: Block) -> Block:
        """Return the rows of a block that are predicted."""

    def scored(self, queries: Block, nearest: Nearest) -> Scored:
        """Hand queries, which are sorted by group, to their folds."""


@dataclass(frozen=True)
class OneFold:
    """One side of any fold, among its training rows."""

    fold: Fold
    number: int
    side: int

    @property
    def sizes(self) -> tuple[int, int]:
        return self.fold.sizes[0], self.fold.sizes[1 - self.side]

    def depth(self, k: int) -> int:
        return k

    def searched(self, block: Block) -> Block:
        return _in_group(0, block.take(self.fold.divide(block)[0]))

    def queries(self, block: Block) -> Block:
        return _in_group(1, block.take(self.fold.divide(block)[1 - self.side]))

    def scored(self, queries: Block, nearest: Nearest) -> Scored:
        yield self.number, queries, nearest


@dataclass(frozen=True)
class AllParts:
    """The test rows of every part of a partition at once: each row, among the other parts."""

    partition: Partition
    first: int  # The number of the fold that tests part 0.
    rowwise: bool

    @property
    def sizes(self) -> tuple[int, int]:
        return self.partition.n_rows, self.partition.n_rows

    def depth(self, k: int) -> int:
        return k

    def searched(self, block: Block) -> Block:
        return replace(block, groups=self.partition.parts(block).astype(np.int64))

    queries = searched

    def scored(self, queries: Block, nearest: Nearest) -> Scored:
        if self.rowwise:
            yield 0, queries, nearest
            return
        for own in np.split(np.arange(len(queries)), np.flatnonzero(np.diff(queries.groups)) + 1):
            yield self.first + int(queries.groups[own[0]]), queries.take(own), nearest.take(own)


@dataclass(frozen=True)
class AllButOne:
    """The training rows of every fold of row-wise leave-one-out.

    A row is scored in all folds but its own. In all but k of those its neighbours are the same, so
    each of its k + 1 predictions is weighted by the number of folds that make it.
    """

    n_rows: int

    @property
    def sizes(self) -> tuple[int, int]:
        return self.n_rows, self.n_rows

    def depth(self, k: int) -> int:
        return k + 1

    def searched(self, block: Block) -> Block:
        return _in_group(0, block)

    def queries(self, block: Block) -> Block:
        return _in_group(1, block)

    def scored(self, queries: Block, nearest: Nearest) -> Scored:
        n_folds = (nearest.rows != queries.rows[:, None]).astype(float)
        n_folds[:, -1] = self.n_rows - 1 - n_folds[:, :-1].sum(axis=1)
        for rank, weights in enumerate(n_folds.T):
            if len(own := np.flatnonzero(weights)):
                weighted = replace(queries, weights=weights).take(own)
                yield 0, weighted, nearest.take(own).without(rank)


def _in_group(group: int, block: Block) -> Block:
    return replace(block, groups=np.full(len(block), group))


def search_for(split: Split, folds: range, side: int) -> Search:
    """Return the search for one of the runs that `runs` gives."""
    fold = split.folds[folds.start]
    if len(folds) == 1 or not isinstance(fold, PartFold):
        return OneFold(fold, folds.start, side)
    if side:
        return AllButOne(fold.partition.n_rows)
    return AllParts(fold.partition, folds.start, split.rowwise)


def repeats(split: Split) -> list[range]:
    """Return the numbers of each repeat's folds."""
    if isinstance(split.folds, EveryPart):
        return [range(len(split.folds))]
    sizes = [len(list(own)) for _, own in groupby(fold.repeat for fold in split.folds)]
    return [range(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


def runs(request: Request, repeat: range) -> list[tuple[range, int]]:
    """Divide the sides of a repeat's folds into those that share one search."""
    # A user's metric may not count a weight as so many rows.
    built_in = {metric.state for metric in BUILT_IN.values()}
    weighs = all(metric.state in built_in for metric in request.scoring.metrics)
    shared = (
        _tests_every_part(request.split, repeat),
        request.split.trains_on_all_but_one and weighs,
    )
    return [
        (folds, side)
        for side in range(request.n_sides)
        for folds in ([repeat] if shared[side] else (range(n, n + 1) for n in repeat))
    ]


def _tests_every_part(split: Split, repeat: range) -> bool:
    if isinstance(split.folds, EveryPart):
        return True
    folds = [split.folds[number] for number in repeat]
    first = folds[0]
    return (
        isinstance(first, PartFold)
        and all(isinstance(f, PartFold) and f.partition is first.partition for f in folds)
        and all(getattr(fold, "part", None) == part for part, fold in enumerate(folds))
        and sum(fold.sizes[1] for fold in folds) == first.partition.n_rows
    )
