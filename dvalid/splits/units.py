"""The things that a split keeps whole, rows or groups, each with a stratum and a rank in it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from dvalid.arrays import Array, Ints
from dvalid.block import Block, Scan, positions_in
from dvalid.errors import InputError
from dvalid.randomness import permute, random_key, scramble
from dvalid.splits.folds import Partition
from dvalid.splits.layouts import Layout
from dvalid.target import Census, first_copies

_LOOKUP = threading.Lock()
_QUANTILES = 10
_QUANTILE_SAMPLE = 100_000


@dataclass(frozen=True)
class Strata:
    """The classes, or the upper bounds of ranges of a continuous target."""

    values: Array
    are_classes: bool

    @classmethod
    def of(cls, census: Census, scan: Scan) -> Self:
        """Return the classes if they were counted, else the target's deciles."""
        if census.labels is not None:
            return cls(census.labels, are_classes=True)
        y = census.example
        if y is None or y.ndim > 1 or y.dtype.kind not in "biuf":
            raise InputError(
                "Stratifying needs one target column of classes or numbers. Pass stratify=False."
            )
        step = -(-census.n_rows // _QUANTILE_SAMPLE)
        sample = np.sort(scan(partial(_every, step, census.starts), np.concatenate))
        bounds = np.unique(sample)
        if len(bounds) > _QUANTILES:
            bounds = np.unique(sample[np.arange(1, _QUANTILES + 1) * len(sample) // _QUANTILES - 1])
        return cls(bounds, are_classes=False)

    def codes(self, block: Block) -> Ints:
        """Return the stratum of each row."""
        if self.are_classes:
            return positions_in(self.values, block.y)
        return np.searchsorted(self.values[:-1], np.asarray(block.y, float))


def _every(step: int, starts: Ints, block: Block) -> Array:
    return block.y[-starts[block.number] % step :: step].astype(float)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Dealer:
    """A layout, after a keyed shuffle of each stratum if there is a key."""

    layout: Layout
    sizes: Ints
    key: int | None

    def parts(self, strata: Ints | None, before: Ints, n: int) -> Ints:
        """Return the parts of `n` consecutive units, given each stratum's count before them."""
        if strata is None:
            return self._parts(0, before[0], n)
        parts = np.empty(n, np.int64)
        members = np.argsort(strata.astype(np.int16), kind="stable")
        counts = np.bincount(strata)
        ends = np.cumsum(counts)
        for stratum in np.flatnonzero(counts).tolist():
            own = members[ends[stratum] - counts[stratum] : ends[stratum]]
            parts[own] = self._parts(stratum, before[stratum], len(own))
        return parts

    def _parts(self, stratum: int, first: int, n: int) -> Ints:
        ranks: Ints = np.arange(first, first + n)
        if self.key is not None:
            key = random_key(self.key, "stratum", stratum)
            ranks = permute(key, ranks, int(self.sizes[stratum]))
        return self.layout.parts(stratum, ranks)


@dataclass(frozen=True)
class RowPartition:
    """Parts of rows. It holds one count per block and stratum, and nothing per row."""

    strata: Strata | None
    before: Ints
    dealer: Dealer

    @property
    def n_rows(self) -> int:
        """How many rows there are."""
        return int(self.dealer.sizes.sum())

    def size(self, part: int) -> int:
        """Return how many rows a part has."""
        return self.dealer.layout.size(part)

    def parts(self, block: Block) -> Ints:
        """Return the part of each row of a block."""
        codes = self.strata.codes(block) if self.strata else None
        return self.dealer.parts(codes, self.before[block.number], len(block))


@dataclass(frozen=True)
class CopiesPartition:
    """Parts of distinct rows, each of which its copies follow."""

    distinct: RowPartition
    n_rows: int
    sizes: Ints

    def size(self, part: int) -> int:
        """Return how many rows a part has."""
        return int(self.sizes[part])

    def parts(self, block: Block) -> Ints:
        """Return the part of each row of a block."""
        originals: Ints = np.cumsum(first_copies(block)) - 1
        return self.distinct.parts(_without_copies(block))[originals]


def _without_copies(block: Block) -> Block:
    return replace(block, X=None).take(np.flatnonzero(first_copies(block)))


@dataclass(frozen=True)
class Numbering:
    """Numbers the units from 0, in order of first appearance."""

    starts: Ints  # How many come before each block, unless they are listed groups.
    groups: pd.Index[Any] | None
    has_copies: bool

    @classmethod
    def of(cls, census: Census) -> Self:
        """Return the numbering of the units that were counted."""
        groups = None if census.group_sizes is None else census.group_sizes.index
        starts = np.cumsum([0, *(census.distinct or census.sizes)])
        return cls(starts, groups, census.distinct is not None)

    def __call__(self, block: Block) -> Ints:
        """Return the number of each row's unit."""
        if self.groups is not None:
            return group_numbers(self.groups, block)
        own = np.cumsum(first_copies(block)) - 1 if self.has_copies else np.arange(len(block))
        return np.asarray(self.starts[block.number] + own)


@dataclass(frozen=True)
class ListedPartition:
    """Parts that are listed unit by unit."""

    numbering: Numbering
    part_of_unit: Ints
    sizes: Ints
    n_rows: int

    def size(self, part: int) -> int:
        """Return how many rows a part has."""
        return int(self.sizes[part])

    def parts(self, block: Block) -> Ints:
        """Return the part of each row of a block."""
        return self.part_of_unit[self.numbering(block)]


def group_numbers(groups: pd.Index[Any], block: Block) -> Ints:
    """Return each row's position in a list of all groups."""
    # pandas builds an index's hash table on first use, and not safely for threads sharing it.
    numbers, own = pd.factorize(block.groups)
    with _LOOKUP:
        return np.asarray(groups.get_indexer(own)[numbers])


@dataclass(frozen=True)
class Units:
    """A dataset's rows, or its groups if it has any, counted by stratum."""

    census: Census
    scan: Scan
    strata: Strata | None
    counts: Ints  # (blocks, strata) for rows; (1, strata) for listed groups.
    stratum_of_group: Ints | None = None

    @classmethod
    def of(cls, census: Census, scan: Scan, stratify: bool) -> Self:
        """Count the units; stratifying takes one pass over the labels."""
        strata, groups = Strata.of(census, scan) if stratify else None, census.group_sizes
        if strata is None:
            counts = (census.distinct or census.sizes) if groups is None else [len(groups)]
            return cls(census, scan, None, np.array(counts)[:, None])
        if groups is None:
            count = partial(_count_strata, strata, census.is_grouped)
            return cls(census, scan, strata, scan(count, np.concatenate))
        pairs = scan(partial(_count_pairs, strata), _add_pairs)
        # A group stands for the stratum of which it holds the largest share.
        excess = (pairs / pairs.groupby(level=1).transform("sum")).sort_index(level=1)
        ranked = excess.sort_values(ascending=False, kind="stable").reset_index(level=1)
        chosen = ranked.iloc[:, 0][~ranked.index.duplicated()].reindex(groups.index).to_numpy()
        return cls(census, scan, strata, np.bincount(chosen)[None], chosen)

    @property
    def n(self) -> int:
        """How many there are."""
        return int(self.counts.sum())

    @property
    def noun(self) -> str:
        """What messages call them."""
        return self.census.noun

    def partition(self, arrange: Callable[[Ints, Ints], Layout], key: int | None) -> Partition:
        """Lay the units out, shuffled by `key` or in their own order."""
        sizes, groups = self.counts.sum(axis=0), self.census.group_sizes
        order = np.arange(len(sizes))
        if key is not None:  # Or the same strata would get the odd units under every seed.
            order = np.argsort(scramble(key, order))
        dealer = Dealer(arrange(sizes, order), sizes, key)
        if groups is not None:
            return self._listed(dealer.parts(self.stratum_of_group, np.zeros_like(sizes), self.n))
        rows = RowPartition(self.strata, np.cumsum(self.counts, axis=0) - self.counts, dealer)
        if not self.census.is_grouped:
            return rows
        return self._measured(CopiesPartition(rows, self.census.n_rows, sizes[:0]))

    def partition_in(self, sequence: Ints, arrange: Callable[[Ints, Ints], Layout]) -> Partition:
        """Lay the units out in a given sequence. There may be at most 127 parts."""
        sizes, strata = self.counts.sum(axis=0), self.stratum_of_group
        if self.strata and strata is None:
            strata = self.scan(
                partial(_strata, self.strata, self.census.is_grouped), np.concatenate
            )
        dealer = Dealer(arrange(sizes, np.arange(len(sizes))), sizes, None)
        parts, own = np.empty(self.n, np.int8), None if strata is None else strata[sequence]
        parts[sequence] = dealer.parts(own, np.zeros_like(sizes), self.n)
        return self._listed(parts)

    def _listed(self, parts: Array) -> Partition:
        census, groups = self.census, self.census.group_sizes
        sizes = np.bincount(parts, None if groups is None else groups.to_numpy()).astype(np.int64)
        listed = ListedPartition(Numbering.of(census), parts, sizes, census.n_rows)
        return listed if census.distinct is None else self._measured(listed)

    def _measured(self, partition: CopiesPartition | ListedPartition) -> Partition:
        """Count each part's rows, copies included."""
        return replace(partition, sizes=self.scan(partial(_count_parts, partition), _add_counts))


def _strata(strata: Strata, has_copies: bool, block: Block) -> Ints:
    return strata.codes(_without_copies(block) if has_copies else block)


def _count_strata(strata: Strata, has_copies: bool, block: Block) -> Ints:
    return np.bincount(_strata(strata, has_copies, block), minlength=len(strata.values))[None]


def _count_parts(partition: Partition, block: Block) -> Ints:
    return np.bincount(partition.parts(block))


def _add_counts(parts: list[Ints]) -> Ints:
    total = np.zeros(max(map(len, parts)), np.int64)
    for counts in parts:
        total[: len(counts)] += counts
    return total


def _count_pairs(strata: Strata, block: Block) -> pd.Series[int]:
    pairs = pd.DataFrame({"group": block.groups, "stratum": strata.codes(block)})
    return pairs.value_counts(sort=False)


def _add_pairs(parts: list[pd.Series[int]]) -> pd.Series[int]:
    return pd.concat(parts).groupby(level=[0, 1], sort=False).sum()
