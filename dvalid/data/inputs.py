"""Recognise what users pass as X, y, groups or weights."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.base import is_dask_collection
from scipy import sparse

from dvalid.block import as_labels
from dvalid.data.columns import Column, MemoryColumn
from dvalid.data.graphs import GraphColumn
from dvalid.data.grids import Grid
from dvalid.data.zarr_arrays import ZarrColumn
from dvalid.errors import InputError


@dataclass(frozen=True)
class Axes:
    """The input's own names for its features and its rows."""

    features: list[Any] | None = None
    dimension: str = "row"
    coordinates: dict[str, Any] = field(default_factory=dict)  # Each an array, or a ZarrColumn.
    grid: Grid | None = None  # If the rows are the cells of one.


def rows_first(X: Any, y: Any) -> Any:
    """Return xarray features as a DataArray whose first dimension is the target's."""
    X = side_by_side(X, "feature")
    if isinstance(X, xr.DataArray) and isinstance(y, xr.DataArray):
        shared = [dimension for dimension in y.dims if dimension in X.dims]
        return X.transpose(*shared[:1], ...)
    return X


def side_by_side(values: Any, dimension: str) -> Any:
    """Return the variables of an xarray Dataset side by side."""
    if not isinstance(values, xr.Dataset):
        return values
    others = [name for name, variable in values.items() if variable.dtype.kind not in "biuf"]
    if others or not values:
        found = f"variables that are not numbers, {others}" if others else "no variables"
        raise InputError(f"The xarray Dataset has {found}. Pass numeric ones, or a DataFrame.")
    return values.map(lazy).to_dataarray(dimension).transpose(..., dimension)


def lazy(values: xr.DataArray) -> xr.DataArray:
    """Put in Dask an array that xarray opened without it: its `data` would load it all."""
    if values.chunks is not None or not {"source", "preferred_chunks"} & set(values.encoding):
        return values
    return values.chunk("auto" if values.dtype.kind in "biuf" else 2**16)


def check_order(inputs: dict[str, Any]) -> None:
    """Refuse inputs that pairing by position and pairing by index would pair differently."""
    indexes = {name: _index(values) for name, values in inputs.items()}
    indexed = [(name, index) for name, index in indexes.items() if index is not None]
    for (first, expected), (name, index) in pairwise(indexed):
        if not index.equals(expected) and index.isin(expected).all() and expected.isin(index).all():
            raise InputError(
                f"{name} has the same row labels as {first} in another order: {list(index[:5])} "
                f"against {list(expected[:5])}. Reorder it to match, or pass {name}.to_numpy() to "
                "pair the rows by position."
            )


def _index(values: Any) -> Any:
    if isinstance(values, xr.DataArray):
        values = values.indexes.get(values.dims[0])
    elif isinstance(values, pd.DataFrame | pd.Series):
        values = values.index
    return values.to_flat_index() if isinstance(values, pd.Index) else None


def axes_of(X: Any) -> Axes:
    """Return the names and coordinates that X comes with."""
    if isinstance(X, xr.DataArray):
        along = {str(n): c.variable for n, c in X.coords.items() if c.dims == X.dims[:1]}
        named = X.ndim == 2 and X.dims[1] in X.coords
        return Axes(X[X.dims[1]].to_numpy().tolist() if named else None, str(X.dims[0]), along)
    names = list(X.columns) if isinstance(getattr(X, "columns", None), pd.Index) else None
    if isinstance(X, pd.DataFrame | pd.Series):
        return Axes(names, coordinates={"row": X.index.to_flat_index()})
    return Axes(names)


def as_column(name: str, values: Any, missing_chunks: Any) -> Column:
    """Wrap an input without reading it."""
    values = side_by_side(values, "column")
    if isinstance(values, xr.DataArray):
        values = lazy(values).data
    if isinstance(values, zarr.Array):
        column = ZarrColumn.open(values, missing_chunks)
        check_shape(name, column.array.shape, column.array.dtype)
        return column
    if is_dask_collection(values):
        if not isinstance(getattr(values, "shape", None), tuple):
            raise InputError(
                f"{name} is a Dask {type(values).__name__}, which has no rows. Pass a Dask array "
                "or DataFrame."
            )
        check_shape(name, values.shape, getattr(values, "dtype", None))
        return GraphColumn(values)
    values = _in_memory(name, values)
    check_shape(name, values.shape, getattr(values, "dtype", None))
    return MemoryColumn(values)


def _in_memory(name: str, values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        # Labels become objects, so that integers stay integers.
        as_floats = values.dtype.kind in ("biuf" if name == "X" else "f")
        gap: Any = np.nan if as_floats else None
        values = np.where(values.mask, gap, values.data)
    if name == "X" and sparse.issparse(values):
        return values.tocsr()
    if name == "X" and isinstance(values, pd.DataFrame | pd.Series):
        return values
    try:
        return np.asarray(values) if name == "X" else as_labels(values)
    except ValueError as error:
        raise InputError(
            f"{name} is not an array: {error} Give every row the same length."
        ) from None


def check_shape(name: str, shape: tuple[Any, ...], dtype: Any) -> None:
    """Refuse an input that is not one value, or one vector, per row."""
    if name == "X":
        is_text = len(shape) == 1 and getattr(dtype, "kind", "") in ("O", "U", "T")
        fits = is_text or (len(shape) == 2 and shape[1] > 0)
        wanted = "(rows, features); for a single feature, use X.reshape(-1, 1)"
    else:
        fits = len(shape) == 1 or (
            len(shape) == 2 and (shape[1] == 1 or (name == "y" and shape[1] > 0))
        )
        wanted = "(rows,) or (rows, targets)" if name == "y" else "(rows,)"
    if not fits:
        raise InputError(f"{name} has the shape {shape}. Pass an array of shape {wanted}.")
