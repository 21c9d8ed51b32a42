"""The `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from typing import Any, Self

import numpy as np
import zarr
from zarr.abc.store import Store

from dvalid.arrays import Features
from dvalid.block import Block, check_lengths
from dvalid.data.columns import Column
from dvalid.data.graphs import GraphColumn
from dvalid.data.inputs import Axes, as_column, axes_of, check_order, rows_first
from dvalid.data.reader import read_columns
from dvalid.data.remote import RemoteColumn
from dvalid.data.source import Source
from dvalid.data.stores import as_store
from dvalid.data.writer import write
from dvalid.data.xarray_grids import flatten, is_gridded
from dvalid.data.zarr_arrays import accepted_names
from dvalid.errors import InputError, whole_number
from dvalid.splits.folds import Selection

_SHOWN = 20  # Features that a notebook names.


class Dataset:
    """A lazy view of features, with their targets, groups and weights. Nothing is copied or read.

    Rows are paired by position.

    Parameters
    ----------
    X : (rows, features)
        NumPy, pandas, SciPy sparse, zarr, Dask (array or DataFrame) or xarray. The cells of N-D
        xarray variables, such as (time, lat, lon), are the rows.
    y : (rows,) or (rows, targets), optional
        Studies leave out, and count, rows whose target is NaN, None or empty text.
    groups : (rows,), optional
        Rows of one group stay together in every split and bag. For N-D variables, this may
        name a coordinate, such as "time" or "time.year".
    weights : (rows,), optional
        They reach every fit and metric.
    pos_label : optional
        The positive one of two classes; by default the last in sorted order.
    missing_chunks
        For zarr arrays; see `open_dataset`.

    Examples
    --------
    >>> Dataset([[0, 1], [2, 3], [4, 5]], ["a", "b", "a"])
    <Dataset: 3 rows, 2 features, with y>
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        weights: Any = None,
        pos_label: Any = None,
        missing_chunks: Any = "error",
    ) -> None:
        accepted_names(missing_chunks)
        given = {"y": y, "groups": groups, "weights": weights}
        given = {"X": X} | {name: values for name, values in given.items() if values is not None}
        if is_gridded(X):
            given, axes = flatten(given)
        else:
            given["X"] = rows_first(X, y)
            axes = axes_of(given["X"])
        columns = {name: as_column(name, values, missing_chunks) for name, values in given.items()}
        self._hold(columns, axes, pos_label)
        check_order(given)

    def _hold(self, columns: Mapping[str, Column], axes: Axes, pos_label: Any) -> None:
        self._columns, self.axes = columns, axes
        self.pos_label = pos_label.item() if isinstance(pos_label, np.generic) else pos_label
        if self._known_lengths:
            check_lengths(self._known_lengths)

    @classmethod
    def of_columns(cls, columns: Mapping[str, Column], axes: Axes, pos_label: Any) -> Self:
        """Return the dataset of columns that are already open."""
        dataset = cls.__new__(cls)
        dataset._hold(columns, axes, pos_label)
        return dataset

    @property
    def _known_lengths(self) -> dict[str, int]:
        return {
            name: column.n_rows
            for name, column in self._columns.items()
            if not isinstance(column, GraphColumn) or column.is_sized
        }

    @cached_property
    def source(self) -> Source:
        """What tasks read from."""
        return Source.of(self._columns)

    @property
    def n_rows(self) -> int:
        """The number of rows, with or without a target. Dask input of unknown size is counted."""
        return self.source.n_rows

    @property
    def n_features(self) -> int:
        """The number of features."""
        return int(max(self._columns["X"].row_shape, default=1))

    @property
    def feature_names(self) -> list[Any]:
        """The input's own names, or x0, x1 and so on."""
        return list(self.axes.features or (f"x{i}" for i in range(self.n_features)))

    def select(self, selection: Selection) -> Self:
        """Return a lazy view of some rows."""
        view = self.of_columns(self._columns, self.axes, self.pos_label)
        view.source = self.source.select(selection)
        return view

    def load(self) -> tuple[Features, Any]:
        """Return (X, y) in memory."""
        source = self.source
        # One read saves a copy; but selections are made by block, and a worker holds only a few.
        if not source.selections and not isinstance(source.columns["X"], RemoteColumn):
            source = replace(source, bounds=source.bounds[[0, -1]])
        whole = Block.join(list(source.stream()))
        return whole.X, whole.y

    def to_zarr(
        self,
        store: Any,
        *,
        chunk_rows: int | None = None,
        storage_options: dict[str, Any] | None = None,
    ) -> Dataset:
        """Write to a new zarr store, a block at a time, and return the dataset that reads it.

        Parameters
        ----------
        store : path, URL or zarr store
            It must be new or empty. If the writing fails, nothing is left there.
        chunk_rows : int, optional
            By default a chunk of X is about 4 MiB.
        storage_options : dict, optional
            For the URL's fsspec driver.
        """
        if chunk_rows is not None:
            whole_number("chunk_rows", chunk_rows, least=1)
        target = as_store(store, storage_options, writing=True)
        write(self.source, target, chunk_rows, self.axes.features, self.pos_label)
        return open_dataset(target, target="y" if "y" in self._columns else None)

    def __repr__(self) -> str:
        known = "source" in vars(self)
        n_rows = self.n_rows if known else next(iter(self._known_lengths.values()), None)
        others = ", ".join(name for name in self._columns if name != "X")
        rows = "?" if n_rows is None else f"{n_rows:,}"
        return (
            f"<Dataset: {rows} rows, {self.n_features:,} features{others and f', with {others}'}>"
        )

    def _repr_html_(self) -> str:
        names = [str(name) for name in (self.axes.features or [])[: _SHOWN + 1]]
        listed = ", ".join([*names[:_SHOWN], *["…"] * (len(names) > _SHOWN)])
        features = f"<p>Features: {escape(listed)}</p>" if names else ""
        return f"<div><pre>{escape(repr(self))}</pre>{features}</div>"


