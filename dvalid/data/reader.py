"""Find a dataset's columns in a zarr group."""

from typing import Any

import zarr
from zarr.errors import BaseZarrError

from dvalid.data.columns import Column
from dvalid.data.inputs import Axes, as_column
from dvalid.data.layouts import FORMAT, PackedColumn
from dvalid.data.stores import as_store, shown
from dvalid.data.zarr_arrays import ZarrColumn, dimensions
from dvalid.errors import InputError, StoreError


def read_columns(
    place: Any, storage_options: dict[str, Any] | None, names: dict[str, Any], missing_chunks: Any
) -> tuple[dict[str, Column], Axes, Any]:
    """Return the named columns, the axes of X, and the positive label if one is stored."""
    group = _open_group(place, storage_options)
    notes = _notes(group)
    for optional in ("groups", "weights"):
        if names[optional] is None and optional in group:
            names = names | {optional: optional}
    stored = notes.get("features") if names["X"] == "X" else None
    columns: dict[str, Column] = {}
    for field, name in names.items():
        if field == "X" and stored and stored["layout"] != "array":
            arrays = {
                n: ZarrColumn.open(_array(group, n), missing_chunks) for n in stored["arrays"]
            }
            columns[field] = PackedColumn(stored, arrays)
        elif name is not None:
            columns[field] = as_column(field, _array(group, name), missing_chunks)
    axes = Axes(stored["names"]) if stored else _axes(group, names)
    return columns, axes, notes.get("pos_label") if names["y"] == "y" else None


def _open_group(place: Any, storage_options: dict[str, Any] | None) -> zarr.Group:
    path = place.path if isinstance(place, zarr.Group) else None
    store = as_store(place.store if isinstance(place, zarr.Group) else place, storage_options)
    try:
        # Consolidated metadata goes stale when an array is rewritten.
        return zarr.open_group(
            store, path=path, mode="r" if store.read_only else "r+", use_consolidated=False
        )
    except (OSError, BaseZarrError, ValueError) as error:
        raise StoreError(
            f"There is no zarr group at {shown(store)} ({type(error).__name__}). Check the path, "
            "or write a store with dv.Dataset(X, y).to_zarr(path)."
        ) from error


def _notes(group: zarr.Group) -> Any:
    notes: Any = group.attrs.get("dvalid", {})
    if notes and notes["format"] > FORMAT:
        raise StoreError(
            f"{shown(group.store)} has format {notes['format']}, and this dvalid reads up to "
            f"{FORMAT}. Upgrade dvalid."
        )
    if notes and not notes["complete"]:
        raise StoreError(
            f"The writing of {shown(group.store)} did not finish. Delete it and write it again."
        )
    return notes


def _array(group: zarr.Group, name: Any) -> Any:
    if not isinstance(name, str):
        raise InputError(f"{name!r} is not the name of an array. Pass one name, as text.")
    array = group.get(name)
    if not isinstance(array, zarr.Array):
        raise StoreError(
            f"{shown(group.store)} has no array {name!r}. It has {sorted(group.array_keys())}: name "
            "the ones to use with open_dataset's features=, target=, groups= and weights=."
        )
    return array


def _axes(group: zarr.Group, names: dict[str, Any]) -> Axes:
    own = dimensions(group[names["X"]])
    if not own:
        return Axes()
    target = dimensions(group[names["y"]]) if names["y"] else ()
    if len(target) == 1 and target[0] in own[1:]:
        raise InputError(
            f"{names['X']!r} has the dimensions {own}, but the rows, {target[0]!r}, must come "
            "first. Open the store with xarray and pass the arrays to dv.Dataset."
        )
    # A coordinate such as [0] is one chunk of fill values, and does not enter any result.
    found = {name: ZarrColumn.open(group[name], "fill") for name in own if name in group}
    features = found.get(own[-1]) if len(own) == 2 else None
    return Axes(
        features.read(0, features.n_rows).tolist() if features else None,
        own[0],
        {name: column for name, column in found.items() if name == own[0]},
    )
