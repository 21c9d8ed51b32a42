"""Folds for rows in order of time."""

from dataclasses import KW_ONLY, dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Block, Scan
from dvalid.errors import InputError, whole_number
from dvalid.fingerprint import fingerprint
from dvalid.splits.folds import Split
from dvalid.splits.protocol import Splitter
from dvalid.splits.units import Numbering
from dvalid.target import Census


@dataclass(frozen=True)
class RollingFold:
    """Trains on one run of units, and tests a later one."""

    numbering: Numbering
    ends: Ints  # For each side, its first unit and the one after its last.
    sizes: tuple[int, int]
    repeat = 0
    order = None

    def divide(self, block: Block) -> tuple[Ints, Ints]:
        """Return the positions of a block's training rows and of its test rows."""
        units = self.numbering(block)
        train, test = (np.flatnonzero((a <= units) & (units < b)) for a, b in self.ends)
        return train, test


@dataclass(frozen=True)
class RollingOrigin(Splitter):
    """Train on the past and test on what follows, as scikit-learn's `TimeSeriesSplit` does.

    Time is the order of the rows. With groups it is the order in which they first appear, and
    all sizes count groups.

    Parameters
    ----------
    n_splits : int
        Each fold tests `n_rows // (n_splits + 1)` rows, and the last fold the last ones.
    gap : int
        How many rows before the test rows are left out of training.
    window : int, optional
        The most rows to train on. By default, all that come before the gap.

    Examples
    --------
    >>> [[side.tolist() for side in fold] for fold in RollingOrigin(2, gap=1).split(range(7))]
    [[[0, 1], [3, 4]], [[0, 1, 2, 3], [5, 6]]]
    """

    n_splits: int = 5
    _: KW_ONLY
    gap: int = 0
    window: int | None = None
    stratify = False

    def __post_init__(self) -> None:
        whole_number("n_splits", self.n_splits, least=1)
        whole_number("gap", self.gap, least=0)
        if self.window is not None:
            whole_number("window", self.window, least=1)

    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the folds."""
        ends, numbering = self._ends(census.n_units, census.noun), Numbering.of(census)
        before = ends  # For each, the rows of the units before it.
        if census.is_grouped:
            before = scan(partial(_rows_before, numbering, ends), partial(reduce, np.add))
        folds = [
            RollingFold(numbering, own, (n_train, n_test))
            for own, (n_train, n_test) in zip(ends, np.diff(before)[..., 0].tolist(), strict=True)
        ]
        return Split(folds, fingerprint(self, census.n_units))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def _ends(self, n: int, noun: str) -> Ints:
        """Return where the units start and stop, by fold and side."""
        if not (n_test := n // (int(self.n_splits) + 1)):
            raise InputError(
                f"{self.n_splits} rolling folds need {self.n_splits + 1} {noun}, and there are "
                f"{n}. Use fewer folds, or more {noun}."
            )
        origins = np.arange(n - int(self.n_splits) * n_test, n, n_test)
        if self.gap >= origins[0]:
            raise InputError(
                f"gap={self.gap} leaves the first fold no {noun} to train on, since {origins[0]} "
                "come before its test. Use a smaller gap, or fewer folds."
            )
        stops = origins - int(self.gap)
        starts = np.maximum(stops - min(int(self.window or n), n), 0)
        return np.stack([starts, stops, origins, origins + n_test], axis=1).reshape(-1, 2, 2)


def _rows_before(numbering: Numbering, ends: Ints, block: Block) -> Ints:
    return np.searchsorted(np.sort(numbering(block)), ends)
