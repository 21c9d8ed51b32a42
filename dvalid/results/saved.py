"""Results in files: the one in a checkpoint, and those that users saved themselves."""

import mmap
import os
from typing import Any

import fsspec
import xarray as xr

from dvalid.data.stores import as_store, explained
from dvalid.engine.checkpoint.folder import Folder, locate
from dvalid.engine.checkpoint.records import Codec, Unreadable
from dvalid.errors import StoreError
from dvalid.results.layouts import SCHEMA

_FILE = "result"
_CUBE = "oob_error"
_ZARR_MARKS = ("zarr.json", ".zgroup")


class Showcase:
    """Saves the result of a study in its checkpoint, in place of any earlier one."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._checksum = folder, b""

    def finished(self, result: Any) -> None:
        """Save a whole result."""
        record = Codec().write(_FILE, _taken_apart(result))
        if record[0] != self._checksum:
            self._folder.write(_FILE, record)
        self._checksum = record[0]

    def partial(self, result: Any) -> None:
        """Save a result that has gaps, and says so."""
        self.finished(result.assign_attrs(partial=1))


def open_result(path: Any) -> Any:
    """Return the result in a checkpoint, finished or partial.

    It needs neither the model nor the data, and may be called while the study runs. Large
    predictions stay on disk.

    Parameters
    ----------
    path : path or URL
        A checkpoint; or a result that was saved with `to_zarr` or `to_netcdf`.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        What the checkpoint's latest study returned. If that has not finished, the result has the
        attribute `partial`, and NaN in place of what is missing.

    Examples
    --------
    >>> import tempfile
    >>> import dvalid as dv
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result = dv.cross_validate(SVC(), load_iris(return_X_y=True), checkpoint=folder)
    ...     open_result(folder).identical(result)
    True
    """
    folder = Folder.at(path)
    result = _from_checkpoint(folder) if folder.is_marked() else _from_xarray(path, folder.name)
    if "schema_version" not in result.attrs:
        raise StoreError(f"{folder.name} holds no result of dvalid's. Pass a checkpoint's folder.")
    if (schema := result.attrs["schema_version"]) > SCHEMA:
        raise StoreError(
            f"The result in {folder.name} has schema version {schema}, and this dvalid reads up "
            f"to {SCHEMA}. Upgrade dvalid."
        )
    return result


def _taken_apart(result: Any) -> dict[str, Any]:
    def variables(named: Any) -> dict[str, Any]:
        return {name: (own.dims, own.to_numpy(), own.attrs) for name, own in named.items()}

    parts = {"coords": variables(result.coords.variables), "attrs": result.attrs}
    if isinstance(result, xr.DataArray):
        return parts | {"data": result.to_numpy(), "dims": result.dims, "name": result.name}
    return parts | {"data_vars": variables(result.data_vars.variables)}


def _from_checkpoint(folder: Folder) -> Any:
    remedy = "Run the study again with this checkpoint: it goes on from what is kept."
    if _FILE not in folder.sizes(""):
        raise StoreError(f"The checkpoint {folder.name} holds no result yet. {remedy}")
    with folder.opened(_FILE) as file:
        is_empty = not os.fstat(file.fileno()).st_size
        content = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    try:
        parts = Codec().read(_FILE, memoryview(content))
    except Unreadable:
        raise StoreError(f"The result in {folder.name} is damaged. {remedy}") from None
    return xr.Dataset(**parts) if "data_vars" in parts else xr.DataArray(**parts)


def _from_xarray(place: Any, name: str) -> Any:
    files, path = locate(place)
    remedy = "Pass a checkpoint's folder, or a result that was saved with to_zarr or to_netcdf."
    with explained(f"{name} cannot be opened", remedy):
        if files.isfile(path):
            result = xr.load_dataset(path if "file" in files.protocol else files.cat_file(path))
        elif any(files.exists(f"{path}/{mark}") for mark in _ZARR_MARKS):
            store = place if isinstance(place, fsspec.FSMap) else as_store(place)
            result = xr.open_zarr(store, chunks=None, consolidated=False)
        else:
            raise StoreError(f"There is no checkpoint or result at {name}. {remedy}")
    return result[_CUBE] if list(result.data_vars) == [_CUBE] else result
