"""Find a dataset's columns in a zarr group."""

from dataclasses import replace
from functools import partial
from typing import Any

import zarr
from zarr.abc.store import Store

from dvalid.data.columns import Column
from dvalid.data.inputs import Axes, as_column
from dvalid.data.layouts import FORMAT, PackedColumn
from dvalid.data.remote import RemoteColumn, client_for, on_a_worker
from dvalid.data.stored_grids import read_grid
from dvalid.data.stores import RESTORE, as_store, explained, shown
from dvalid.data.zarr_arrays import ZarrColumn, accepted_names, dimensions, read_mode
from dvalid.errors import InputError, StoreError

type Opened = tuple[dict[str, Column], Axes, Any]
"""The named columns, the axes of X, and the positive label if one is stored."""


class _NoGroupError(StoreError):
    """This process sees no zarr group at a place, though another might."""


def read_columns(
    place: Any,
    storage_options: dict[str, Any] | None,
    names: dict[str, Any],
    missing_chunks: Any,
    client: Any,
) -> Opened:
    """Open a group here, or else on a worker.

    Here comes first, so that workers with a stale copy at the same path are refused, not believed.
    """
    path = place.path if isinstance(place, zarr.Group) else None
    store = as_store(place.store if isinstance(place, zarr.Group) else place, storage_options)
    try:
        return _read(store, path, names, missing_chunks)
    except _NoGroupError as error:
        if (client := client_for(client)) is None:
            raise StoreError(*error.args) from None
    try:
        columns, axes, label = on_a_worker(
            client, partial(_read, store, path, names, missing_chunks)
        )
    except _NoGroupError as error:
        raise StoreError(f"Neither this machine nor a worker sees the store. {error}") from None

    def far(own: dict[str, Any]) -> dict[str, Any]:
        return {n: RemoteColumn(c, client) if hasattr(c, "read") else c for n, c in own.items()}

    return far(columns), replace(axes, coordinates=far(axes.coordinates)), label


def _read(store: Store, path: str | None, names: dict[str, Any], missing_chunks: Any) -> Opened:
    group = _open_group(as_store(store), path)  # On a worker too, this notes the secrets.
    notes = _notes(group)
    for name in accepted_names(missing_chunks):
        if _member(group, name) is None:
            raise InputError(
                f"missing_chunks= names {name!r}, which is not in {shown(group.store)}. Pass "
                f"'error', 'fill' or some of {sorted(group.array_keys())}."
            )
    for optional in ("groups", "weights"):
        if names[optional] is None and _member(group, optional) is not None:
            names = names | {optional: optional}
        elif names[optional] is None and optional in notes.get("labels", ()):
            raise StoreError(f"{shown(group.store)} has lost its array {optional!r}. {RESTORE}")
    if _is_gridded(group, names["X"]):
        found = read_grid(
            names,
            lambda name: ZarrColumn.open(_array(group, name), missing_chunks),
            partial(_member, group),
        )
        return *found, None
    stored = notes.get("features") if names["X"] == "X" else None
    columns: dict[str, Column] = {}
    for field, name in names.items():
        if field == "X" and stored and stored["layout"] != "array":
            arrays = {
                n: ZarrColumn.open(_array(group, n), missing_chunks) for n in stored["arrays"]
            }
            columns[field] = PackedColumn(stored, arrays)
        elif name is not None or field == "X":
            columns[field] = as_column(field, _array(group, name), missing_chunks)
    axes = Axes(stored["names"]) if stored else _axes(group, names)
    return columns, axes, notes.get("pos_label") if names["y"] == "y" else None


def _is_gridded(group: zarr.Group, features: Any) -> bool:
    if isinstance(features, str) and (array := _member(group, features)) is not None:
        return len(dimensions(array)) > 2
    return isinstance(features, list | tuple)


def _open_group(store: Store, path: str | None) -> zarr.Group:
    remedy = "Check the path, or write a store with dv.Dataset(X, y).to_zarr(path)."
    try:
        with explained(f"No zarr group can be opened at {shown(store)}", remedy):
            # Consolidated metadata goes stale when an array is rewritten.
            return zarr.open_group(store, path=path, mode=read_mode(store), use_consolidated=False)
    except StoreError as error:
        raise _NoGroupError(*error.args) from None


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


def _member(group: zarr.Group, name: str) -> Any:
    """Return the array of that name, or None."""
    with explained(f"The array {name!r} of {shown(group.store)} cannot be opened", RESTORE):
        member = group.get(name)
    return member if isinstance(member, zarr.Array) else None


def _array(group: zarr.Group, name: Any) -> Any:
    if not isinstance(name, str):
        raise InputError(f"{name!r} is not the name of an array. Pass one name, as text.")
    if (array := _member(group, name)) is None:
        raise StoreError(
            f"{shown(group.store)} has no array {name!r}. It has {sorted(group.array_keys())}: "
            "name the ones to use with open_dataset's features=, target=, groups= and weights=."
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
    found = {
        name: ZarrColumn.open(array, "fill")
        for name in own
        if (array := _member(group, name)) is not None and dimensions(array) == (name,)
    }
    features = found.get(own[-1]) if len(own) == 2 else None
    return Axes(
        features.read(0, features.n_rows).tolist() if features else None,
        own[0],
        {name: column for name, column in found.items() if name == own[0]},
    )