def open_dataset(
    store: Any,
    *,
    features: str | Sequence[str] = "X",
    target: str | None = "y",
    groups: str | None = None,
    weights: str | None = None,
    pos_label: Any = None,
    missing_chunks: Any = "error",
    storage_options: dict[str, Any] | None = None,
    client: Any = None,
) -> Dataset:
    """Open a zarr group, format 2 or 3, lazily. It is listed, but no rows are read.

    Parameters
    ----------
    store : path, URL or zarr store
    features, target : str
        The names of the arrays. Pass `target=None` for rows that are only to be predicted.
        `features` may list N-D xarray variables, whose cells are then the rows.
    groups, weights : str, optional
        By default, arrays named "groups" and "weights" are used if they are there. With N-D
        variables, these may name a coordinate.
    pos_label : optional
    missing_chunks : "error", "fill" or list of array names
        zarr writers often leave out chunks that hold only the fill value, which looks exactly
        like lost data. Name the arrays where that is so, or pass "fill" for all.
    storage_options : dict, optional
        For the URL's fsspec driver.
    client : distributed.Client, optional
        If this machine cannot see the store, a worker opens it. By default the current client.

    Examples
    --------
    >>> from zarr.storage import MemoryStore
    >>> _ = Dataset([[0.5], [1.5]], [0, 1]).to_zarr(store := MemoryStore())
    >>> open_dataset(store).load()
    (array([[0.5],
           [1.5]]), array([0, 1]))
    """
    names = {"X": features, "y": target, "groups": groups, "weights": weights}
    columns, axes, stored_label = read_columns(
        store, storage_options, names, missing_chunks, client
    )
    return Dataset.of_columns(columns, axes, stored_label if pos_label is None else pos_label)


def as_dataset(data: Any, *, needs_target: bool = True, client: Any = None) -> Dataset:
    """Return the dataset that a `data` argument stands for."""
    if isinstance(data, tuple) and len(data) == 2:
        data = Dataset(*data)
    elif isinstance(data, str | os.PathLike | Store | zarr.Group):
        data = open_dataset(data, target="y" if needs_target else None, client=client)
    elif not isinstance(data, Dataset):
        if needs_target:
            raise InputError(
                f"data is a {type(data).__name__}. Pass a Dataset, a store's path or URL, or an "
                "(X, y) tuple."
            )
        data = Dataset(data)
    if needs_target and "y" not in data.source.columns:
        raise InputError(
            "The dataset has no target. Pass y to Dataset, or target= to open_dataset."
        )
    return data  # type: ignore[no-any-return]
