"""Two passes over a dataset: one to choose the bins, and one to bin the rows."""

import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Block
from dvalid.data.source import Source
from dvalid.disk import Pile
from dvalid.engine.attached import Attached
from dvalid.engine.base import Handle, Job
from dvalid.engine.scratch import Scratch
from dvalid.randomness import random_key
from dvalid.routes.bagging.footprint import Footprint
from dvalid.routes.problem import Problem
from dvalid.splits.units import Numbering
from dvalid.target import Target
from dvalid.trees.bins import Bins
from dvalid.trees.listing import is_wide, listed
from dvalid.trees.survey import Survey, sample_share
from dvalid.trees.table import Rows, Table


def choose_bins(problem: Problem, seed: int) -> Bins:
    """Return the bins of a dataset's labelled rows."""
    engine, starts = problem.engine, problem.census.starts
    share = sample_share(problem.census.n_rows, problem.n_features)
    survey, inputs = partial(_survey, share, random_key(seed, "bins")), (problem.data.handle,)
    jobs = [
        Job("survey", partial(survey, span, starts[span]), inputs, memory=problem.reading_bytes)
        for span in problem.source.spans(4 * engine.threads)
    ]
    merged = engine.reduce(Survey.merge, engine.keep(jobs))
    return engine.gather([Job("bins", Bins.of, (merged,))])[0]  # type: ignore[no-any-return]


def _survey(share: float, key: int, span: range, starts: Ints, source: Source) -> Survey:
    surveys: list[Survey] = []
    for block, start in zip(source.labelled(span, ("X", "y")), starts, strict=True):
        surveys = [Survey.merge([*surveys, Survey.of(block.X, start, share, key)])]
    return surveys[0]


@dataclass(frozen=True)
class Binner:
    """Turns blocks of a dataset into rows for trees. Rows that are only voted on need no target."""

    bins: Bins
    target: Target | None = None
    exponent: int = 0  # Scaling weights by a power of two changes no tree.
    groups: Numbering | None = None

    @classmethod
    def of(cls, problem: Problem, bins: Bins) -> Self:
        """Prepare to bin the rows that trees learn from."""
        census = problem.census
        groups = Numbering.of(census) if census.is_grouped else None
        return cls(bins, problem.target, int(np.frexp(census.heaviest)[1]), groups)

    def table(self, block: Block) -> Table:
        """Return a block's rows."""
        codes = self.bins.encode(block.X)
        if self.target is None:
            return Table(codes, np.empty((len(block), 0)))
        observed = self.target.encode(block.y)
        return Table(
            codes,
            np.ascontiguousarray(observed[:, None] if observed.ndim == 1 else observed, float),
            None if block.weights is None else np.ldexp(block.weights, -self.exponent),
            None if self.groups is None else self.groups(block),
        )


def bin_rows(data: Attached, binner: Binner, footprint: Footprint) -> Handle:
    """Return the `Rows` of all labelled rows: a table on the workers, or a shelf on their disks."""
    engine = data.engine
    inputs = (data.handle, engine.share(binner))
    if footprint.spills:
        spans = data.source.spans(8 * engine.budget.threads)
        shelf = partial(_Shelf, engine.scratch, uuid.uuid4().hex, spans, footprint.batch_rows)
        return engine.keep([Job("shelf", shelf, inputs)])[0]
    spans = data.source.spans(4 * engine.threads)
    parts = engine.keep([Job("bin", partial(_bin, span), inputs) for span in spans])
    (table,) = engine.keep([Job("table", Table.join, (parts,))])
    del parts  # A listing is made in the room that they leave.
    if binner.target and is_wide(binner.bins):
        return engine.keep([Job("listing", _listed, (table, inputs[1]))])[0]
    return table


def _listed(table: Table, binner: Binner) -> Rows:
    return listed(table, binner.bins)


def _bin(span: range, source: Source, binner: Binner) -> Table:
    return Table.join([binner.table(block) for block in source.labelled(span)])


@dataclass(frozen=True)
class _Shelf:
    """Binned rows on the disk of whichever worker reads them.

    A worker bins its own copy when it first needs one, so it may join late or be replaced.
    """

    scratch: Scratch
    name: str
    spans: list[range]
    batch_rows: int
    source: Source
    binner: Binner

    def batches(self) -> Iterator[Table]:
        for pile in self._piles():
            yield from map(Table._make, pile.batches(self.batch_rows))

    def _piles(self) -> list[Pile]:
        locker = self.scratch.open()
        # One shelf of each kind is in use at a time, so this one frees the disk of the last fold's.
        shelves = locker.held.setdefault(("shelves", self.binner.target is None), {})
        for name in set(shelves) - {self.name}:
            shelves.pop(name, None)
        locks, piles = shelves.setdefault(self.name, ([threading.Lock() for _ in self.spans], {}))
        for waits in (False, True):  # The worker's threads share out the spans.
            for lock, span in zip(locks, self.spans, strict=True):
                if lock.acquire(waits):
                    try:
                        piles[span] = piles.get(span) or self._binned(span, Pile(locker.folder))
                    finally:
                        lock.release()
        return [piles[span] for span in self.spans]

    def _binned(self, span: range, pile: Pile) -> Pile:
        for block in self.source.labelled(span):
            pile.append(self.binner.table(block))
        return pile
