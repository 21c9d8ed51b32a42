"""Cut rows into cells, so that every training set is a union of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Block, positions_by, positions_in
from dvalid.routes.moments.sums import Form, Summary, combine, each_left_out
from dvalid.splits.folds import Fold, PartFold
from dvalid.splits.foreign import ListedFold


@dataclass(frozen=True)
class Division:
    """Folds, with one cell for the test rows of each, and a last for rows that only train.

    Either each fold trains on all rows that it does not test, or there is just one.
    """

    numbers: tuple[int, ...]
    folds: tuple[Fold, ...]

    def cells(self, block: Block) -> list[Ints]:
        """Return the positions of each cell's rows."""
        first = self.folds[0]
        if isinstance(first, PartFold):
            places = positions_in(self._parts, first.partition.parts(block))
            return positions_by(np.where(places < 0, len(self.folds), places), len(self.folds) + 1)
        if len(self.folds) == 1:
            return list(first.divide(block)[::-1])
        tests = [fold.divide(block)[1] for fold in self.folds]
        return [*tests, np.delete(np.arange(len(block)), np.concatenate(tests))]

    @cached_property
    def _parts(self) -> Ints:
        return np.array([fold.part for fold in self.folds if isinstance(fold, PartFold)])

    def training_rows(self, cells: Sequence[Ints], place: int) -> Ints:
        """Return the positions of the training rows of the fold at some place."""
        return np.concatenate([*cells[:place], *cells[place + 1 :]])

    def training_sets(self, cells: Sequence[Summary], run: range, form: Form) -> Iterator[Summary]:
        """Yield the summaries of the training rows of a run of the folds."""
        outside = combine([*cells[: run.start], *cells[run.stop :]], form)
        return each_left_out(cells[run.start : run.stop], outside, form)


def waves(folds: Sequence[Fold], numbers: Sequence[int], most_cells: int) -> list[list[Division]]:
    """Group some of the folds into divisions, and those into waves of a bounded number of cells."""
    result: list[list[Division]] = [[]]
    n_cells = 0
    for _, alike in groupby(numbers, lambda number: _family(folds[number], number)):
        family = list(alike)
        for start in range(0, len(family), most_cells - 1):
            own = tuple(family[start : start + most_cells - 1])
            if (n_cells := n_cells + len(own) + 1) > most_cells:
                result.append([])
                n_cells = len(own) + 1
            result[-1].append(Division(own, tuple(folds[number] for number in own)))
    return result


def _family(fold: Fold, number: int) -> tuple[str, Any]:
    """What folds have in common if their test rows are apart and they train on all others."""
    if isinstance(fold, PartFold):
        return "partition", (id(fold.partition), fold.repeat)
    if isinstance(fold, ListedFold) and fold.train is None:
        return "repeat", fold.repeat
    return "alone", number
