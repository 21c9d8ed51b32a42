"""Recognise what users pass as X, y, groups or weights."""

from dataclasses import dataclass, field
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from scipy import sparse

from dvalid.block import as_labels
from dvalid.data.columns import Column, MemoryColumn
from dvalid.data.graphs import GraphColumn
from dvalid.data.zarr_arrays import ZarrColumn
from dvalid.errors import InputError


@dataclass(frozen=True)
class Axes:
    """The input's own names for its features and its rows."""

    features: list[Any] | None = None
    dimension: str = "row"
    coordinates: dict[str, Any] = field(default_factory=dict)  # Each an array, or a ZarrColumn.


def rows_first(X: Any, y: Any) -> Any:
    """Return xarray features as a DataArray whose first dimension is the target's."""
    if isinstance(X, xr.Dataset):
        X = X.to_dataarray("feature").transpose(..., "feature")
    if (
        isinstance(X, xr.DataArray)
        and isinstance(y, xr.DataArray)
        and y.ndim == 1
        and y.dims[0] in X.dims
    ):
        return X.transpose(y.dims[0], ...)
    return X


def axes_of(X: Any) -> Axes:
    """Return the names and coordinates that X comes with."""
    if isinstance(X, xr.DataArray):
        along = {str(n): c.variable for n, c in X.coords.items() if c.dims == X.dims[:1]}
        named = X.ndim == 2 and X.dims[1] in X.coords
        return Axes(X[X.dims[1]].to_numpy().tolist() if named else None, str(X.dims[0]), along)
    names = list(X.columns) if hasattr(X, "columns") else None
    if isinstance(X, pd.DataFrame | pd.Series):
        return Axes(names, coordinates={"row": X.index.to_flat_index()})
    return Axes(names)


def as_column(name: str, values: Any, missing_chunks: Any) -> Column:
    """Wrap an input without reading it."""
    if isinstance(values, xr.DataArray):
        # An array that xarray opened without Dask is on disk, and `data` would load it all.
        on_disk = values.chunks is None and {"source", "preferred_chunks"} & set(values.encoding)
        values = (values.chunk("auto") if on_disk and values.dtype.kind in "biuf" else values).data
    if isinstance(values, zarr.Array):
        check_shape(name, values.shape, values.dtype)
        return ZarrColumn.open(values, missing_chunks)
    if dask.is_dask_collection(values):
        check_shape(name, getattr(values, "shape", ()), getattr(values, "dtype", None))
        return GraphColumn(values)
    values = _in_memory(name, values)
    check_shape(name, values.shape, getattr(values, "dtype", None))
    return MemoryColumn(values)


def _in_memory(name: str, values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan if values.dtype.kind in "biuf" else None, values.data)  # type: ignore[arg-type]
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
