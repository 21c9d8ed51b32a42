"""One zarr array as a column: every chunk accounted for, and CF attributes decoded."""

import base64
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
import zarr
from zarr.abc.store import Store
from zarr.storage import StorePath

from dvalid.arrays import Array, Ints
from dvalid.data.columns import dense_row_bytes
from dvalid.data.labels import GAPS, restore_gaps
from dvalid.data.stores import RESTORE, Stamp, as_store, explained, listing, shown
from dvalid.data.strict import Inventory, StrictStore
from dvalid.errors import InputError, StoreError
from dvalid.fingerprint import fingerprint

_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_CF = (*_PACKING, "_FillValue", "missing_value", "dtype")


@dataclass(frozen=True, eq=False, repr=False)
class ZarrColumn:
    """A zarr array, read strictly."""

    array: Any
    store: Store
    encoding: dict[str, Any]
    digest: str
    n_filled: int
    is_dated: bool  # Whether its listing changes whenever its content does.

    @classmethod
    def open(cls, array: Any, missing_chunks: Any) -> Self:
        """Check an array's chunks against the store's listing. No chunk is read."""
        store, path = as_store(array.store), array.path
        with explained(f"The array {path!r} of {shown(store)} cannot be opened", RESTORE):
            # The array in hand may have been described by stale consolidated metadata.
            array = zarr.open_array(
                store, path=path, mode=read_mode(store), zarr_format=array.metadata.zarr_format
            )
        present = listing(store, path)
        if not present:
            raise StoreError(
                f"{shown(store)} cannot be listed, so lost chunks would go unnoticed. Copy it to "
                "a disk or an object store."
            )
        absent = [key for key in _chunk_keys(array) if key not in present]
        if (
            absent
            and missing_chunks != "fill"
            and {path, array.basename}.isdisjoint(accepted_names(missing_chunks))
        ):
            raise StoreError(
                f"The array {path or '/'!r} of {shown(store)} lacks {len(absent)} of its chunks, "
                f"the first being {absent[0]}. Either data was lost, or the writer left out chunks "
                f"that hold only the fill value, {array.fill_value}. If so, pass "
                f"missing_chunks={[path] if path else 'fill'!r}."
            )
        with explained(f"{shown(store)} cannot be read", RESTORE):
            inventory = Inventory.of(store, present, frozenset(absent))
        strict = StorePath(StrictStore(store, inventory), path)
        reader = zarr.Array(zarr.AsyncArray(array.metadata, strict))
        is_dated = all(stamp.is_dated for stamp in present.values())
        return cls(reader, store, _encoding(array), _digest(array, present), len(absent), is_dated)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[1:])

    @property
    def row_bytes(self) -> int:
        return dense_row_bytes(self.row_shape)

    @property
    def n_rows(self) -> int:
        return int(self.array.shape[0])

    @property
    def edges(self) -> Ints:
        if uneven := getattr(self.array, "read_chunk_sizes", None):  # Only newer zarr has these.
            return np.cumsum([0, *uneven[0][:-1]])
        return np.arange(0, self.n_rows, self.array.chunks[0])

    def read(self, start: int, stop: int) -> Array:
        return self.read_box((slice(start, stop),))

    def read_box(self, box: tuple[slice, ...]) -> Array:
        """Return a range along each of the first dimensions."""
        rows = f"Rows {box[0].start} to {box[0].stop} of {self.array.path!r} in {shown(self.store)}"
        with explained(f"{rows} cannot be read", RESTORE):
            values: Array = self.array[box]
        if values.dtype.kind == "T":
            values = values.astype(object)
        if GAPS in self.array.attrs:
            return restore_gaps(values, self.array.attrs[GAPS])
        if not self.encoding:
            return values
        packed = xr.Dataset(
            {"values": ([f"axis{i}" for i in range(values.ndim)], values, self.encoding)}
        )
        return xr.decode_cf(packed, decode_timedelta=False)["values"].to_numpy()

    def probe(self) -> None:
        """Check, without reading a chunk, that this process sees the array that was opened."""
        with explained(f"{shown(self.store)} cannot be read", RESTORE):
            self.array.store.probe()

    def fingerprint(self) -> str:
        """Return the digest of the listing, refusing an array that changed after it was opened."""
        present = listing(self.store, self.array.path)
        if _digest(self.array, present) != self.digest:
            raise StoreError(
                f"The array {self.array.path!r} of {shown(self.store)} has changed since it was "
                "opened: a chunk was rewritten, added or lost. Open the dataset again."
            )
        # A checkpoint must also notice data that was replaced by a tool that keeps files' times.
        return fingerprint(self.digest, max(stamp.touched for stamp in present.values()))


def dimensions(array: Any) -> tuple[str, ...]:
    """Return the names that xarray gave to an array's dimensions, if it did."""
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return tuple(names) if names and all(names) else ()


def read_mode(store: Store) -> Literal["r", "r+"]:
    """Return a mode that creates nothing. Not every writable store can be opened as "r"."""
    return "r" if store.read_only else "r+"


def accepted_names(missing_chunks: Any) -> list[str]:
    """Return the arrays that a `missing_chunks` argument names."""
    if isinstance(missing_chunks, str):
        return [] if missing_chunks in ("error", "fill") else [missing_chunks]
    if not isinstance(missing_chunks, list | tuple | set | frozenset):
        raise InputError(
            f"missing_chunks={missing_chunks!r} is not allowed. Pass 'error', 'fill' or a list of "
            "array names."
        )
    return list(map(str, missing_chunks))


def _digest(array: Any, present: dict[str, Stamp]) -> str:
    versions = sorted((key, stamp.version) for key, stamp in present.items())
    return fingerprint(array.shape, str(array.dtype), versions)


def _chunk_keys(array: Any) -> list[str]:
    if uneven := getattr(array, "write_chunk_sizes", None):
        grid = [len(sizes) for sizes in uneven]
    else:
        steps = array.shards or array.chunks
        grid = [-(-size // step) for size, step in zip(array.shape, steps, strict=True)]
    prefix = f"{array.path}/" if array.path else ""
    return [prefix + array.metadata.encode_chunk_key(place) for place in np.ndindex(*grid)]


def _encoding(array: Any) -> dict[str, Any]:
    """Return the CF attributes that are really there."""
    encoding = {name: array.attrs[name] for name in _CF if name in array.attrs}
    if encoding.get("dtype") != "bool":
        encoding.pop("dtype", None)
    if " since " in str(array.attrs.get("units")) and array.ndim == 1:
        encoding |= {
            name: array.attrs[name] for name in ("units", "calendar") if name in array.attrs
        }
    if isinstance(encoding.get("_FillValue"), str) and array.dtype.kind == "f":
        encoding["_FillValue"] = np.frombuffer(base64.b64decode(encoding["_FillValue"]), "<f8")[0]
    # In format 2, xarray keeps _FillValue as the fill value; but 0 is also zarr's mere default.
    if array.metadata.zarr_format == 2 and dimensions(array) and array.dtype.kind in "iuf":
        is_packed = any(name in encoding for name in _PACKING)
        if array.fill_value is not None and (array.fill_value != 0 or is_packed):
            encoding.setdefault("_FillValue", array.fill_value)
    if array.dtype.kind == "f" and np.isnan(encoding.get("_FillValue", 0)):
        del encoding["_FillValue"]
    return encoding
