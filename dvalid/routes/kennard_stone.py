"""The passes of Kennard-Stone, as jobs. Each row's distance stays on its worker."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from dvalid.arrays import Ints
from dvalid.data.columns import MemoryColumn
from dvalid.data.source import Source
from dvalid.engine.base import Job
from dvalid.engine.budget import Budget, machine_memory
from dvalid.engine.sharing import native_threads
from dvalid.routes.problem import Problem
from dvalid.routes.runs import even_runs
from dvalid.splits.kennard_stone.picking import Step, picks, pool_size
from dvalid.splits.kennard_stone.space import SLAB_NUMBERS, Points, slabs
from dvalid.splits.units import Numbering

_ROW_BYTES = 16  # A row's distance, before and after a pass.
_PICK_BYTES = 48  # A pick's row and unit, and their copies in laying out a split.
_COPIES = 4  # Of a slab or a pool, as it is converted or merged.
_PART_NUMBERS = 2**17  # A smaller part of a block is not worth a job.


def pick(problem: Problem, n: int, scale: bool) -> tuple[Ints, Ints]:
    """Return the source's row numbers of the first `n` picks, and the numbers of their units."""
    passes, progress = _Passes(problem), problem.engine.progress
    remedy = "Pick fewer, or use a random split, which lists none."
    # A cluster keeps what its jobs were sent, the picks' features, to make up for lost workers.
    each = _PICK_BYTES + 8 * problem.n_features * any(problem.engine.places)
    Budget(machine_memory(), 1).require(f"Listing {n:,} picks", n * each, remedy)
    progress.start(n, "pick")
    rows, units = [], []
    for made in picks(passes, problem.census.n_rows, n, scale):
        rows.append(made.rows)
        units.append(made.units)
        progress.advance(len(made.rows))
    return np.concatenate(rows), np.concatenate(units)


def _runs(problem: Problem) -> list[range]:
    """Return the source's rows for each job: whole blocks, unless they are few or in memory."""
    source, threads = problem.source, problem.engine.threads
    cuts_evenly = isinstance(source.columns["X"], MemoryColumn) and not source.selections
    spans = source.spans(1 if cuts_evenly else 2 * threads)
    worthwhile = problem.census.n_rows * problem.n_features // _PART_NUMBERS
    n_parts = max(1, min(threads, worthwhile) // len(spans))
    rows = (range(source.bounds[span.start], source.bounds[span.stop]) for span in spans)
    return [own[part.start : part.stop] for own in rows for part in even_runs(len(own), n_parts)]


def _points(run: range, source: Source, numbering: Numbering) -> Iterator[Points]:
    """Of a block that it covers in part, a run gets that share of the labelled rows."""
    edges = source.bounds
    span = range(np.searchsorted(edges, run.start, "right") - 1, np.searchsorted(edges, run.stop))
    for number, block in zip(span, source.labelled(span), strict=True):
        if len(block):
            start, stop = edges[number : number + 2]
            first, last = ((end - start) / (stop - start) for end in (run.start, run.stop))
            yield from slabs(block, numbering(block), (max(first, 0), min(last, 1)))


class _Passes:
    def __init__(self, problem: Problem) -> None:
        engine, n_rows, width = problem.engine, problem.census.n_rows, problem.n_features
        self._engine, self._runs = engine, _runs(problem)
        numbers = min(SLAB_NUMBERS, n_rows * width) + pool_size(n_rows, width) * width
        self._memory = problem.reading_bytes + 8 * _COPIES * numbers
        engine.budget.require(
            f"Keeping a distance for each of {n_rows:,} rows",
            self._memory + _ROW_BYTES * n_rows / min(len(set(engine.places)), len(self._runs)),
            "Use more workers, or give them more memory.",
        )
        self._inputs = problem.data.handle, engine.share(Numbering.of(problem.census))
        self._kept = [engine.share((None, None))] * len(self._runs)

    def __call__(
        self, step: Step, combine: Callable[[list[Any]], Any], finish: Callable[[Any], Any]
    ) -> Any:
        engine, shared = self._engine, self._engine.share(step)
        work = partial(_take_step, engine.cores_per_job(len(self._runs)))
        self._kept = engine.keep(
            [
                Job("distances", partial(work, run), (*self._inputs, shared, kept), 0, self._memory)
                for run, kept in zip(self._runs, self._kept, strict=True)
            ]
        )
        parts = engine.keep([Job("pool", itemgetter(1), (kept,)) for kept in self._kept])
        return engine.gather([Job("pick", finish, (engine.reduce(combine, parts),))])[0]


def _take_step(
    cores: int, run: range, source: Source, numbering: Numbering, step: Step, last: tuple[Any, Any]
) -> tuple[Any, Any]:
    with native_threads(cores):
        return step(_points(run, source, numbering), last[0])
