"""Read rows beside all their sets of targets, and sum them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import take
from dvalid.data.source import Source
from dvalid.engine.base import Handle, Job
from dvalid.routes.moments.divisions import Division
from dvalid.routes.moments.gathering import Cells, Rows
from dvalid.routes.moments.passes import Passes
from dvalid.routes.moments.sums import PLAIN, Form, Moments, Summary, combine
from dvalid.target import Target

_RUN_NUMBERS = 2**18  # A table of this size stays in cache.
_FEWEST_ROWS = 512  # Merging the sums of a run costs as much as summing some dozens of rows.


@dataclass(frozen=True)
class Sets:
    """Sets of targets, which exist only for the rows at hand."""

    numbers: Sequence[int]
    draw: Callable[[Sequence[int], Source, Ints], Array]  # Gives (rows, sets), and then targets.

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, some: slice) -> Sets:
        return replace(self, numbers=self.numbers[some])

    def of(self, source: Source, rows: Rows, positions: Ints) -> Floats:
        """Return some rows' targets, set after set."""
        drawn = self.draw(self.numbers, source, rows.block.rows[positions])
        return np.asarray(drawn, np.float64).reshape(len(positions), -1)


@dataclass(frozen=True)
class Lot:
    """One of several equal parts of the rows of each block in a span."""

    span: range
    part: int
    n_parts: int

    def cells(
        self, source: Source, wave: Sequence[Division]
    ) -> Iterator[tuple[Rows, int, list[Ints]]]:
        """Yield a block, the place of a division, and the positions of its cells' rows."""
        for block in filter(len, source.labelled(self.span)):
            rows = Rows.of(block, Target())
            for place, division in enumerate(wave):
                yield rows, place, [own[self.part :: self.n_parts] for own in division.cells(block)]


@dataclass(frozen=True)
class SharedPasses(Passes):
    """With so many targets, even one block is work for several threads."""

    n_parts: int = 1

    def over_spans(self, name: str, work: Callable[..., Any], *inputs: Handle) -> list[Job]:
        """Return a job for each lot, which calls `work(lot, source, *inputs)`."""
        lots = [Lot(span, i, self.n_parts) for span in self.spans for i in range(self.n_parts)]
        given = self.problem.data.handle, *inputs
        return [self.job(name, partial(work, lot), *given, among=len(lots)) for lot in lots]


def run_length(width: int) -> int:
    """Return how many rows of this many numbers are handled at a time."""
    return max(_FEWEST_ROWS, _RUN_NUMBERS // width)


def runs(values: Ints, width: int) -> Iterator[Ints]:
    """Cut one value for each row into runs."""
    most = run_length(width)
    return (np.ascontiguousarray(values[i : i + most]) for i in range(0, len(values), most))


def sum_lot(sets: Sets, lot: Lot, source: Source, wave: Sequence[Division], form: Form) -> Cells:
    """Return the summary of each cell."""
    cells: Cells = [[{} for _ in range(len(division.folds) + 1)] for division in wave]
    for rows, place, divided in lot.cells(source, wave):
        width = rows.X.shape[1] + len(sets) * rows.observed.shape[1]
        for cell, positions in enumerate(divided):
            for run in runs(positions, width):
                summary = _summarise(rows, run, sets.of(source, rows, run), form)
                cells[place][cell] = combine([cells[place][cell], summary], form)
    return cells


def _summarise(rows: Rows, run: Ints, Y: Floats, form: Form) -> Summary:
    def moments(weights: Floats | None) -> Moments:
        heaviest, p = 0 if weights is None else int(weights.argmax()), rows.X.shape[1]
        origin = np.concatenate([rows.X[run[heaviest]], Y[heaviest]], dtype=float)
        table = rows.features(run, origin, np.empty((len(run), len(origin))))
        np.subtract(Y, Y[heaviest], out=table[:, p:])
        return Moments.of(table, origin, weights, form)

    summary = {0: moments(take(rows.block.weights, run))}
    return summary | {PLAIN: moments(None)} if form.plain else summary
