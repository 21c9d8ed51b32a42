"""The rows that trees learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import join
from dvalid.fingerprint import fingerprint
from dvalid.trees.bag import Bag


@dataclass(frozen=True)
class Table:
    """Binned rows in memory."""

    codes: Array
    targets: Floats  # (rows, targets), or one column of class numbers.
    weights: Floats | None = None  # At most 1, so that no product of sums overflows.
    units: Ints | None = None  # What a bag draws for each row: its group; by default itself.

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of several as one."""
        return cls(*(join([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def counts(self, bag: Bag) -> Array:
        """Return how often a bag drew each row."""
        counts = bag.counts(0, bag.n_units)
        return counts if self.units is None else counts[self.units]

    def fingerprint(self) -> str:
        """Return a digest by which a fitted forest knows its rows again, whatever their weights."""
        return fingerprint(self.codes, self.targets, self.units)
