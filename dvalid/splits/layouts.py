"""How ranked units, rows or groups, are dealt into parts of exact sizes."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from dvalid.arrays import Ints
from dvalid.randomness import random_key


class Layout(Protocol):
    """Maps (stratum, rank within the stratum) to a part."""

    def size(self, part: int) -> int:
        """Return how many units a part has."""

    def parts(self, stratum: int, ranks: Ints) -> Ints:
        """Return the part of each rank."""


@dataclass(frozen=True)
class Deal:
    """Deals units in turn, the count running on from stratum to stratum."""

    before: Ints  # Per stratum, how many units are dealt before it.
    n_units: int
    n_parts: int

    @classmethod
    def of(cls, sizes: Ints, order: Ints, n_parts: int) -> Self:
        """Deal strata of the given sizes, in the given order."""
        return cls(_before(sizes, order), int(sizes.sum()), n_parts)

    def size(self, part: int) -> int:
        """Return how many units a part has."""
        return len(range(part, self.n_units, self.n_parts))

    def parts(self, stratum: int, ranks: Ints) -> Ints:
        """Return the part of each rank."""
        turns: Ints = ranks + self.before[stratum]
        turns -= turns // self.n_parts * self.n_parts  # NumPy's `%` is several times slower.
        return turns


@dataclass(frozen=True)
class Cut:
    """Cuts each stratum into consecutive runs."""

    quotas: Ints  # (strata, parts)

    @classmethod
    def even(cls, sizes: Ints, order: Ints, n_parts: int) -> Self:
        """Give each part as many units of each stratum as dealing would."""
        first = (np.arange(n_parts) - _before(sizes, order)[:, None]) % n_parts
        return cls((sizes[:, None] - first + n_parts - 1) // n_parts)

    @classmethod
    def proportional(cls, sizes: Ints, order: Ints, *totals: int, key: int | None = None) -> Self:
        """Give the later parts exactly these totals, shared out by stratum, and part 0 the rest.

        A key rounds the shares at random, so that units of small strata have the same chance as
        any other. Without one they round to the nearest.
        """
        quotas = np.zeros((len(sizes), len(totals) + 1), np.int64)
        quotas[:, 0] = sizes
        for part in range(len(totals), 0, -1):
            running = np.cumsum([0, *quotas[order, 0]]).astype(object)  # Products can pass 2**63.
            left = int(running[-1])
            start = left // 2 if key is None else random_key(key, "rounding", part) % left
            quotas[order, part] = np.diff((running * totals[part - 1] + start) // left)
            quotas[:, 0] -= quotas[:, part]
        return cls(quotas)

    def size(self, part: int) -> int:
        """Return how many units a part has."""
        return int(self.quotas[:, part].sum())

    def parts(self, stratum: int, ranks: Ints) -> Ints:
        """Return the part of each rank."""
        return np.searchsorted(np.cumsum(self.quotas[stratum]), ranks, side="right")


def _before(sizes: Ints, order: Ints) -> Ints:
    before = np.empty_like(sizes)
    before[order] = np.cumsum(sizes[order]) - sizes[order]
    return before
