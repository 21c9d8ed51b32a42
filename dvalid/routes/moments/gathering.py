"""The first pass: the moments of each cell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block, positions_by, take
from dvalid.data.columns import holds_numbers
from dvalid.data.source import BLOCK_BYTES, Source
from dvalid.engine.base import Handle
from dvalid.routes.moments.divisions import Division
from dvalid.routes.moments.passes import Passes, quietly
from dvalid.routes.moments.pooled import Pooled
from dvalid.routes.moments.sums import PLAIN, Form, Moments, Summary, combine
from dvalid.target import Target

type Cells = list[list[Summary]]
"""For each division, the summary of each cell."""

BATCH_BYTES = 4 * BLOCK_BYTES
_COMPILED_FROM = 2**19  # Numbers in a block. Smaller data is done before Numba has loaded.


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
        """Convert a block."""
        if not is_numbers(X := block.X):
            raise NotNumbers
        if isinstance(X, pd.DataFrame):
            X = X.to_numpy(np.float64, na_value=np.nan)
        if X.size >= _COMPILED_FROM:
            X = np.ascontiguousarray(X, np.float64)
        return cls(replace(block, X=None), X, target.encode(block.y))

    def features(self, positions: Ints, origin: Floats, out: Floats | None = None) -> Floats:
        """Return the features of some rows, less an origin, in the first columns of `out`."""
        X, p = self.X, self.X.shape[1]
        out = np.empty((len(positions), p)) if out is None else out
        if X.size >= _COMPILED_FROM:
            from dvalid.routes.moments.kernels import subtract_rows

            subtract_rows(X, positions, origin, out)
        else:
            np.subtract(take(X, positions), origin[:p], out=out[:, :p])
        return out

    def whole(self, position: int) -> Floats:
        """Return one row's features, and then a regressor's targets."""
        targets = self.observed[position] if self.observed.ndim > 1 else []
        return np.concatenate([self.X[position], targets], dtype=float)


def is_numbers(table: Any) -> bool:
    """Return whether features are dense numbers, which any estimator would take as they are."""
    if not isinstance(table, pd.DataFrame):
        return isinstance(table, np.ndarray) and holds_numbers(table)
    is_named_alike = len({isinstance(name, str) for name in table.columns}) == 1
    return bool(holds_numbers(table) and is_named_alike and table.columns.is_unique)


def gather(passes: Passes, wave: Handle, form: Form) -> Handle:
    """Return the `Cells` of a wave of divisions, left on the workers."""
    return add_up(partial(_sum_span, passes.problem.target), passes, wave, form)


def add_up(work: Callable[..., Cells], passes: Passes, wave: Handle, form: Form) -> Handle:
    """Return the merged results of `work(span, source, wave, form)`."""
    engine = passes.engine
    parts = engine.keep(passes.over_spans("moments", work, wave, engine.share(form)))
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
    wanted = min(1024 * len(cells[0]) * max(target.n_classes, 1), BATCH_BYTES // (8 * width))
    for batch in _batches(source.labelled(span), target, wanted):
        for division, own in zip(wave, cells, strict=True):
            divided = [division.cells(rows.block) for rows in batch]
            for place, positions in enumerate(zip(*divided, strict=True)):
                if any(map(len, positions)):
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
    strata, k = {0: pieces}, target.n_classes
    if k and not form.pooled:
        divided = [(rows, own, positions_by(rows.observed[own], k)) for rows, own in pieces]
        strata = {c: [(rows, own[by[c]]) for rows, own, by in divided] for c in range(k)}
    summary: Summary = {}
    for key, own in (({PLAIN: pieces} if form.plain else {}) | strata).items():
        if parts := [_moments(run, key != PLAIN, k, form) for run in _runs(own)]:
            summary[key] = parts[0].merge(parts, form)
    return summary


def _runs(pieces: list[tuple[Rows, Ints]]) -> Iterator[list[tuple[Rows, Ints]]]:
    """Regroup pieces so that no copy of their rows is much larger than a batch."""
    most = max(1, BATCH_BYTES // (8 * pieces[0][0].X.shape[1]))
    if 0 < (total := sum(len(positions) for _, positions in pieces)) <= most:
        yield pieces
    elif total:
        for rows, positions in pieces:
            yield from ([(rows, positions[i : i + most])] for i in range(0, len(positions), most))


def _moments(pieces: list[tuple[Rows, Ints]], weigh: bool, n_classes: int, form: Form) -> Moments:
    weights, first = None, pieces[0][0]
    if weigh and first.block.weights is not None:
        weights = np.concatenate([take(rows.block.weights, own) for rows, own in pieces])
    if weigh and form.pooled:
        classes = np.concatenate([rows.observed[own] for rows, own in pieces])
        table = _table(pieces, np.zeros(first.X.shape[1]))
        return Pooled.of_classes(table, classes, n_classes, weights, form)
    origin = _row_at(pieces, 0 if weights is None else int(weights.argmax()))
    return Moments.of(_table(pieces, origin), origin, weights, form)


def _table(pieces: list[tuple[Rows, Ints]], origin: Floats) -> Floats:
    p = pieces[0][0].X.shape[1]
    table, start = np.empty((sum(len(own) for _, own in pieces), len(origin))), 0
    for rows, own in pieces:
        part, start = table[start : start + len(own)], start + len(own)
        rows.features(own, origin, part)
        if len(origin) > p:
            part[:, p:] = rows.observed.take(own, axis=0) - origin[p:]
    return table


def _row_at(pieces: list[tuple[Rows, Ints]], place: int) -> Floats:
    for rows, positions in pieces:
        if place < len(positions):
            return rows.whole(positions[place])
        place -= len(positions)
    raise IndexError(place)


def refine(form: Form, cells: Cells) -> Form | None:
    """Return the form for a second, more exact pass, if the sums give any."""
    parts = [moments for division in cells for cell in division for moments in cell.values()]
    usable = [moments.whole(form) for moments in parts if moments.is_in_range]
    return form.refined(Moments.merge(usable, form)) if usable else None
