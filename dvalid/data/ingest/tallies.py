"""What is known of the columns, from the batches so far."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from dvalid.data.ingest.batches import Numbers, Words, has_form
from dvalid.data.ingest.forms import DATES, ZONE, Form, matches

MAX_CATEGORIES = 250_000
ZONED = rf".*:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?{ZONE}"


@dataclass(eq=False)
class WordTally:
    """The cells of one column that were packed as text."""

    limit: float  # Past this many, no more labels are noted.
    forms: Counter[Form] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    n_zoned: int = 0
    has_na: bool = False
    has_nanoseconds: bool = False

    @property
    def is_full(self) -> bool:
        """Whether there are too many labels to know them all."""
        return len(self.labels) > self.limit

    @property
    def is_distinct(self) -> bool:
        """Whether nearly each row has a label of its own."""
        return len(self.labels) > 0.9 * self.labels.total()

    def count(self, *forms: Form) -> int:
        """Return how many cells have one of the forms."""
        return sum(self.forms[form] for form in forms)

    def add(self, words: Words) -> None:
        """Count one more batch."""
        counts = np.bincount(words.codes, minlength=len(words.values))
        self.has_na |= bool(counts[words.is_na & (words.forms == Form.MISSING)].any())
        counts[words.forms == Form.MISSING] = 0
        for form in np.unique(words.forms[counts > 0]):
            self.forms[Form(form)] += int(counts[words.forms == form].sum())
        if not self.is_full:
            labels = words.values.filter(counts > 0).to_pylist()
            for label, count in zip(labels, counts[counts > 0].tolist(), strict=True):
                self.labels[label] = self.labels.get(label, 0) + count
        if (is_date := has_form(words, DATES)).any():
            dates = words.values.filter(is_date)
            self.n_zoned += int(counts[is_date][matches(dates, ZONED)].sum())
            self.has_nanoseconds |= bool(matches(dates, r".*\.\d{7}.*").any())


class NumberTally:
    """The cells of all columns that were packed as numbers."""

    def __init__(self, width: int) -> None:
        self.count, self.total = np.zeros(width, np.int64), np.zeros(width)
        self.low, self.high = np.full(width, np.nan), np.full(width, np.nan)
        self.dtypes = np.zeros(width, np.int64)  # A bit for each type, at its number in NumPy.

    @classmethod
    def of(cls, width: int, blocks: list[Numbers]) -> NumberTally:
        """Count one batch."""
        tally = cls(width)
        for block in blocks:
            own, values = block.positions, block.values
            present = values == values
            tally.count[own] = np.count_nonzero(present, axis=1)
            with np.errstate(all="ignore"):
                tally.total[own] = values.sum(axis=1, dtype=float, where=present.all() or present)
            tally.low[own], tally.high[own] = np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)
            tally.dtypes[own] = np.where(tally.count[own], 1 << block.dtype.num, 0)
        return tally

    def add(self, other: NumberTally) -> None:
        """Count another's cells too."""
        self.count += other.count
        with np.errstate(all="ignore"):
            self.total += other.total
        self.low, self.high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        self.dtypes |= other.dtypes

    def types(self, position: int) -> list[np.dtype[np.generic]]:
        """Return the types that a column's batches had."""
        return [dtype for dtype in _DTYPES if int(self.dtypes[position]) >> dtype.num & 1]

    def counts_rows(self, position: int, least: int) -> bool:
        """Return whether a column's values look like a run of whole numbers, in any order."""
        n, low, high = self.count[position], self.low[position], self.high[position]
        is_run = n >= least and high - low == n - 1 and low % 1 == 0
        return bool(is_run and np.isclose(self.total[position] - n * low, n * (n - 1) / 2, 1e-9))


_DTYPES = [np.dtype(code) for code in "bBhHiIlLqQfd"]
