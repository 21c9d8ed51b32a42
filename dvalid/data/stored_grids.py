"""Open a store's N-D variables as the columns of a dataset."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from dvalid.data.columns import Column
from dvalid.data.grids import Grid, GridColumn, Sizes, check_target, leak, sizes_of
from dvalid.data.inputs import Axes
from dvalid.data.zarr_arrays import ZarrColumn, dimensions
from dvalid.errors import InputError

_MOST_VALUES = 2**24  # Of a coordinate, which is held in memory.


def read_grid(
    names: dict[str, Any], column_named: Callable[[Any], ZarrColumn], member: Callable[[str], Any]
) -> tuple[dict[str, Column], Axes]:
    """Return the columns and axes. `member` gives the store's array of a name, or None."""
    features = _opened(names["X"], column_named)
    for name, column in features.items():
        if column.array.dtype.kind not in "biuf" or "units" in column.encoding:
            raise InputError(f"The feature {name!r} is not a number. Leave it out, or convert it.")
    sizes, full = Grid.span([sizes_of(column) for column in features.values()])
    columns: dict[str, Column] = {"X": GridColumn.of(features, sizes, stacked=True)}
    for field in ("y", "groups", "weights"):
        if names[field] is not None:
            column = column_named(names[field])
            columns[field] = GridColumn.of({names[field]: column}, sizes, stacked=False)
            if field == "y":
                if names["y"] in features:
                    raise leak(names["y"])
                check_target(repr(names["y"]), sizes_of(column), sizes)
    coordinates = _coordinates(list(features.values())[full[0]], sizes, member)
    return columns, Axes(list(features), grid=Grid(sizes, coordinates, full))


def _opened(names: Any, column_named: Callable[[Any], ZarrColumn]) -> dict[str, ZarrColumn]:
    names = [names] if isinstance(names, str) else list(names)
    columns = [column_named(name) for name in names]
    if not names or len(set(names)) < len(names):
        raise InputError(f"features={names!r} is not allowed. Name one or more arrays, each once.")
    return dict(zip(names, columns, strict=True))


def _coordinates(
    feature: ZarrColumn, sizes: Sizes, member: Callable[[str], Any]
) -> dict[Any, xr.Variable[Any, Any, Any]]:
    coordinates = {}
    for name in (*sizes, *feature.array.attrs.get("coordinates", "").split()):
        own = () if (array := member(name)) is None else dimensions(array)
        if own and array.size <= _MOST_VALUES and set(own) <= set(sizes):
            # A coordinate such as [0] is one chunk of fill values, and does not enter any score.
            values = ZarrColumn.open(array, "fill").read_box((slice(0, array.shape[0]),))
            coordinates[name] = xr.Variable(own, values)
    return coordinates
