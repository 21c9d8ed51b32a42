"""Flatten N-D xarray input to rows. What is on disk or in Dask stays there."""

from typing import Any

import numpy as np
import xarray as xr

from dvalid.data.grids import Grid, Sizes, check_target, check_within, leak
from dvalid.data.inputs import Axes, lazy, side_by_side
from dvalid.errors import InputError

_FEATURE_DIMENSIONS = ("feature", "variable", "band")


def is_gridded(X: Any) -> bool:
    """Whether the rows of these features have more than one dimension."""
    if isinstance(X, xr.Dataset):
        return any(variable.ndim > 1 for variable in X.values())
    return isinstance(X, xr.DataArray) and X.ndim > 2


def flatten(given: dict[str, Any]) -> tuple[dict[str, Any], Axes]:
    """Return X, y, the groups and the weights as plain arrays of rows, and the grid."""
    X = given["X"]
    names: list[Any] | None
    if isinstance(X, xr.Dataset):
        sizes, full = Grid.span([variable.sizes for variable in X.values()])
        for name, variable in X.items():
            check_within(repr(name), variable.sizes, sizes)
        along, names = "feature", list(X)
    else:
        along = _feature_dimension(X, given.get("y"))
        sizes = {name: size for name, size in X.sizes.items() if name != along}
        names = X[along].to_numpy().tolist() if along in X.coords else None
        full = tuple(range(X.sizes[along]))
    coordinates = {n: c.variable for n, c in X.coords.items() if set(c.dims) <= set(sizes)}
    flat = {"X": _rows(side_by_side(_decoded(X), along), sizes, along)}
    flat |= {name: _labels(name, given[name], X, sizes) for name in given if name != "X"}
    return flat, Axes(names, grid=Grid(sizes, coordinates, full))


def _decoded(values: Any) -> Any:
    """Unpack and mask what was opened raw. Decoded variables no longer have these attributes."""
    if isinstance(values, xr.DataArray):
        alone = xr.Dataset({"values": lazy(values).variable.to_base_variable()})
        decoded = xr.decode_cf(alone, decode_times=False, decode_timedelta=False)
        return xr.DataArray(decoded["values"].data, values.coords, values.dims)
    each = xr.Dataset({name: _decoded(variable) for name, variable in values.items()})
    # Beside Dask variables, one in memory would be repeated over the whole grid here and now.
    return each.chunk() if any(variable.chunks for variable in each.values()) else each


def _feature_dimension(X: xr.DataArray, y: Any) -> Any:
    if not isinstance(y, xr.DataArray | xr.Dataset):
        return next((name for name in _FEATURE_DIMENSIONS if name in X.dims), X.dims[-1])
    others = [name for name in X.dims if name not in y.dims]
    if len(others) != 1:
        raise InputError(
            f"X has the dimensions {X.dims} and y has {tuple(y.dims)}. X must have exactly one "
            "that y lacks, for the features: stack several into one, or pass an xarray Dataset "
            "with a variable for each feature."
        )
    return others[0]


def _labels(name: str, values: Any, X: Any, sizes: Sizes) -> Any:
    if isinstance(values, str):
        values = _coordinate(name, values, X)
    if not isinstance(values, xr.DataArray | xr.Dataset):
        has_shape = getattr(values, "shape", None) == tuple(sizes.values())
        return values.reshape(-1) if has_shape and hasattr(values, "reshape") else values
    if name == "y" and isinstance(X, xr.Dataset):
        _check_apart(X, values)
    try:
        xr.align(X, values, join="exact", copy=False)
    except ValueError as error:
        raise InputError(
            f"{name} is not on the grid of X ({error}). Align them, as with {name}.reindex_like(X)."
        ) from None
    values = side_by_side(_decoded(values), "target")
    extra = [dimension for dimension in values.dims if dimension not in sizes][: name == "y"]
    check_within(name, {d: size for d, size in values.sizes.items() if d not in extra}, sizes)
    if name == "y":
        check_target(name, values.sizes, sizes)
    return _rows(values, sizes, *extra)


def _check_apart(X: xr.Dataset, y: xr.DataArray | xr.Dataset) -> None:
    """Names do not tell, since yesterday's value of the target is a fair feature."""
    targets = [y] if isinstance(y, xr.DataArray) else list(y.values())
    for name, feature in X.items():
        if any(feature.variable is target.variable for target in targets):
            raise leak(name)


def _coordinate(argument: str, name: str, X: Any) -> xr.DataArray:
    try:
        return X[name]  # type: ignore[no-any-return]
    except KeyError, AttributeError:
        raise InputError(
            f"{argument}={name!r} is not a coordinate of X. Pass one of {list(X.coords)}, a part "
            "of a date such as 'time.year', or a DataArray."
        ) from None


def _rows(values: xr.DataArray, sizes: Sizes, *last: Any) -> Any:
    variable = values.variable
    is_repeated = not set(sizes) <= set(variable.dims)
    if variable.chunks is None and is_repeated and np.prod(list(sizes.values())) > 2**20:
        variable = variable.chunk()  # Repeated here and now, a coordinate could exceed the memory.
    shape = {**sizes, **{name: variable.sizes[name] for name in last}}
    cells = variable.set_dims(shape).data  # type: ignore[no-untyped-call]
    if hasattr(cells, "rechunk"):
        cells = cells.rechunk(_slabs(cells.shape, len(sizes)))
    return cells.reshape(-1, *cells.shape[len(sizes) :])


def _slabs(shape: tuple[int, ...], n_dimensions: int) -> tuple[int, ...]:
    """Return chunks of about 32 MiB, each of which is a run of rows."""
    room, chunks = max(1, 2**22 // int(np.prod(shape[n_dimensions:]))), shape[n_dimensions:]
    for size in reversed(shape[:n_dimensions]):
        chunks, room = (max(1, min(size, room)), *chunks), room // max(size, 1)
    return chunks
