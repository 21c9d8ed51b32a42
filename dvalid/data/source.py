"""What a task needs to read a dataset: its columns, its blocks and the rows that it selects."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import Delayed, delayed

from dvalid.arrays import Ints
from dvalid.block import FIELDS, LABELS, Block, as_labels, check_lengths, take
from dvalid.data.cache import Cache
from dvalid.data.columns import Column
from dvalid.data.graphs import GraphColumn
from dvalid.errors import InputError, StoreError
from dvalid.fingerprint import fingerprint
from dvalid.splits.folds import Selection

BLOCK_BYTES = 2**23
"""Smaller chunks are read together, up to about this size."""

MOST_BYTES = 2**28
"""Larger chunks are read in parts, each of which decodes the chunk again."""

_keys: WeakKeyDictionary[Column, str] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Source:
    """Columns, cut into the same blocks of rows. No result depends on where the cuts are."""

    columns: Mapping[str, Column]
    bounds: Ints
    selections: tuple[Selection, ...] = ()
    cache: Cache | None = None  # All its views share it.

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> Self:
        """Choose blocks that follow the chunks of X."""
        n_rows = check_lengths({name: column.n_rows for name, column in columns.items()})
        if not n_rows:
            raise InputError("The data has no rows. Pass at least one sample.")
        row_bytes, edges = max(columns["X"].row_bytes, 32), columns["X"].edges
        starts = np.arange(0, n_rows, max(1, BLOCK_BYTES // row_bytes))
        if edges is not None:
            starts = np.unique(edges[np.searchsorted(edges, starts, "right") - 1])
        most = max(1, MOST_BYTES // row_bytes)
        parts = [np.arange(start, stop, most) for start, stop in pairwise([*starts, n_rows])]
        return cls(columns, np.concatenate([*parts, [n_rows]]))

    @property
    def n_blocks(self) -> int:
        """How many blocks there are."""
        return len(self.bounds) - 1

    @property
    def block_rows(self) -> int:
        """How many rows the largest block has."""
        return int(np.diff(self.bounds).max())

    @property
    def n_rows(self) -> int:
        """How many rows are selected."""
        if not self.selections:
            return int(self.bounds[-1])
        return self.selections[-1].n_rows

    def spans(self, at_most: int) -> list[range]:
        """Divide the blocks into runs of about equal length."""
        cuts = np.linspace(0, self.n_blocks, min(at_most, self.n_blocks) + 1).round().astype(int)
        return [range(first, stop) for first, stop in pairwise(cuts)]

    def select(self, selection: Selection) -> Self:
        """Return a view of some of the rows."""
        return replace(self, selections=(*self.selections, selection))

    def only(self, fields: Sequence[str]) -> Self:
        """Drop the other columns, except for the labels that a selection needs."""
        kept = {*fields, *(LABELS if self.selections else ())}
        return replace(self, columns={n: c for n, c in self.columns.items() if n in kept})

    def read(self, number: int, fields: Sequence[str] = FIELDS) -> Block:
        """Return the selected rows of a block."""
        start, stop = map(int, self.bounds[number : number + 2])
        values = {
            name: self._read(own, start, stop) for name, own in self.only(fields).columns.items()
        }
        return _assemble(number, start, stop, self.selections, **values)

    def _read(self, column: Column, start: int, stop: int) -> Any:
        if self.cache and _arrays(column):
            return self.cache.read(column, start, stop)
        return column.read(start, stop)

    def caching(self, n_bytes: int) -> Self:
        """Return a source that reads its store only once, if all of that fits in so many bytes."""
        size = int(self.bounds[-1]) * sum(own.row_bytes for own in self.stored().columns.values())
        return replace(self, cache=Cache(n_bytes)) if 0 < size <= n_bytes else self

    def labelled(
        self, numbers: range | None = None, fields: Sequence[str] = FIELDS
    ) -> Iterator[Block]:
        """Yield the rows that have a target, block by block."""
        for number in range(self.n_blocks) if numbers is None else numbers:
            yield self.read(number, (*fields, "y")).labelled()

    def defer(self, number: int) -> Delayed:
        """Return `read(number)` as part of a Dask graph, joined to the graphs of Dask input."""
        start, stop = map(int, self.bounds[number : number + 2])
        values = {name: _defer(column, start, stop) for name, column in self.columns.items()}
        selections = delayed(self.selections, traverse=False)
        return delayed(_assemble)(number, start, stop, selections, **values)  # type: ignore[no-any-return]

    def stream(self) -> Iterator[Block]:
        """Yield every block to this process, in bounded memory."""
        if not any(isinstance(column, GraphColumn) for column in self.columns.values()):
            yield from map(self.read, range(self.n_blocks))
            return
        n_bytes = int(self.bounds[-1]) * sum(column.row_bytes for column in self.columns.values())
        for span in self.spans(n_bytes // MOST_BYTES + 1):
            yield from compute(*map(self.defer, span))

    def stored(self) -> Self:
        """Return only the columns that lie in a store, which are small to send."""
        columns = {name: column for name, column in self.columns.items() if _arrays(column)}
        return replace(self, columns=columns, selections=(), cache=None)

    def probe(self) -> None:
        """Refuse a store that this process cannot see, or sees another of. No chunk is read."""
        for column in self.columns.values():
            for array in _arrays(column):
                array.probe()

    @property
    def is_dated(self) -> bool:
        """Whether `fingerprint` can tell a change of content. Some stores list only sizes."""
        return all(array.is_dated for column in self.columns.values() for array in _arrays(column))

    def fingerprint(self) -> str:
        """Return a digest of the content and the selection."""
        contents = [(name, column.fingerprint()) for name, column in self.columns.items()]
        return fingerprint(contents, [selection.fingerprint for selection in self.selections])


def _arrays(column: Any) -> list[Any]:
    """Return the zarr arrays that a column reads."""
    return [column] if hasattr(column, "probe") else list(getattr(column, "arrays", {}).values())


def _defer(column: Column, start: int, stop: int) -> Delayed:
    if isinstance(column, GraphColumn):
        return column.defer(start, stop)
    if column.edges is None:
        return delayed(column.read(start, stop), traverse=False)  # type: ignore[no-any-return]
    # A column grows with its number of chunks, so all its blocks share it under one key.
    key = _keys.setdefault(column, f"column-{uuid.uuid4().hex}")
    return delayed(column, name=key, traverse=False).read(start, stop)  # type: ignore[no-any-return]


def _assemble(
    number: int,
    start: int,
    stop: int,
    selections: Sequence[Selection],
    X: Any = None,
    **labels: Any,
) -> Block:
    for name, values in {"X": X, **labels}.items():
        if values is not None and values.shape[0] != stop - start:
            raise StoreError(
                f"Rows {start} to {stop} of {name} came back as {values.shape[0]} rows. "
                "The input must give the same rows each time: write it to a store first."
            )
    labels = {name: as_labels(values) for name, values in labels.items()}
    if "weights" in labels:
        labels["weights"] = _as_weights(labels["weights"])
    block = Block(number, np.arange(start, stop), **labels)
    for selection in selections:
        block = block.labelled()
        block = block.take(selection.pick(block))
    return replace(block, X=take(X, block.rows - start) if selections else X)


def _as_weights(values: Any) -> Any:
    try:
        values = np.where(pd.isna(values), np.nan, values) if values.dtype == object else values
        return np.ascontiguousarray(values, np.float64)
    except TypeError, ValueError:
        raise InputError(
            f"The weights are not numbers: {values[:3].tolist()}. Convert them."
        ) from None
