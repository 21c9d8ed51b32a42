"""The first pass: the moments of each cell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block, take
from dvalid.data.source import BLOCK_BYTES, Source
from dvalid.engine.base import Handle, Job
from dvalid.engine.sharing import native_threads
from dvalid.routes.moments.divisions import Division, positions_by
from dvalid.routes.moments.sums import PLAIN, Form, Frame, Moments, Summary, combine, is_finite
from dvalid.routes.problem import Problem
from dvalid.target import Target

Cells: TypeAlias = list[list[Summary]]
"""For each division, the summary of each cell."""

BATCH_BYTES = 4 * BLOCK_BYTES


class NotNumbers(Exception):
    """The features are sparse, or of a type whose conversion is left to the estimator."""


@dataclass(frozen=True)
class Rows:
    """A block as numbers."""

    block: Block
    X: Array
    observed: Array

    @classmethod
    def of(cls, block: Block, target: Target) -> Self:
        """Convert a block, without copying an array."""
        X = block.X
        if isinstance(X, pd.DataFrame) and _is_plain(X):
            X = X.to_numpy(np.float64, na_value=np.nan)
        if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf":
            raise NotNumbers
        return cls(block, X, target.encode(block.y))

    def features(self, positions: Ints, origin: Floats) -> Floats:
        """Return the features of some rows, measured from a point."""
        X: Floats = take(self.X, positions).astype(np.float64, copy=False)
        X -= origin[: X.shape[1]]
        return X


def _is_plain(table: Any) -> bool:
    is_named_alike = len({isinstance(name, str) for name in table.columns}) == 1
    is_numeric = all(dtype.kind in "biuf" for dtype in set(table.dtypes))
    return bool(is_numeric and is_named_alike and table.columns.is_unique)


def over_spans(
    problem: Problem, name: str, work: Callable[..., Any], spans: Sequence[range], *inputs: Handle
) -> list[Job]:
    """Return a job for each run of blocks, which calls `work(span, source, *inputs)`."""
    cores = problem.engine.cores_per_job(len(spans)) if problem.n_features > 256 else 1
    given = (problem.data.handle, *inputs)
    return [
        Job(name, partial(quietly, cores, work, span), given, len(span), problem.reading_bytes)
        for span in spans
    ]


def quietly(cores: int, work: Callable[..., Any], *arguments: Any) -> Any:
    """Do a job's work. What is not finite is found and reported where it matters."""
    with native_threads(cores), np.errstate(all="ignore"):
        return work(*arguments)


def gather(problem: Problem, wave: Handle, form: Form) -> Handle:
    """Return the `Cells` of a wave of divisions, left on the workers."""
    engine = problem.engine
    work, spans = partial(_sum_span, problem.target), problem.source.spans(engine.threads)
    parts = engine.keep(over_spans(problem, "moments", work, spans, wave, engine.share(form)))
    return engine.reduce(partial(quietly, 1, partial(_merge, form)), parts)


def _merge(form: Form, parts: Sequence[Cells]) -> Cells:
    return [
        [combine(cell, form) for cell in zip(*division, strict=True)]
        for division in zip(*parts, strict=True)
    ]


def _sum_span(
    target: Target, span: range, source: Source, wave: Sequence[Division], form: Form
) -> Cells:
    cells: Cells = [[{} for _ in range(len(division.folds) + 1)] for division in wave]
    width = source.columns["X"].row_shape[0]
    # Merging costs as much as summing some dozens of rows, so thin blocks are summed together.
    wanted = min(512 * len(cells[0]) * max(target.n_classes, 1), BATCH_BYTES // (8 * width))
    for batch in _batches(source.labelled(span), target, wanted):
        for division, own in zip(wave, cells, strict=True):
            divided = [division.cells(rows.block) for rows in batch]
            for place, positions in enumerate(zip(*divided, strict=True)):
                pieces = list(zip(batch, positions, strict=True))
                own[place] = combine([own[place], _summarise(pieces, target, form)], form)
    return cells


def _batches(blocks: Iterator[Block], target: Target, n_rows: int) -> Iterator[list[Rows]]:
    batch: list[Rows] = []
    for block in filter(len, blocks):
        batch.append(Rows.of(block, target))
        if sum(len(rows.block) for rows in batch) >= n_rows:
            yield batch
            batch = []
    if batch:
        yield batch


def _summarise(pieces: list[tuple[Rows, Ints]], target: Target, form: Form) -> Summary:
    strata = {0: pieces}
    if k := target.n_classes:
        divided = [(rows, own, positions_by(rows.observed[own], k)) for rows, own in pieces]
        strata = {c: [(rows, own[by[c]]) for rows, own, by in divided] for c in range(k)}
    summary: Summary = {}
    for key, own in (({PLAIN: pieces} if form.plain else {}) | strata).items():
        if parts := [_moments(run, not k, key != PLAIN, form) for run in _runs(own)]:
            summary[key] = Moments.merge(parts, form)
    return summary


def _runs(pieces: list[tuple[Rows, Ints]]) -> Iterator[list[tuple[Rows, Ints]]]:
    """Regroup pieces so that no copy of their rows is much larger than a batch."""
    most = max(1, BATCH_BYTES // (8 * pieces[0][0].X.shape[1]))
    if 0 < (total := sum(len(positions) for _, positions in pieces)) <= most:
        yield pieces
    elif total:
        for rows, positions in pieces:
            yield from ([(rows, positions[i : i + most])] for i in range(0, len(positions), most))


def _moments(pieces: list[tuple[Rows, Ints]], regresses: bool, weigh: bool, form: Form) -> Moments:
    first = pieces[0][0]
    p, n_targets = first.X.shape[1], first.observed.shape[1] if regresses else 0
    table, start = np.empty((sum(len(own) for _, own in pieces), p + n_targets)), 0
    for rows, own in pieces:
        part, start = table[start : start + len(own)], start + len(own)
        part[:, :p] = take(rows.X, own)
        if regresses:
            part[:, p:] = rows.observed[own]
    weights = None
    if weigh and first.block.weights is not None:
        weights = np.concatenate([take(rows.block.weights, own) for rows, own in pieces])
    return Moments.of(table, weights, form)


def frame_of(form: Form, cells: Cells) -> Frame:
    """Return the axes for a second, more exact pass."""
    usable = [cell for division in cells for cell in division if is_finite(cell)]
    return Frame.of(Moments.merge([moments for cell in usable for moments in cell.values()], form))
