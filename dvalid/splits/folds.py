"""What a splitter hands to a route: folds that each divide any block of rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from dvalid.arrays import Bools, Ints
from dvalid.block import Block


class Fold(Protocol):
    """One division into training and test rows."""

    @property
    def repeat(self) -> int:
        """Which repeat it is part of. No row is tested twice within one."""

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of training and test rows."""

    @property
    def order(self) -> Ints | None:
        """How to rearrange the training rows, if they are not wanted in row order."""

    def divide(self, block: Block) -> tuple[Ints, Ints]:
        """Return the positions of a block's training rows and of its test rows."""


def has_copies(rows: Fold | Selection) -> bool:
    """Return whether a fold or a selection says, by this attribute, that it is a bootstrap's."""
    return getattr(rows, "has_copies", False)


@dataclass(frozen=True)
class Split:
    """All the folds of a study."""

    folds: Sequence[Fold]
    fingerprint: str
    leaves_one_out: bool = False  # There are as many folds as rows or groups.
    rowwise: bool = False  # Each fold tests one row, so a fold has no score of its own.
    out_of_bag: bool = False  # The one fold has all rows, each tested by the trees that lack it.
    has_interval: bool = False  # The test rows stand for new ones, so scores get an interval.

    @cached_property
    def in_row_order(self) -> bool:
        """Whether every fold wants its training rows in the order of the data."""
        return self.leaves_one_out or all(fold.order is None for fold in self.folds)

    @property
    def trains_on_all_but_one(self) -> bool:
        """Whether it is row-wise leave-one-out on all the other rows, and not a sample of them."""
        return self.rowwise and isinstance(self.folds, EveryPart)

    @property
    def has_copies(self) -> bool:
        """Whether the folds are bootstrap samples, in which a row's copies form a group."""
        return has_copies(self.folds[0])

    def side(self, fold: int, side: int) -> OneSide:
        """Return the selection of a fold's training rows (0) or test rows (1)."""
        return OneSide(self.folds[fold], side, f"{self.fingerprint}/{fold}/{side}")

    @property
    def n_repeats(self) -> int:
        """How many repeats there are."""
        return self.folds[-1].repeat + 1

    @property
    def unlike(self) -> Sequence[Fold]:
        """The folds that may differ in size. If they are row-wise, the first stands for all."""
        return [self.folds[0]] if self.rowwise else self.folds

    @cached_property
    def largest(self) -> tuple[int, int]:
        """The numbers of training and test rows of the fold that trains on most."""
        return max(fold.sizes for fold in self.unlike)


class Partition(Protocol):
    """Gives each row the number of a part."""

    @property
    def n_rows(self) -> int:
        """How many rows there are."""

    def size(self, part: int) -> int:
        """Return how many rows a part has."""

    def parts(self, block: Block) -> Ints:
        """Return the part of each row of a block."""


@dataclass(frozen=True)
class PartFold:
    """Tests one part of a partition and trains on the others."""

    partition: Partition
    part: int
    repeat: int = 0
    order = None

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of training and test rows."""
        n_test = self.partition.size(self.part)
        return self.partition.n_rows - n_test, n_test

    def divide(self, block: Block) -> tuple[Ints, Ints]:
        """Return the positions of a block's training rows and of its test rows."""
        return _sides(self.partition.parts(block) == self.part)


def _sides(tested: Bools) -> tuple[Ints, Ints]:
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def divide_each(folds: Iterable[Fold], block: Block) -> Iterator[tuple[Ints, Ints]]:
    """Yield what each fold's `divide` gives, dealing the rows once for those of one partition."""
    partition = None
    for fold in folds:
        if not isinstance(fold, PartFold):
            yield fold.divide(block)
            continue
        if fold.partition is not partition:
            partition, parts = fold.partition, fold.partition.parts(block)
        yield _sides(parts == fold.part)


@dataclass(frozen=True)
class EveryPart(Sequence[Fold]):
    """The folds that test each part in turn, made on demand."""

    partition: Partition
    n_parts: int

    def __len__(self) -> int:
        return self.n_parts

    def __getitem__(self, part: int) -> Fold:  # type: ignore[override]
        return PartFold(self.partition, range(self.n_parts)[part])


@dataclass(frozen=True)
class InsideFold:
    """Trains and tests on all rows."""

    n_rows: int
    repeat = 0
    order = None

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of training and test rows."""
        return self.n_rows, self.n_rows

    def divide(self, block: Block) -> tuple[Ints, Ints]:
        """Return all positions, twice."""
        return np.arange(len(block)), np.arange(len(block))


class Selection(Protocol):
    """Some of the labelled rows. A view of a dataset is a chain of these."""

    @property
    def n_rows(self) -> int:
        """How many rows it selects."""

    @property
    def fingerprint(self) -> str:
        """What tells it from another selection of the same rows."""

    def pick(self, block: Block) -> Ints:
        """Return the positions of a block's selected rows."""


@dataclass(frozen=True)
class OneSide:
    """Selects a fold's training rows (0) or its test rows (1)."""

    fold: Fold
    side: int
    fingerprint: str

    @property
    def n_rows(self) -> int:
        """How many rows it selects."""
        return self.fold.sizes[self.side]

    @property
    def has_copies(self) -> bool:
        """Whether it selects some rows several times, and their copies form a group."""
        return self.side == 0 and has_copies(self.fold)

    def pick(self, block: Block) -> Ints:
        """Return the positions of a block's rows that are on the side."""
        return self.fold.divide(block)[self.side]


@dataclass(frozen=True)
class OnePart:
    """Selects one part of a partition."""

    partition: Partition
    part: int
    fingerprint: str

    @property
    def n_rows(self) -> int:
        """How many rows it selects."""
        return self.partition.size(self.part)

    def pick(self, block: Block) -> Ints:
        """Return the positions of a block's rows that are in the part."""
        return np.flatnonzero(self.partition.parts(block) == self.part)
